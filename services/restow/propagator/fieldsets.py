"""Sets of fields, as an object's managedFields write them.

A set is a tree of steps: `f:NAME` enters a map, `k:{KEY}` enters the item of a list that has this
key, `v:VALUE` is a member of a set, and `.` is the parent itself. A step with nothing below it
stands for the whole value.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, TypeAlias

import msgspec

from restow.model.view import Tree

FieldSet: TypeAlias = dict[str, "FieldSet"]

ITSELF = "."


def union(sets: Iterable[FieldSet]) -> FieldSet:
    """The result may share parts with its arguments."""
    result: FieldSet = {}
    for fields in sets:
        for step, below in fields.items():
            result[step] = union((result[step], below)) if step in result else below
    return result


def difference(fields: FieldSet, taken: FieldSet) -> FieldSet:
    """A list's item that is taken whole goes with all its fields. An empty map takes none."""
    result: FieldSet = {}
    for step, below in fields.items():
        if step not in taken:
            result[step] = below
        elif (taken[step] or step.startswith("f:")) and has_parts(
            rest := difference(below, taken[step])
        ):
            result[step] = rest
    return result


def has_parts(fields: FieldSet | None) -> bool:
    """False for a value that is owned whole, as an atomic list or map is."""
    return fields is not None and len(fields) > (ITSELF in fields)


def children(value: Any, fields: FieldSet) -> list[tuple[str, Any]]:
    """The parts of a value with their steps. `fields` shows how the items of a list are named."""
    if isinstance(value, dict):
        return [(f"f:{name}", child) for name, child in value.items()]
    steps = [step for step in fields if step != ITSELF] if isinstance(value, list) else ()
    if not steps:
        return []
    if steps[0].startswith("v:"):
        known = {_encoded(key_of(step)): step for step in steps}
        return [(known.get(text := _encoded(item), f"v:{text}"), item) for item in value]
    if not all(step.startswith("k:") for step in steps):
        return []
    keys = {_encoded(key_of(step)): step for step in steps}
    names = {name for step in steps for name in key_of(step)}
    return [(_step_to(item, names, keys), item) for item in value]


def rebuilt(value: Any, parts: Iterable[tuple[str, Any]]) -> Any:
    """A map or a list like `value`, from some of its `children`."""
    if isinstance(value, dict):
        return {step[2:]: child for step, child in parts}
    return [child for _, child in parts]


@lru_cache(maxsize=8192)
def key_of(step: str) -> Any:
    return msgspec.json.decode(step[2:])


def _step_to(item: Any, names: set[str], keys: dict[str, str]) -> str:
    key: Tree = {name: item[name] for name in names if isinstance(item, dict) and name in item}
    if step := keys.get(text := _encoded(key)):
        return step
    if key and len(key) < len(names):  # a port may leave its protocol to the default
        for step in keys.values():
            if key.items() <= key_of(step).items():
                return step
    return f"k:{text}"


def _encoded(value: object) -> str:
    return msgspec.json.encode(value, order="sorted").decode()
