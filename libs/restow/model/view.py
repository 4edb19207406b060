"""Decode JSON into views: small frozen records that hold only the fields we read."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, TypeAlias, TypeVar, dataclass_transform

import msgspec

from restow.model.errors import InputError, quoted

T = TypeVar("T")

Tree: TypeAlias = dict[str, Any]
"""A whole object, as plain dicts and lists."""

Json: TypeAlias = bytes | msgspec.Raw

MAX_DEPTH = 200
TOO_DEEP = f"nested deeper than {MAX_DEPTH} levels"


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class View(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """Some fields of an object. It drops the others, so never write a view back."""


def number(text: str) -> int | float:
    """Parse a number as kubectl does, which sends 3.0 as the integer 3."""
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**63 else value


_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = cache(msgspec.json.Decoder)
_any = msgspec.json.Decoder(float_hook=number).decode
_STEP = re.compile(r"\.(\w+)|\[(\d+)\]|\[\.\.\.\]")
_NOT_TEXT = re.compile(r"Expected `str( \| null)?`, got `(int|float|bool)`")


def decode(raw: Json, view: type[T]) -> T:
    """Read JSON as `view`. As in Kubernetes, a null field is an absent one."""
    tree = None
    try:
        try:
            result: T = _decoder(view).decode(raw)
        except msgspec.ValidationError:
            tree = _without_nulls(_any(raw))
            result = _decoder(view).decode(msgspec.json.encode(tree))
    except (msgspec.DecodeError, UnicodeError) as error:
        raise _input_error(error, tree) from None
    except RecursionError:
        raise InputError(TOO_DEEP) from None
    return result


def convert(tree: Any, view: type[T]) -> T:
    """Read a tree as `view`, by the same rules as `decode`."""
    return decode(msgspec.json.encode(tree), view)


def read_json(text: str, view: type[T]) -> T | None:
    """Decode the JSON in an annotation or a ConfigMap. None if it is empty or damaged."""
    try:
        return decode(text.encode(), view) if text else None
    except InputError:
        return None


def decode_tree(raw: Json) -> Any:
    """Decode a whole document. One that is too deep for recursive code is refused."""
    try:
        level = [tree := _any(raw)]
    except msgspec.DecodeError as error:
        raise _input_error(error, None) from None
    except RecursionError:
        raise InputError(TOO_DEEP) from None
    text = bytes(raw)
    if isinstance(tree, dict | list) and text.count(b"{") + text.count(b"[") > MAX_DEPTH:
        for _ in range(MAX_DEPTH):
            inner = (one.values() if isinstance(one, dict) else one for one in level)
            level = [one for values in inner for one in values if isinstance(one, dict | list)]
            if not level:
                return tree
        raise InputError(TOO_DEEP)
    return tree


def _input_error(error: Exception, tree: Any) -> InputError:
    cause, _, path = str(error).partition(" - at `$")
    path = path.removesuffix("`")
    if _NOT_TEXT.fullmatch(cause):
        # msgspec leaves a map's key out of the path.
        found = (at for at, value in _at(tree, path) if isinstance(value, int | float))
        path, cause = next(found, path), f"{cause.replace(' | null', '')}; put it in quotes"
    return InputError(f"{path.lstrip('.')}: {cause}" if path else cause)


def _at(tree: Any, path: str, walked: str = "") -> Iterator[tuple[str, Any]]:
    """The values at one of msgspec's paths, each with its own path."""
    if not (step := _STEP.match(path)):
        yield walked, tree
    elif isinstance(tree, list) and step[2]:
        yield from _at(tree[int(step[2])], path[step.end() :], walked + step[0])
    elif isinstance(tree, dict):
        for key in [step[1]] if step[1] else tree:
            name = step[0] if step[1] else f"[{quoted(key)}]"
            yield from _at(tree.get(key), path[step.end() :], walked + name)


def _without_nulls(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: _without_nulls(value) for key, value in tree.items() if value is not None}
    if isinstance(tree, list):
        return [_without_nulls(item) for item in tree]
    return tree
