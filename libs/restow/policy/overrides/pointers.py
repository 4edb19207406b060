"""JSON pointers, and the three operations of JSON Patch that overriders have."""

from typing import Any

from msgspec import UNSET

from restow.model.errors import InputError, quoted
from restow.model.policy import Operator
from restow.model.view import MAX_DEPTH, TOO_DEEP


def look_up(document: Any, pointer: str) -> Any:
    return _descend(document, steps_of(pointer), pointer)


def first_missing(document: Any, pointer: str) -> str:
    """The pointer up to its first step that leads nowhere. Empty if none does, or if it is bad."""
    steps, done = [], 0
    try:
        for step in (steps := steps_of(pointer)):
            document, done = document[_place(document, step, pointer)], done + 1
    except InputError:
        return "/".join(pointer.split("/")[: done + 2]) if steps else ""
    return ""


def edit(document: Any, operator: Operator, pointer: str, value: Any = UNSET) -> Any:
    """Change `document` in place, and give it, or its replacement for the empty pointer."""
    check_value(operator, pointer, value)
    if not (steps := steps_of(pointer)):
        return None if operator == "remove" else value
    parent, last = _descend(document, steps[:-1], pointer), steps[-1]
    if isinstance(parent, list) and operator == "add":
        places = len(parent) + 1
        parent.insert(len(parent) if last == "-" else list_index(last, places, pointer), value)
    elif operator == "remove":
        del parent[_place(parent, last, pointer)]
    elif isinstance(parent, dict) and operator == "add":
        parent[last] = value
    else:
        parent[_place(parent, last, pointer)] = value
    return document


def check_value(operator: Operator, pointer: str, value: Any) -> None:
    if operator != "remove" and value is UNSET:
        raise InputError(f"{quoted(pointer)}: {operator} needs a value")


def no_such(step: str, pointer: str) -> InputError:
    return InputError(f"{quoted(pointer)}: there is no {quoted(step)}")


def steps_of(pointer: str) -> list[str]:
    if pointer.count("/") > MAX_DEPTH:
        raise InputError(f"{quoted(pointer)}: {TOO_DEEP}")
    if pointer and not pointer.startswith("/"):
        raise InputError(f"{quoted(pointer)} does not start with /")
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]


def _descend(node: Any, steps: list[str], pointer: str) -> Any:
    for step in steps:
        node = node[_place(node, step, pointer)]
    return node


def _place(node: Any, step: str, pointer: str) -> str | int:
    if isinstance(node, list):
        return list_index(step, len(node), pointer)
    if isinstance(node, dict) and step in node:
        return step
    raise no_such(step, pointer)


def list_index(step: str, places: int, pointer: str) -> int:
    """A negative index counts from the end, as in Karmada."""
    if len(step) < 10 and step.removeprefix("-").isdecimal() and -places <= int(step) < places:
        return int(step) % places
    raise InputError(f"{quoted(pointer)}: the list has no place {quoted(step)}")
