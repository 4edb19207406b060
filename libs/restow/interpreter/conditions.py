"""The conditions of any kind are read by type: some mean success when true, and others failure."""

from restow.interpreter.fields import entries, read
from restow.model.text import shorten
from restow.model.view import Tree

# Types are known by their endings, such as that of HeadPodReady.
_GOOD_WHEN_TRUE = (
    *("Ready", "Available", "Healthy", "Established", "Accepted", "Programmed", "Synced"),
    *("Reconciled", "Provisioned", "Released", "InStorage", "Verified", "Success", "Succeeded"),
    *("Complete", "Completed", "Scheduled", "Initialized", "ReadyToStartContainers"),
    *("AbleToScale", "ScalingActive", "DisruptionAllowed"),
)
_BAD_WHEN_TRUE = (
    *("Stalled", "Reconciling", "Failed", "Failure", "Error", "Degraded", "NotReady"),
    *("InvalidSpec", "Paused", "Suspended", "ScalingLimited", "Resizing", "Pending"),
    "DisruptionTarget",
)
LONGEST_MESSAGE = 32_768  # the limit in the schema of Kubernetes' own conditions


def listed(status: Tree | None) -> list[Tree]:
    """The conditions of a status of any kind. What has another shape is left out."""
    found = status.get("conditions") if isinstance(status, dict) else None
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def is_true(status: Tree | None, *types: str) -> bool:
    """Whether a condition of any of these types is True."""
    return any(c.get("type") in types and c.get("status") == "True" for c in listed(status))


def is_good_when_true(type: str) -> bool:
    return type.endswith(_GOOD_WHEN_TRUE) and not is_bad_when_true(type)


def is_bad_when_true(type: str) -> bool:
    return type.endswith(_BAD_WHEN_TRUE)


def one_per_type(status: Tree) -> Tree:
    """Keep the worst condition of each type, with its message cut to the allowed length.

    Many CRDs refuse a type that appears twice. Where one does not, clients read the first, and
    would take a workload for ready while it fails in another member.
    """
    conditions = entries(status, "conditions")
    worst: dict[str, Tree] = {}
    for condition in conditions:
        type = read(condition, "type", "")
        if len(message := read(condition, "message", "")) > LONGEST_MESSAGE:
            condition = condition | {"message": shorten(message, LONGEST_MESSAGE)}
        if type not in worst or _badness(condition) > _badness(worst[type]):
            worst[type] = condition
    # Some kinds list their past phases, which have no type.
    if "" in worst or not worst:
        return status
    return status | {"conditions": list(worst.values())}


def _badness(condition: Tree) -> int:
    order = ("True", "Unknown", "False")
    rank = order.index(condition["status"]) if condition.get("status") in order else 1
    return rank if is_good_when_true(read(condition, "type", "")) else -rank
