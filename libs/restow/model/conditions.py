"""When a condition is set, its lastTransitionTime changes only if its status does."""

from datetime import UTC, datetime

import msgspec

from restow.model.meta import Condition, timestamp
from restow.model.text import shorten
from restow.model.view import Tree

MAX_MESSAGE = 1024


def next_condition(
    old: Condition | None, type: str, holds: bool | None, reason: str, message: str, now: float
) -> Condition:
    """The condition that replaces `old`. If `holds` is None, its status is Unknown."""
    status = "Unknown" if holds is None else str(holds)
    if old and old.status == status:
        return Condition(type, status, reason, message, old.last_transition_time)
    return Condition(type, status, reason, message, datetime.fromtimestamp(int(now), UTC))


def condition_tree(condition: Condition, now: float) -> Tree:
    """The condition as the API server stores it. `now` fills in a missing time."""
    since = condition.last_transition_time
    return {
        "type": condition.type,
        "status": condition.status,
        "reason": condition.reason,
        "message": condition.message,
        "lastTransitionTime": timestamp(since.timestamp() if since else now),
    }


def with_condition(
    status: Tree, type: str, holds: bool | None, reason: str, message: str, now: float
) -> Tree:
    """A copy of an object's `status` with one condition set, and the others untouched."""
    conditions = {condition["type"]: condition for condition in status.get("conditions", ())}
    old = msgspec.convert(conditions.get(type, {}), Condition)
    new = next_condition(old, type, holds, reason, shorten(message, MAX_MESSAGE), now)
    conditions[type] = condition_tree(new, now)
    return status | {"conditions": list(conditions.values())}
