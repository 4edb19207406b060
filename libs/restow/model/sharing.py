"""Intern the parts that many cached objects have in common, to save memory."""

from functools import lru_cache
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

_MAX_BYTES = 4 << 20


class _Copies:
    """An intern table. It is cleared when full, which costs memory but never correctness."""

    def __init__(self) -> None:
        self._by_content: dict[tuple[type, bytes], Any] = {}
        self._bytes = 0

    def one(self, value: T) -> T:
        key = (type(value), msgspec.json.encode(value))
        found: T | None = self._by_content.get(key)
        if found is not None:
            return found
        self._bytes += len(key[1]) + 200
        if self._bytes > _MAX_BYTES:
            self._by_content.clear()
            self._bytes = 0
        self._by_content[key] = value
        return value


shared = _Copies().one
"""Return an equal value that was seen before, or else this one. Never change the result."""


def share(view: msgspec.Struct, *fields: str) -> None:
    """Replace fields of a view that is being decoded with their interned copies."""
    for field in fields:
        if value := getattr(view, field):
            msgspec.structs.force_setattr(view, field, shared(value))


@lru_cache(maxsize=16384, typed=True)
def common(value: Any) -> Any:
    """Like `shared` but faster, for a small hashable view with few distinct values."""
    return value
