"""Dicts that count, or that hold several values for a key. A key with nothing left is dropped."""

from collections.abc import Callable, Hashable
from collections.abc import Set as AbstractSet
from typing import Any, TypeAlias, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Hashable)
T = TypeVar("T")

Links: TypeAlias = dict[K, V | set[V]]
"""Most keys have one value, and a bare value is a tenth the size of a set."""

NONE: frozenset[Any] = frozenset()


def link(links: Links[K, V], key: K, value: V) -> None:
    found = links.setdefault(key, value)
    if isinstance(found, set):
        found.add(value)
    elif found != value:
        links[key] = {found, value}


def unlink(links: Links[K, V], key: K, value: V) -> None:
    if isinstance(found := links[key], set) and len(found) > 1:
        found.remove(value)
    else:
        del links[key]


def linked(links: Links[K, V], key: K) -> AbstractSet[V]:
    found = links.get(key)
    return NONE if found is None else found if isinstance(found, set) else {found}


def bump(counts: dict[K, int], key: K, step: int) -> None:
    if count := counts.get(key, 0) + step:
        counts[key] = count
    else:
        del counts[key]


def remembered(known: dict[K, Any], key: K, compute: Callable[[], T], most: int) -> T:
    """The value from last time. Past `most` keys, the oldest is forgotten."""
    value: T | None = known.get(key)
    if value is None:
        value = known[key] = compute()
        if len(known) > most:
            del known[next(iter(known))]
    return value
