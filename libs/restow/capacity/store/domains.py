"""Nodes grouped by something that they share, such as the value of a label."""

from collections.abc import Callable, Hashable, Sequence
from itertools import count, repeat
from typing import Any, NamedTuple

import numpy as np

from restow.capacity.store.arrays import Ids, Mask


class Domains(NamedTuple):
    ids: Ids
    """Id 0 is for the nodes that lack it."""
    values: dict[Any, int]

    @property
    def size(self) -> int:
        return len(self.values) + 1

    def where(self, accepts: Callable[[Any], bool]) -> Mask:
        return np.array([accepts(None), *map(accepts, self.values)], bool)[self.ids]

    def around(self, nodes: Mask) -> Mask:
        """The nodes in the domains of these nodes."""
        reached = np.zeros(self.size, bool)
        reached[self.ids[nodes]] = True
        reached[0] = False
        return reached[self.ids]

    def rows(self) -> dict[Any, list[int]]:
        lists: list[list[int]] = [[] for _ in range(self.size)]
        for row, number in enumerate(self.ids.tolist()):
            lists[number].append(row)
        return dict(zip(self.values, lists[1:], strict=True))

    def move(self, row: int, value: Hashable) -> bool:
        """False if that starts or ends a domain, so that the ids must be given anew."""
        old, new = self.ids[row], self.values.get(value, 0)
        self.ids[row] = new
        return bool((new or value is None) and (old in (0, new) or old in self.ids))


def domains_of(values: Sequence[Hashable]) -> Domains:
    """Ids follow the order of the values, so that the order of rows cannot show in an answer."""
    distinct = dict.fromkeys(values)
    distinct.pop(None, None)
    known = dict(zip(sorted(distinct, key=str), count(1)))
    return Domains(np.fromiter(map(known.get, values, repeat(0)), np.intp, len(values)), known)
