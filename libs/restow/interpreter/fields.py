"""Read and write the fields of whole objects by path. A wrong type is an error that names it."""

from typing import Any, TypeVar

import msgspec

from restow.model.errors import InputError, quoted
from restow.model.view import Tree

T = TypeVar("T")

_NAMES = {dict: "a map", list: "a list", str: "a string", int: "an integer", bool: "a boolean"}


def find(tree: Any, path: str) -> Any:
    """The value at a dotted path, or None."""
    for key in path.split("."):
        if tree is None:
            return None
        if not isinstance(tree, dict):
            raise InputError(f"{path}: {quoted(tree)} is not a map with the field {key}")
        tree = tree.get(key)
    return tree


def read(tree: Any, path: str, default: T) -> T:
    """The value at a path, which must be of the type of `default`."""
    value: T | None = find(tree, path)
    if value is None:
        return default
    if type(value) is not type(default):
        raise InputError(f"{path}: {quoted(value)} is not {_NAMES[type(default)]}")
    return value


def mapping(tree: Any, path: str) -> Tree:
    return read(tree, path, {})


def entries(tree: Any, path: str) -> list[Tree]:
    """The list of maps at a path."""
    found: list[Tree] = read(tree, path, [])
    for index, entry in enumerate(found):
        if not isinstance(entry, dict):
            raise InputError(f"{path}[{index}]: {quoted(entry)} is not a map")
    return found


def write(tree: Tree, path: str, value: object) -> None:
    *parents, last = path.split(".")
    for key in parents:
        tree[key] = mapping(tree, key)
        tree = tree[key]
    tree[last] = value


def drop(tree: Tree, path: str, *keys: str) -> None:
    """Remove keys from the map at a path."""
    parent = mapping(tree, path)
    for key in keys:
        parent.pop(key, None)


def pick(tree: Tree, *keys: str) -> Tree:
    return {key: tree[key] for key in keys if tree.get(key) is not None}


def omit(tree: Tree, *keys: str) -> Tree:
    return {key: value for key, value in tree.items() if key not in keys}


def copied(tree: T) -> T:
    # Several times faster than copy.deepcopy.
    copy: T = msgspec.json.decode(msgspec.json.encode(tree))
    return copy


def count_at(tree: Tree | None, path: str) -> int | None:
    """The count at a path, or None: a custom kind may use the name for something else."""
    value = find(tree, path)
    return value if type(value) is int and value >= 0 else None
