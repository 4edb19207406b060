"""Choose and divide within one affinity group, by the four strategies.

Divide replicas by room, with dynamic weights or Aggregated.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from restow.model.binding import follows_workloads
from restow.model.placement import Strategy
from restow.model.state import Shares
from restow.scheduling.context import SchedulingContext, is_divided
from restow.scheduling.filters import Eligibility, placement_of
from restow.scheduling.fleet import Column, Fleet, Mask
from restow.scheduling.room import MAX_ROOM
from restow.scheduling.shares import capped_webster, webster
from restow.scheduling.spread import Rule, Selection, seat


@dataclass(frozen=True, slots=True)
class Division:
    """Every column has a row for each chosen cluster."""

    aggregated: bool
    tiers: Column
    held: Column
    lots: Column

    def fill(self, shares: Column, total: int, layers: Sequence[Column]) -> Column:
        """Raise `shares` toward `total`, using up each layer of room before the next."""
        shares, missing = shares.copy(), total - int(shares.sum())
        for room in self._by_tier(layers):
            if missing <= 0:
                break
            if count := min(missing, int(room.sum())):
                weights = self._fewest(count, room, shares) if self.aggregated else room
                shares += webster(count, weights, self.lots)
                missing -= count
        return shares

    def steady(self, total: int, ready: Column, layers: Sequence[Column]) -> Column:
        """Growth keeps the shares. Shrinking keeps ready replicas, then those that may start."""
        if self.held.sum() <= total:
            return self.fill(self.held, total, layers)
        starting = np.where(layers[0] > 0, self.held - ready, 0)
        kept = [ready, starting, self.held - ready - starting]
        return self.fill(np.zeros_like(ready), total, kept)

    def _by_tier(self, layers: Sequence[Column]) -> Iterator[Column]:
        if not self.tiers.any():
            yield from layers
            return
        for room in layers:
            for tier in np.unique(self.tiers):
                yield np.where(self.tiers == tier, room, 0)

    def _fewest(self, count: int, room: Column, shares: Column) -> Column:
        """The room of as few clusters as hold `count`: those in use first, then the largest.

        Equals go by name, as in Karmada. That is fair, because the next workload finds less room.
        """
        order = np.lexsort((-self.held, -room, shares == 0))
        enough = order[: int(np.searchsorted(room[order].cumsum(), count)) + 1]
        weights = np.zeros_like(room)
        weights[enough] = room[enough]
        return weights


def thinned(fleet: Fleet, shares: Shares, ready: Shares, total: int) -> Shares:
    """Shrink in proportion wherever the shares are, first by the replicas that are not ready."""
    held, none = fleet.column(shares), np.zeros(len(fleet), np.int64)
    kept = np.minimum(fleet.column(ready), held)
    return fleet.shares(Division(False, none, held, none).steady(total, kept, [none]))


class Columns:
    """A problem within one affinity group, by the fleet's rows."""

    def __init__(self, context: SchedulingContext, filtered: Eligibility) -> None:
        binding, fleet, eligible = context.binding, context.fleet, filtered.eligible
        self.context, self.tiers = context, filtered.tiers
        self.strategy = placement_of(binding).strategy
        resource = binding.spec.resource
        self.lots = fleet.lots(f"{resource.uid}/{binding.key}")
        shares = context.shares if binding.has_replicas else dict.fromkeys(context.shares, 1)
        self.in_use = fleet.named(shares) & eligible
        self.held = fleet.column(shares) * eligible
        self.caps = np.where(fleet.ready, MAX_ROOM, self.held) * eligible
        if context.limits:
            limited = np.minimum(self.caps, fleet.column(context.limits))
            self.caps = np.where(fleet.named(context.limits), limited, self.caps)
            self.held = np.minimum(self.held, self.caps)
        self.layers = self._layers()
        if context.fresh and binding.has_replicas:
            # Replicas that are not ready in a full cluster are no proof of room there.
            kept = np.where(self.layers[0] > 0, self.held, self._ready())
            self.layers[0] = self.layers[0] + kept
        self.capacity: Column = sum(self.layers, 0 * self.held if context.fresh else self.held)
        if not binding.has_replicas:
            self.capacity = np.maximum(self.capacity, self.held)

        self.need, self.usable, self.merit = 0, eligible, self.layers[0] + self.held
        self.most = self.capacity
        """What the strategy may give each row."""
        if context.whole:
            self.need = context.replicas if binding.has_replicas else int(binding.is_workload)
            self.usable = (self.in_use if context.pinned else self.caps > 0) & (
                self.capacity >= self.need
            )
            if self.strategy is Strategy.STATIC:
                self.merit = self._static_weights(eligible)
                self.usable &= (self.merit > 0) | context.pinned
        elif is_divided(binding) and self.strategy is Strategy.STATIC:
            self.merit = self._static_weights(eligible)
            self.need, self.usable, self.most = context.replicas, self.merit > 0, self.caps
        elif self.strategy.uses_room and binding.has_replicas:
            self.need = context.replicas
            self.usable = self.capacity > 0 if self.need else eligible
            self.merit = self.layers[0] if context.fresh else self.merit
        elif self.strategy is Strategy.STATIC and follows_workloads(binding, context.info.traits):
            self.merit = self._static_weights(eligible)
        self.eligible = eligible

    def best(self) -> int | None:
        """The row for what goes whole to one cluster. None if none has room for all of it."""
        return next(iter(self._ranked(self.usable)), None)

    def choose(self, rules: list[Rule]) -> Column | None:
        if not rules:
            return np.flatnonzero(self.eligible)
        selection = Selection(rules, self._ranked(self.usable), self.in_use, self.most)
        rows = selection.around_held() if self.context.pinned else selection.choose(self.need)
        return None if rows is None else np.sort(np.array(rows, np.int64))

    def divide(self, rows: Column, rules: list[Rule]) -> Column:
        context, held = self.context, self.held[rows]
        shares = np.zeros_like(self.held)
        if self.strategy is Strategy.DUPLICATED:
            shares[rows] = np.minimum(self.caps[rows], context.replicas)
            return shares
        if self.strategy is Strategy.STATIC:
            weights, caps, lots = self.merit[rows], self.caps[rows], self.lots[rows]
            shares[rows] = capped_webster(context.replicas, weights, caps, lots, held)
        else:
            aggregated = self.strategy is Strategy.AGGREGATED
            division = Division(aggregated, self.tiers[rows], held, self.lots[rows])
            layers = [layer[rows] for layer in self.layers]
            if context.fresh:
                shares[rows] = division.fill(0 * held, context.replicas, layers)
            else:
                shares[rows] = division.steady(context.replicas, self._ready()[rows], layers)
        if not rules or context.pinned:
            return shares
        chosen = np.zeros(len(shares), bool)
        chosen[rows] = True
        return seat(rules, shares, self._ranked(chosen & self.usable & (self.caps > 0)), self.held)

    def _layers(self) -> list[Column]:
        """Real room, then what autoscalers could add, then both in clusters that cool down."""
        room, left = self.context.room, self.caps - self.held
        layers = [np.minimum(np.maximum(room.now, 0), left)]
        if room.later is not None:
            layers.append(np.minimum(np.maximum(room.later, 0), left - layers[0]))
        if not self.context.cooling:
            return layers
        cooling = self.context.fleet.named(self.context.cooling)
        return [layer * ~cooling for layer in layers] + [layer * cooling for layer in layers]

    def _ready(self) -> Column:
        context = self.context
        return np.minimum(context.fleet.column(context.shares | context.ready), self.held)

    def _static_weights(self, eligible: Mask) -> Column:
        """The highest weight that matches. If no eligible cluster has one, all weigh the same."""
        weights = np.zeros_like(self.held)
        for entry in placement_of(self.context.binding).static_weights:
            matched = self.context.fleet.matching(entry.target_cluster) & eligible
            weights = np.maximum(weights, matched * entry.weight)
        return weights if weights.any() else eligible.astype(np.int64)

    def _ranked(self, mask: Mask) -> list[int]:
        rows = np.flatnonzero(mask)
        keys = [-self.capacity, -self.merit]
        binding = self.context.binding
        uses_no_room = self.strategy is Strategy.STATIC or not binding.is_workload
        if uses_no_room and not follows_workloads(binding, self.context.info.traits):
            # Where room is used up, it evens out ties by itself, and the name decides. So it does
            # for a policy's Services and Secrets, which are of no use apart.
            keys.insert(0, self.lots)
        if "ClusterLocality" not in self.context.info.options.disabled_plugins:
            keys.append(~self.in_use * 1)
        # A share in an overflow group keeps its place until the replicas are called home.
        keys.append(self.tiers if self.context.fresh else self.tiers * ~self.in_use)
        return list(rows[np.lexsort([key[rows] for key in keys])].tolist())
