"""Spread stage: choose clusters that satisfy the spread constraints together.

A group is one value of what a constraint spreads by, such as one region. Sets of groups are bits.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from restow.model.placement import SpreadConstraint
from restow.model.state import Shares
from restow.scheduling.context import SchedulingContext, is_divided
from restow.scheduling.filters import groups_of, placement_of
from restow.scheduling.fleet import Column, Fleet
from restow.scheduling.scoring import Candidates

_MAX_DEAD_ENDS = 200
_MAX_GROUPS_TRIED = 8
_ONE_CLUSTER = (SpreadConstraint("cluster", min_groups=1, max_groups=1),)


@dataclass(frozen=True, slots=True)
class SpreadRule:
    """A spread constraint, applied to one fleet."""

    constraint: SpreadConstraint
    min_groups: int
    max_groups: int
    """0 for no limit."""
    groups: list[int]
    """For each row of the fleet, a bit for each group that the cluster is in."""

    def covered(self, rows: Iterable[int]) -> int:
        bits = 0
        for row in rows:
            bits |= self.groups[row]
        return bits

    def is_met(self, rows: Iterable[int]) -> bool:
        bits = 0
        return any((bits := bits | self.groups[row]).bit_count() >= self.min_groups for row in rows)


def rules_of(constraints: Sequence[SpreadConstraint], fleet: Fleet) -> list[SpreadRule]:
    """As in Karmada, each region asked for gets a cluster, even past `maxGroups` by cluster."""
    if not constraints:
        return []
    regions = max(one.min_groups * (one.spread_by_field == "region") for one in constraints)
    rules = []
    for spread in constraints:
        most = spread.max_groups
        if most and spread.by_cluster:
            most = max(most, regions)
        groups = _group_bits(fleet, spread)
        rules.append(SpreadRule(spread, max(spread.min_groups, 1), most, groups))
    return rules


def select(rules: list[SpreadRule], candidates: Candidates, ranked: Column) -> Column | None:
    """Return the rows to divide the replicas among, or None if no choice satisfies the rules."""
    if not rules:
        return candidates.eligible.nonzero()[0]
    order, held = ranked.tolist(), ranked[candidates.in_use[ranked]].tolist()
    if candidates.context.pinned:
        return np.sort(np.array(widen(rules, held, order, open_groups=True), np.int64))
    ignores_room = candidates.weights is not None and candidates.context.binding.has_replicas
    capacity = candidates.caps if ignores_room else candidates.capacity
    rows = _Selection(rules, order, held, capacity).choose(candidates.required)
    return None if rows is None else np.sort(np.array(rows, np.int64))


def fill_empty_groups(
    rules: list[SpreadRule], candidates: Candidates, ranked: Column, rows: Column, shares: Column
) -> Column:
    """Shift single replicas to chosen `rows`, best first, until `minGroups` groups have one.

    Shares that grew give first. With fewer replicas than groups, each replica gets its own group.
    """
    if not unmet(rules, np.flatnonzero(shares).tolist()):
        return shares
    may_take = np.zeros(len(shares), bool)
    may_take[rows] = candidates.caps[rows] > 0
    order, empty = ranked[may_take[ranked]].tolist(), (shares == 0).tolist()
    needed = cover(rules, sorted(order, key=empty.__getitem__)) or []
    shares, least = shares.copy(), np.zeros_like(shares)
    least[needed] = 1
    for row in needed:
        spare = shares - np.maximum(least, candidates.held)
        if spare.max() <= 0:
            spare = shares - least
        if shares[row] == 0 and spare.max() > 0:
            shares[spare.argmax()] -= 1
            shares[row] = 1
    return shares


def too_wide(context: SchedulingContext, shares: Shares) -> bool:
    """Whether `shares`, such as those of a halted move, pass a `maxGroups`."""
    return any(0 < rule.max_groups < count for rule, count in _counts(context, shares))


def breaks_spread(context: SchedulingContext, shares: Shares, target: Shares) -> bool:
    """Whether `shares` pass a `maxGroups`, or miss a `minGroups` by more than `target` does."""
    pairs = zip(_counts(context, shares), _counts(context, target), strict=True)
    narrow = any(count < min(rule.min_groups, reached) for (rule, count), (_, reached) in pairs)
    return narrow or too_wide(context, shares)


def unmet(rules: Sequence[SpreadRule], rows: Sequence[int]) -> SpreadRule | None:
    """The first rule for which these clusters cover too few groups."""
    return next((rule for rule in rules if not rule.is_met(rows)), None)


def cover(rules: Sequence[SpreadRule], order: Sequence[int]) -> list[int] | None:
    """Find a few clusters that satisfy every rule, preferring those early in `order`.

    The first choice nearly always works. Constraints that cross can need a search, which is
    bounded, because the general problem is set cover.
    """
    if unmet(rules, order):
        return None
    picks: list[int] = []
    covered = [[0] * len(rules)]
    choices: list[Iterator[int]] = []
    dead_ends = 0
    while short := _below_minimum(rules, covered[-1]):
        if len(choices) == len(picks):
            choices.append(_choices(rules, order, covered[-1], short))
        if (row := next(choices[-1], None)) is not None:
            picks.append(row)
            covered.append(_covered_with(rules, covered[-1], row))
        elif picks and (dead_ends := dead_ends + 1) <= _MAX_DEAD_ENDS:
            del picks[-1], covered[-1], choices[-1]
        else:
            return None
    return picks


def widen(
    rules: Sequence[SpreadRule], chosen: Sequence[int], order: Iterable[int], open_groups: bool
) -> list[int]:
    """Add clusters from `order` to `chosen`, as far as each `maxGroups` allows.

    Without `open_groups`, a cluster is added only inside the limited groups already in use.
    """
    rows = dict.fromkeys(chosen)
    most = _max_clusters(rules)
    limited = [rule for rule in rules if rule.max_groups and not rule.constraint.by_cluster]
    covered = [rule.covered(rows) for rule in limited]
    for rule, bits in zip(limited, covered, strict=True):
        if not open_groups or rule.max_groups <= bits.bit_count():
            order = _inside(rule.groups, bits, order)
    for row in order:
        if 0 < most <= len(rows):
            break
        wider = _covered_with(limited, covered, row)
        if wider == covered or _within_maximum(limited, wider):
            rows[row], covered = None, wider
    return list(rows)


@dataclass(frozen=True, slots=True)
class _Selection:
    rules: Sequence[SpreadRule]
    order: list[int]
    """The rows that can take a replica, best first."""
    held: list[int]
    """The rows of `order` that hold a share."""
    capacity: Column
    """The most that each row could hold, its share included."""

    def choose(self, required: int) -> list[int] | None:
        """The first choice that holds `required` replicas, else the roomiest, else None."""
        best, most = None, -1
        for rows in self._attempts(required):
            if rows is not None and (holds := int(self.capacity[rows].sum())) > most:
                best, most = rows, holds
                if holds >= required:
                    break
        return best

    def _attempts(self, required: int) -> Iterator[list[int] | None]:
        if not any(rule.max_groups for rule in self.rules):
            yield None if unmet(self.rules, self.order) else self.order
            return
        if all(rule.constraint.by_cluster for rule in self.rules):
            most = _max_clusters(self.rules)
            rows = self._swapped(self.order[:most], self.order[most:], required)
            yield None if unmet(self.rules, rows) else rows
        else:
            seeds = (self.held and cover(self.rules, self.held)) or cover(self.rules, self.order)
            if seeds is None:
                return
            kept = widen(self.rules, seeds, self.held, open_groups=True)
            yield widen(self.rules, kept, self.order, open_groups=False)
            yield widen(self.rules, kept, self.order, open_groups=True)
        roomiest = sorted(self.order, key=(-self.capacity).tolist().__getitem__)
        yield self._in_order(roomiest)
        for rule in self.rules:
            if rule.max_groups and not rule.constraint.by_cluster:
                yield from map(self._in_order, self._by_groups(rule, roomiest, required))

    def _in_order(self, order: list[int]) -> list[int] | None:
        seeds = cover(self.rules, order)
        return seeds and widen(self.rules, seeds, order, open_groups=True)

    def _swapped(self, rows: list[int], rest: list[int], required: int) -> list[int]:
        """Karmada's rule: from the last place up, swap in the roomiest until `required` fits."""
        for place in reversed(range(len(rows))):
            if not rest or self.capacity[rows].sum() >= required:
                break
            best = int(self.capacity[rest].argmax())
            if self.capacity[rest[best]] > self.capacity[rows[place]]:
                rows[place], rest[best] = rest[best], rows[place]
        return rows

    def _by_groups(
        self, rule: SpreadRule, roomiest: list[int], required: int
    ) -> Iterator[list[int]]:
        """Yield orders that favour the groups whose best clusters hold the most replicas."""
        clusters = _max_clusters(self.rules) or len(roomiest)
        seen: Counter[int] = Counter()
        holds: Counter[int] = Counter()
        for row, capacity in zip(roomiest, self.capacity[roomiest].tolist(), strict=True):
            group = rule.groups[row]
            seen[group] += 1
            holds[group] += capacity if seen[group] <= clusters else 0
        ranked = [group for group, _ in holds.most_common(_MAX_GROUPS_TRIED + rule.max_groups)]
        for first in range(min(len(ranked), _MAX_GROUPS_TRIED)):
            favoured = set(ranked[first : first + rule.max_groups])
            if first and sum(holds[group] for group in favoured) < required:
                return
            yield sorted(roomiest, key=[g not in favoured for g in rule.groups].__getitem__)


def _max_clusters(rules: Sequence[SpreadRule]) -> int:
    limits = (rule.max_groups for rule in rules if rule.constraint.by_cluster)
    return min(filter(None, limits), default=0)


def _below_minimum(rules: Sequence[SpreadRule], covered: list[int]) -> list[tuple[SpreadRule, int]]:
    """The rules below `minGroups`. Those by cluster wait, as each new group adds a cluster too."""
    pairs = zip(rules, covered, strict=True)
    short = [(rule, bits) for rule, bits in pairs if bits.bit_count() < rule.min_groups]
    return [entry for entry in short if not entry[0].constraint.by_cluster] or short


def _choices(
    rules: Sequence[SpreadRule],
    order: Sequence[int],
    covered: list[int],
    short: list[tuple[SpreadRule, int]],
) -> Iterator[int]:
    """Yield the clusters that add a missing group, one for each combination of groups."""
    pairs = zip(rules, covered, strict=True)
    full = [(rule, bits) for rule, bits in pairs if 0 < rule.max_groups <= bits.bit_count()]
    by_group = [rule.groups for rule in rules if not rule.constraint.by_cluster]
    tried = set()
    for helps in (all, any):  # first the clusters that help every rule that is short
        rows: Iterable[int] = order
        for rule, bits in full:
            rows = _inside(rule.groups, bits, rows)
        for row in rows:
            if helps(rule.groups[row] | bits != bits for rule, bits in short):
                kind = tuple(groups[row] for groups in by_group)
                if kind not in tried and _within_maximum(rules, _covered_with(rules, covered, row)):
                    tried.add(kind)
                    yield row


def _inside(groups: list[int], bits: int, rows: Iterable[int]) -> Iterator[int]:
    return (row for row in rows if groups[row] | bits == bits)


def _covered_with(rules: Sequence[SpreadRule], covered: list[int], row: int) -> list[int]:
    return [bits | rule.groups[row] for rule, bits in zip(rules, covered, strict=True)]


def _within_maximum(rules: Sequence[SpreadRule], covered: list[int]) -> bool:
    pairs = zip(rules, covered, strict=True)
    return not any(0 < rule.max_groups < bits.bit_count() for rule, bits in pairs)


def _group_bits(fleet: Fleet, spread: SpreadConstraint) -> list[int]:
    def number() -> list[int]:
        bits: dict[str, int] = {}
        return [
            sum({bits.setdefault(name, 1 << len(bits)) for name in groups_of(cluster, spread)})
            for cluster in fleet.clusters
        ]

    return fleet.remember(("groups", str(spread)), number)


def _counts(context: SchedulingContext, shares: Shares) -> list[tuple[SpreadRule, int]]:
    """Each rule, with the number of its groups that `shares` use."""
    binding, fleet = context.binding, context.fleet
    used = (name for name, share in shares.items() if share or not is_divided(binding))
    rows = np.flatnonzero(fleet.named(used)).tolist()
    constraints = _ONE_CLUSTER if context.whole else placement_of(binding).spread_constraints
    rules = rules_of(constraints, fleet)
    return [(rule, rule.covered(rows).bit_count()) for rule in rules]
