"""The store's array types, and dicts that count or that hold several values for a key.

Each array has one cell for each row of the node table. The dicts drop a key with nothing left.
"""

from collections.abc import Callable, Hashable
from collections.abc import Set as AbstractSet
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Mask: TypeAlias = NDArray[np.bool_]
Counts: TypeAlias = NDArray[np.int64]
Ids: TypeAlias = NDArray[np.intp]
K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Hashable)
T = TypeVar("T")

Links: TypeAlias = dict[K, V | set[V]]
"""A multimap. Most keys have one value, and a bare value is a tenth the size of a set."""

NONE: frozenset[Any] = frozenset()


def grown(array: NDArray[Any], size: int) -> NDArray[Any]:
    larger = np.zeros(size, array.dtype)
    larger[: len(array)] = array
    return larger


def bits_of(mask: Mask) -> int:
    """Packs a mask into an integer, since integers are intersected far faster than masks."""
    return int.from_bytes(np.packbits(mask).tobytes())


def largest(values: Counts, count: int) -> int:
    """Returns the sum of the `count` largest values."""
    return int((values if count >= len(values) else np.partition(values, -count)[-count:]).sum())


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


def cached(known: dict[K, Any], key: K, compute: Callable[[], T], most: int) -> T:
    """Returns the key's value, computing it once. Beyond `most` keys, the oldest is evicted."""
    value: T | None = known.get(key)
    if value is None:
        value = known[key] = compute()
        if len(known) > most:
            del known[next(iter(known))]
    return value
