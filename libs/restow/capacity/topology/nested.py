"""Counts replicas under limits on nested topology domains, such as hosts within zones.

A limit gives each domain a budget of replicas. A spread's budgets rise with its level, which is the
pod count of its emptiest domain. The final levels decide the total in any order of placement, so
the search is for the lowest and the highest levels at which kube-scheduler can come to a stop.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from restow.capacity.store.containers import Counts, Ids

Numbers: TypeAlias = NDArray[Any]

_WORK = 150_000
"""The search's budget, in levels times nodes. After that it keeps the level that it has reached."""


class DomainLimit(NamedTuple):
    """A budget of replicas for each domain of a topology key. `ids` gives each node's domain."""

    rule: str
    subject: str
    ids: Ids
    base: Numbers
    """Each domain's budget at level 0."""
    counts: Numbers | None = None
    """For a spread, the pods in each domain; infinite where the domain does not count."""

    @property
    def first_level(self) -> float:
        return 0 if self.counts is None else float(self.counts.min())

    def budget(self, level: float) -> Numbers:
        return np.maximum(self.base + level, 0)


class Capacity(Struct, frozen=True, gc=False):
    """The replicas that each node can take, before and after waiting pods are scheduled."""

    most: Counts
    sure: Counts
    """What each node can still take if all waiting pods go there."""
    loss: int
    """The most replicas that waiting pods can displace from all nodes together."""


class Bounds(Struct, frozen=True, gc=False):
    low: int
    high: int


def nest(nodes: Capacity, limits: Sequence[DomainLimit]) -> "NestedLimits | None":
    """Orders the limits from the finest to the coarsest. Returns None if their domains cross."""
    rows = np.flatnonzero(nodes.most)

    def fineness(limit: DomainLimit) -> tuple[int, bool]:
        return -int(np.count_nonzero(np.bincount(limit.ids[rows]))), limit.counts is not None

    ordered = sorted(limits, key=fineness) if len(limits) > 1 else list(limits)
    parents = [ordered[0].ids[rows]]
    for child, parent in pairwise(ordered):
        above = np.zeros(len(child.base), np.intp)
        above[child.ids[rows]] = parent.ids[rows]
        if (above[child.ids[rows]] != parent.ids[rows]).any():
            return None
        parents.append(above)
    return NestedLimits(Capacity(nodes.most[rows], nodes.sure[rows], nodes.loss), ordered, parents)


class NestedLimits:
    def __init__(self, nodes: Capacity, limits: list[DomainLimit], parents: list[Ids]) -> None:
        self._supply, self._limits, self._parents = nodes, limits, parents
        self._levels = [limit.first_level for limit in limits]
        self._inner = [n for n, limit in enumerate(limits[:-1]) if limit.counts is not None]

    def bounds(self, only_own: bool) -> Bounds:
        """`only_own` says that no waiting pod of another template counts against the limits."""
        steps = 16 + _WORK // (len(self._supply.most) + 64)
        for _ in range(steps if only_own else 0):
            self._lift_top(sure=True)
            if not any(self._lift(n) for n in self._inner if self._must_rise(n)):
                break
        self._lift_top(sure=True)
        low = self._total(sure=True)
        for _ in range(steps):
            self._lift_top(sure=False)
            if not any(self._lift(n) for n in self._inner if self._may_rise(n)):
                return Bounds(low, self._total(sure=False))
        return Bounds(low, int(self._supply.most.sum()))

    def _budgets(self) -> list[Numbers]:
        return [each.budget(level) for each, level in zip(self._limits, self._levels, strict=True)]

    def _up(self, depth: int, below: Numbers) -> Numbers:
        return np.bincount(self._parents[depth], below, len(self._limits[depth].base))

    def _offers(self, budgets: Sequence[Numbers | float], sure: bool) -> list[Numbers]:
        """Returns, for each limit, how many replicas the finer domains let each domain take."""
        most, kept, loss = self._supply.most, self._supply.sure, self._supply.loss
        offers = []
        for depth, budget in enumerate(budgets):
            offer = most = self._up(depth, most)
            if sure and loss:
                offer = np.maximum(self._up(depth, kept), most - loss)
                kept = np.minimum(offer, budget)
            most = np.minimum(most, budget)
            offers.append(offer)
        return offers

    def _total(self, sure: bool) -> int:
        budgets = self._budgets()
        total = np.minimum(self._offers(budgets, False)[-1], budgets[-1]).sum()
        if sure and self._supply.loss:
            kept = np.minimum(self._offers(budgets, True)[-1], budgets[-1]).sum()
            total = max(kept, total - self._supply.loss)
        return int(total)

    def _lift_top(self, sure: bool) -> None:
        """Raises the coarsest spread's level: nothing limits its emptiest domain, so that fills."""
        if (counts := self._limits[-1].counts) is not None:
            reached = (counts + self._offers(self._budgets(), sure)[-1]).min()
            self._levels[-1] = max(self._levels[-1], float(reached))

    def _lift(self, depth: int) -> bool:
        self._levels[depth] += 1
        return True

    def _lacking(self, depth: int) -> Numbers:
        """Returns the pods that each domain needs for the spread to reach its next level."""
        counts: Any = self._limits[depth].counts
        lacking: Numbers = np.maximum(self._levels[depth] + 1 - counts, 0)
        return lacking

    def _must_rise(self, depth: int) -> bool:
        """Whether every domain gets what it lacks, even if its neighbours are served first."""
        budgets = self._budgets()
        loosest: list[Numbers | float] = [
            budget if n == depth or limit.counts is None else np.inf
            for n, (limit, budget) in enumerate(zip(self._limits, budgets, strict=True))
        ]
        offers = self._offers(loosest, False)
        allowed = budgets[-1]
        for n in range(len(budgets) - 2, depth - 1, -1):
            spare = (allowed - offers[n + 1])[self._parents[n + 1]]
            left = spare + np.minimum(offers[n], loosest[n])
            allowed = np.minimum(budgets[n], np.maximum(left, 0))
        gets = np.minimum(allowed, self._offers(budgets, True)[depth])
        return bool((gets >= self._lacking(depth)).all())

    def _may_rise(self, depth: int) -> bool:
        """Whether every domain can get what it lacks, if it is served before its neighbours."""
        budgets, lacking = self._budgets(), self._lacking(depth)
        if (lacking > self._offers(budgets, False)[depth]).any():
            return False
        for n in range(depth + 1, len(budgets)):
            lacking = self._up(n, lacking)
            if (lacking > budgets[n]).any():
                return False
        return True
