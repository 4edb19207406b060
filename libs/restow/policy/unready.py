"""Rewrite a copy's last status while its member is NotReady, so that nothing counts as ready."""

import re
from typing import Any

from restow.model.view import Tree

NOT_READY = "ClusterNotReady"

_SERVING = re.compile(r"ready|available|healthy", re.IGNORECASE)
_NOT_SERVING = re.compile(r"(un|not)(ready|available|healthy)|desired|^min|^max", re.IGNORECASE)


def unready(status: Tree) -> Tree:
    """The status of any kind, with no replica ready and no condition that says it is."""
    return {name: _field(name, value) for name, value in status.items()}


def _field(name: str, value: Any) -> Any:
    if isinstance(value, dict):
        return unready(value)
    if isinstance(value, list):
        change = _condition if name == "conditions" else unready
        return [change(each) if isinstance(each, dict) else each for each in value]
    # This turns a count to 0, and a flag to False.
    return type(value)() if isinstance(value, int) and _is_serving(name) else value


def _condition(condition: Tree) -> Tree:
    if condition.get("status") != "True" or not _is_serving(str(condition.get("type"))):
        return condition
    message = "The member is not ready, so its copy cannot be seen"
    return condition | {"status": "Unknown", "reason": NOT_READY, "message": message}


def _is_serving(name: str) -> bool:
    return bool(_SERVING.search(name)) and not _NOT_SERVING.search(name)
