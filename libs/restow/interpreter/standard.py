"""The health and progress of a kind without a script, by its standard conditions and phases."""

from collections.abc import Callable

from restow.interpreter.conditions import listed
from restow.interpreter.definitions import CustomKind
from restow.interpreter.fields import read
from restow.interpreter.health import denies_health, is_silent, lacks_replicas, status_of
from restow.model.traits import Progress
from restow.model.view import Tree

_ENDED = frozenset(
    ("complete", "completed", "succeeded", "successful", "success", "finished", "done", "failed")
)
_WAITING = frozenset(("new", "queued", "suspended"))


def standard_health(
    tree: Tree, custom: CustomKind | None, on_hub: Callable[[], Tree] | None
) -> bool | None:
    if on_hub and custom and is_silent(tree, on_hub()):
        return False
    has_replicas = custom.scale.health if custom and custom.scale else None
    if not (status_of(tree) or has_replicas):
        return None
    # Without the subresource, each write of the status raises the generation.
    is_tracked = custom is None or custom.has_status_subresource
    if denies_health(tree, read(tree, "metadata.generation", 0) if is_tracked else 0):
        return False
    if has_replicas:
        return has_replicas(tree)
    spec = tree.get("spec")
    wanted = spec.get("replicas") if isinstance(spec, dict) else None
    return not lacks_replicas(tree, wanted, custom.status_fields if custom else ())


def standard_progress(tree: Tree) -> Progress:
    """A status that cannot be read says STARTED, so that the work stays where it is."""
    status = tree.get("status")
    if not (isinstance(status, dict) and status):
        return Progress.NOT_STARTED
    conditions = {str(each.get("type")).lower(): each.get("status") for each in listed(status)}
    holding = {type for type, value in conditions.items() if value == "True"}
    phases = _phases(status)
    # Tekton and Knative have the one condition Succeeded, which is Unknown until the end.
    has_failed = conditions == {"succeeded": "False"} and status.get("completionTime")
    if has_failed or not _ENDED.isdisjoint(holding | phases):
        return Progress.FINISHED
    said = phases or holding
    is_waiting = said and said <= _WAITING and not status.get("startTime")
    return Progress.NOT_STARTED if is_waiting else Progress.STARTED


def _phases(status: Tree) -> set[str]:
    state = status.get("state")
    found = status.get("phase"), state.get("phase") if isinstance(state, dict) else state
    return {each.lower() for each in found if each and isinstance(each, str)}
