"""Waiting pods as sums, so that the cost of allowing for them does not grow with their number."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from restow.capacity.footprint import Amounts, Pairs, add
from restow.capacity.store.links import bump

# Steps in the base that people write each resource in, so that usual sizes stay as they are.
_BINARY = sorted({digits << shift for digits in range(1, 8) for shift in range(51)})
_DECIMAL = sorted({digits * 10**power for digits in range(1, 100) for power in range(5)})
_DECIMAL += [each for each in _BINARY if each > _DECIMAL[-1]]
_STEPS = {name: (each, np.array(each) - 1) for name, each in (("cpu", _DECIMAL), ("", _BINARY))}

_FEW_SIZES = 16


class Load:
    def __init__(self) -> None:
        self.totals: Amounts = {}
        self._sizes: dict[Pairs, int] | None = {}

    @property
    def pods(self) -> int:
        return self.totals.get("pods", 0)

    @property
    def sizes(self) -> dict[Pairs, int] | None:
        """How many pods have just these requests. None if there are too many to go through."""
        return self._sizes if self._sizes is None or len(self._sizes) <= _FEW_SIZES else None

    def add(self, requests: Pairs, count: int) -> None:
        if self._sizes is not None:
            bump(self._sizes, requests, count)
        for name, value in requests:
            bump(self.totals, name, value * count)

    @classmethod
    def sum(cls, loads: Sequence["Load"]) -> "Load":
        total = cls()
        for load in loads:
            add(total.totals, load.totals.items())
            if total._sizes is None or (sizes := load.sizes) is None:
                total._sizes = None
            else:
                for size, count in sizes.items():
                    bump(total._sizes, size, count)
        return total


class Histogram:
    """How many pods ask for about this much of one resource, rounded up."""

    def __init__(self, resource: str) -> None:
        self.pods = 0
        self._steps, self._below = _STEPS.get(resource, _STEPS[""])
        self._counts: NDArray[np.float64] = np.zeros(len(self._steps))

    def add(self, value: int, count: int) -> None:
        self.pods += count
        self._counts[min(bisect_left(self._steps, value), len(self._steps) - 1)] += count

    def beyond(self, request: int) -> int:
        """The replicas of this size that the pods displace, after the first that each does."""
        return int(self._counts.dot(self._below // request))
