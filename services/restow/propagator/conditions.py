"""Set one condition in a status, and leave the others as they are."""

import time

from restow.model.meta import timestamp
from restow.model.text import shorten
from restow.model.view import Tree

MAX_MESSAGE = 1024


def with_condition(status: Tree, type: str, holds: bool, reason: str, message: str) -> Tree:
    conditions = {condition["type"]: condition for condition in status.get("conditions", ())}
    old = conditions.get(type, {})
    since = old.get("lastTransitionTime") if old.get("status") == str(holds) else None
    conditions[type] = {
        "type": type,
        "status": str(holds),
        "reason": reason,
        "message": shorten(message, MAX_MESSAGE),
        "lastTransitionTime": since or timestamp(time.time()),
    }
    return status | {"conditions": list(conditions.values())}
