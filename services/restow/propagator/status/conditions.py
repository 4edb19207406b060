"""Set conditions in a status, and leave the others as they are."""

import time
from collections.abc import Collection

from restow.model.binding import Binding
from restow.model.binding_status import PENDING
from restow.model.meta import timestamp
from restow.model.text import shorten
from restow.model.view import Tree
from restow.policy.shares import is_scheduled
from restow.policy.unready import NOT_READY

MAX_MESSAGE = 1024


def with_condition(status: Tree, type: str, holds: bool | None, reason: str, message: str) -> Tree:
    value = "Unknown" if holds is None else str(holds)
    conditions = {condition["type"]: condition for condition in status.get("conditions", ())}
    old = conditions.get(type, {})
    since = old.get("lastTransitionTime") if old.get("status") == value else None
    conditions[type] = {
        "type": type,
        "status": value,
        "reason": reason,
        "message": shorten(message, MAX_MESSAGE),
        "lastTransitionTime": since or timestamp(time.time()),
    }
    return status | {"conditions": list(conditions.values())}


def with_summary_conditions(
    status: Tree,
    binding: Binding,
    not_ready: Collection[str],
    left_in: Collection[str],
    is_finished: bool,
) -> Tree:
    """A binding's status, with the conditions that sum up its `aggregatedStatus`.

    `left_in` are the members that are not ready, and have a copy that should have stopped.
    """
    entries = {entry["clusterName"]: entry for entry in status["aggregatedStatus"]}
    is_scaled_to_zero = not binding.spec.replicas and is_scheduled(binding)
    is_unplaced = not (binding.shares or is_finished or is_scaled_to_zero)
    problems = [
        problem
        for name, entry in entries.items()
        if (problem := _problem(name, entry, binding, name in not_ready))
    ]
    for name in left_in:
        problems.append(
            (NOT_READY, f"{name}: the member is not ready, and its old copy may still run")
        )
    if is_unplaced:
        problems.append(("NotScheduled", "no member has a share"))
    reason = problems[0][0] if problems else "FullyAppliedSuccess"
    message = "; ".join(text for _, text in problems) or "Every member has its copy"
    status = with_condition(status, "FullyApplied", not problems, reason, message)

    leaving = {task.from_cluster for task in binding.spec.graceful_eviction_tasks}
    health = {name: it.get("health") for name, it in entries.items() if name not in leaving}
    if unhealthy := ", ".join(name for name, it in health.items() if it == "Unhealthy"):
        return with_condition(status, "Healthy", False, "Unhealthy", f"Not healthy in {unhealthy}")
    unknown = ", ".join(name for name, it in health.items() if it != "Healthy")
    if unknown or (is_unplaced and not health):
        message = f"Its health in {unknown} is not known" if unknown else "No member has a share"
        return with_condition(status, "Healthy", None, "HealthUnknown", message)
    return with_condition(status, "Healthy", True, "Healthy", "Every copy is healthy")


def _problem(name: str, entry: Tree, binding: Binding, is_down: bool) -> tuple[str, str] | None:
    """The reason and the message, if the member's copy is not as the hub wants it."""
    message = entry.get("appliedMessage", PENDING)
    if any(task.from_cluster == name for task in binding.spec.graceful_eviction_tasks):
        return "Evicting", f"{name}: its copy is being evicted, and gets no more changes"
    if is_down and (entry.get("applied") or message == PENDING):
        return NOT_READY, f"{name}: the member is not ready"
    if not entry.get("applied"):
        return "FullyAppliedFailed", f"{name}: {message}"
    return ("DependencyNotApplied", f"{name}: {message}") if "appliedMessage" in entry else None
