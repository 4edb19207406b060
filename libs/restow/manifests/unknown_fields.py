"""Find misspelt fields where a view leaves many real ones out, so that not all others are wrong."""

from functools import cache, lru_cache
from typing import Any

from msgspec import inspect

from restow.model.errors import InputError
from restow.model.text import quoted

_LONGEST = 64


def refuse_misspelt(tree: Any, view: type, path: str = "") -> None:
    """Raise for a field that is one slip of the finger from a field that `view` reads."""
    pending = [(tree, view, path)]
    for value, struct, at in pending:
        if isinstance(value, list):
            pending += ((item, struct, f"{at}[{index}]") for index, item in enumerate(value))
        for name, item in value.items() if isinstance(value, dict) else ():
            inner, fields = f"{at}.{name}".removeprefix("."), _fields(struct)
            if below := fields.get(name):
                pending.append((item, below, inner))
            elif name not in fields and (meant := _meant(name[:_LONGEST], struct)):
                raise InputError(f"unknown field {quoted(inner)}; did you mean {meant}?")


@cache
def _fields(view: type) -> dict[str, type | None]:
    """Each with the view that it holds, alone or in a list."""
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
def _meant(name: str, view: type) -> str | None:
    return next((known for known in _fields(view) if _slips(known) & _slips(name)), None)


def _slips(name: str) -> set[str]:
    """Two names share one of these if a letter is added, left out, changed or moved."""
    name = name.lower()
    return {name[:cut] + name[cut + 1 :] for cut in range(len(name) + 1)}
