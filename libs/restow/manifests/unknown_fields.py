"""Find the fields of a user's object that a view does not have."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

from msgspec import inspect

from restow.model.errors import InputError, quoted

_MAX_COMPARED_LENGTH = 64


def unknown_fields(tree: Any, view: type, path: str = "") -> list[str]:
    """The paths of all fields that `view` lacks. `path` is the path of `tree` itself."""
    return [_join(parent, name) for parent, name, _ in _walk(tree, view, path)]


def refuse_misspelt(tree: Any, view: type) -> None:
    """Raise for the outermost unknown field that is one typo away from a field of `view`.

    This suits a view that leaves many real fields out, so that an unknown field may be valid.
    """
    for parent, name, struct in sorted(_walk(tree, view, ""), key=lambda found: _depth(found[0])):
        if meant := _similar_field(name[:_MAX_COMPARED_LENGTH], struct):
            raise InputError(f"unknown field {quoted(_join(parent, name))}; did you mean {meant}?")


def _walk(value: Any, view: type, path: str) -> Iterator[tuple[str, str, type]]:
    """Yield each unknown field as its parent's path, its name, and the view that lacks it."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _walk(item, view, f"{path}[{index}]")
    elif isinstance(value, dict):
        fields = _fields(view)
        for name, item in value.items():
            if name not in fields:
                yield path, name, view
            elif nested := fields[name]:
                yield from _walk(item, nested, _join(path, name))


def _join(path: str, name: str) -> str:
    return f"{path}.{name}".removeprefix(".")


def _depth(path: str) -> int:
    return bool(path) + path.count(".") + path.count("[")


@cache
def _fields(view: type) -> dict[str, type | None]:
    """Map each field's JSON name to the view that it holds, alone or in a list."""
    info = inspect.type_info(view)
    assert isinstance(info, inspect.StructType)
    return {field.encode_name: _view_in(field.type) for field in info.fields}


def _view_in(info: inspect.Type) -> type | None:
    if isinstance(info, inspect.UnionType):
        return next(filter(None, map(_view_in, info.types)), None)
    if isinstance(info, inspect.VarTupleType):
        return _view_in(info.item_type)
    return info.cls if isinstance(info, inspect.StructType) else None


@lru_cache(maxsize=1024)
def _similar_field(name: str, view: type) -> str | None:
    return next((known for known in _fields(view) if _deletions(known) & _deletions(name)), None)


def _deletions(name: str) -> set[str]:
    """The name, whole and less any one letter. Names that differ by one typo share an entry."""
    name = name.lower()
    return {name[:cut] + name[cut + 1 :] for cut in range(len(name) + 1)}
