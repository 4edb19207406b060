"""Choose and divide within one affinity group, by the four strategies."""

import numpy as np

from restow.model.binding import follows_workloads
from restow.model.placement import Strategy
from restow.placement.division import Division
from restow.placement.filters import Eligibility, placement_of
from restow.placement.fleet import Column, Mask
from restow.placement.problem import Problem, is_divided
from restow.placement.room import MAX_ROOM
from restow.placement.selection import Selection, seat
from restow.placement.spread import Rule
from restow.placement.webster import capped_webster


class Columns:
    """A problem within one affinity group, by the fleet's rows."""

    def __init__(self, problem: Problem, filtered: Eligibility) -> None:
        binding, fleet, eligible = problem.binding, problem.fleet, filtered.eligible
        self.problem, self.tiers = problem, filtered.tiers
        self.strategy = placement_of(binding).strategy
        resource = binding.spec.resource
        self.lots = fleet.lots(f"{resource.uid}/{binding.key}")
        shares = problem.shares if binding.has_replicas else dict.fromkeys(problem.shares, 1)
        self.in_use = fleet.named(shares) & eligible
        self.held = fleet.column(shares) * eligible
        self.caps = np.where(fleet.ready, MAX_ROOM, self.held) * eligible
        if problem.limits:
            limited = np.minimum(self.caps, fleet.column(problem.limits))
            self.caps = np.where(fleet.named(problem.limits), limited, self.caps)
            self.held = np.minimum(self.held, self.caps)
        self.layers = self._layers()
        if problem.fresh and binding.has_replicas:
            # Replicas that are not ready in a full cluster are no proof of room there.
            kept = np.where(self.layers[0] > 0, self.held, self._ready())
            self.layers[0] = self.layers[0] + kept
        self.capacity: Column = sum(self.layers, 0 * self.held if problem.fresh else self.held)
        if not binding.has_replicas:
            self.capacity = np.maximum(self.capacity, self.held)

        self.need, self.usable, self.merit = 0, eligible, self.layers[0] + self.held
        self.most = self.capacity
        """What the strategy may give each row."""
        if problem.whole:
            self.need = problem.replicas if binding.has_replicas else int(binding.is_workload)
            self.usable = (self.in_use if problem.pinned else self.caps > 0) & (
                self.capacity >= self.need
            )
            if self.strategy is Strategy.STATIC:
                self.merit = self._static_weights(eligible)
                self.usable &= (self.merit > 0) | problem.pinned
        elif is_divided(binding) and self.strategy is Strategy.STATIC:
            self.merit = self._static_weights(eligible)
            self.need, self.usable, self.most = problem.replicas, self.merit > 0, self.caps
        elif self.strategy.uses_room and binding.has_replicas:
            self.need = problem.replicas
            self.usable = self.capacity > 0 if self.need else eligible
            self.merit = self.layers[0] if problem.fresh else self.merit
        elif self.strategy is Strategy.STATIC and follows_workloads(binding, problem.facts.traits):
            self.merit = self._static_weights(eligible)
        self.eligible = eligible

    def best(self) -> int | None:
        """The row for what goes whole to one cluster. None if none has room for all of it."""
        return next(iter(self._ranked(self.usable)), None)

    def choose(self, rules: list[Rule]) -> Column | None:
        if not rules:
            return np.flatnonzero(self.eligible)
        selection = Selection(rules, self._ranked(self.usable), self.in_use, self.most)
        rows = selection.around_held() if self.problem.pinned else selection.choose(self.need)
        return None if rows is None else np.sort(np.array(rows, np.int64))

    def divide(self, rows: Column, rules: list[Rule]) -> Column:
        problem, held = self.problem, self.held[rows]
        shares = np.zeros_like(self.held)
        if self.strategy is Strategy.DUPLICATED:
            shares[rows] = np.minimum(self.caps[rows], problem.replicas)
            return shares
        if self.strategy is Strategy.STATIC:
            weights, caps, lots = self.merit[rows], self.caps[rows], self.lots[rows]
            shares[rows] = capped_webster(problem.replicas, weights, caps, lots, held)
        else:
            aggregated = self.strategy is Strategy.AGGREGATED
            division = Division(aggregated, self.tiers[rows], held, self.lots[rows])
            layers = [layer[rows] for layer in self.layers]
            if problem.fresh:
                shares[rows] = division.fill(0 * held, problem.replicas, layers)
            else:
                shares[rows] = division.steady(problem.replicas, self._ready()[rows], layers)
        if not rules or problem.pinned:
            return shares
        chosen = np.zeros(len(shares), bool)
        chosen[rows] = True
        return seat(rules, shares, self._ranked(chosen & self.usable & (self.caps > 0)), self.held)

    def _layers(self) -> list[Column]:
        """Real room, then what autoscalers could add, then both in clusters that cool down."""
        room, left = self.problem.room, self.caps - self.held
        layers = [np.minimum(np.maximum(room.now, 0), left)]
        if room.later is not None:
            layers.append(np.minimum(np.maximum(room.later, 0), left - layers[0]))
        if not self.problem.cooling:
            return layers
        cooling = self.problem.fleet.named(self.problem.cooling)
        return [layer * ~cooling for layer in layers] + [layer * cooling for layer in layers]

    def _ready(self) -> Column:
        problem = self.problem
        return np.minimum(problem.fleet.column(problem.shares | problem.ready), self.held)

    def _static_weights(self, eligible: Mask) -> Column:
        """The highest weight that matches. If no eligible cluster has one, all weigh the same."""
        weights = np.zeros_like(self.held)
        for entry in placement_of(self.problem.binding).static_weights:
            matched = self.problem.fleet.matching(entry.target_cluster) & eligible
            weights = np.maximum(weights, matched * entry.weight)
        return weights if weights.any() else eligible.astype(np.int64)

    def _ranked(self, mask: Mask) -> list[int]:
        rows = np.flatnonzero(mask)
        keys = [-self.capacity, -self.merit]
        binding = self.problem.binding
        uses_no_room = self.strategy is Strategy.STATIC or not binding.is_workload
        if uses_no_room and not follows_workloads(binding, self.problem.facts.traits):
            # Where room is used up, it evens out ties by itself, and the name decides. So it does
            # for a policy's Services and Secrets, which are of no use apart.
            keys.insert(0, self.lots)
        if "ClusterLocality" not in self.problem.facts.options.disabled_plugins:
            keys.append(~self.in_use * 1)
        # A share in an overflow group keeps its place until the replicas are called home.
        keys.append(self.tiers if self.problem.fresh else self.tiers * ~self.in_use)
        return list(rows[np.lexsort([key[rows] for key in keys])].tolist())
