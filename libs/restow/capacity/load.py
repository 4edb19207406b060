"""Waiting pods as sums, so that the cost of allowing for them does not grow with their number."""

from collections.abc import Sequence
from typing import TypeAlias

from restow.capacity.footprint import Amounts, Pairs, add
from restow.capacity.store.links import bump

Rounded: TypeAlias = dict[str, dict[int, int]]
"""For each resource, how many pods ask for about this much of it, rounded up."""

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


def add_rounded(rounded: Rounded, requests: Pairs, count: int) -> None:
    for name, value in requests:
        # Each in the base that people write it in, so that usual sizes stay as they are.
        if name == "cpu":
            unit = 10 ** (len(str(value)) - 2) if value > 99 else 1
        else:
            unit = 1 << (value >> 3).bit_length()
        bump(rounded.setdefault(name, {}), -(-value // unit) * unit, count)
        if not rounded[name]:
            del rounded[name]
