"""Whether shares that no target gave, such as those of a halted move, keep to the spread.

Count the groups that a set of clusters covers, and find sets that spread constraints allow.

Choose clusters under spread constraints, and see that each counted group gets a replica.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from restow.model.placement import SpreadConstraint
from restow.model.state import Shares
from restow.scheduling.context import SchedulingContext, is_divided
from restow.scheduling.filters import groups_of, placement_of
from restow.scheduling.fleet import Column, Fleet, Mask

_MAX_DEAD_ENDS = 200
_MAX_GROUPS_TRIED = 8
_ONE_CLUSTER = (SpreadConstraint("cluster", min_groups=1, max_groups=1),)


@dataclass(frozen=True, slots=True)
class Rule:
    constraint: SpreadConstraint
    least: int
    most: int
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
        return any((bits := bits | self.groups[row]).bit_count() >= self.least for row in rows)


def rules_of(constraints: Sequence[SpreadConstraint], fleet: Fleet) -> list[Rule]:
    """As in Karmada, each region asked for gets a cluster, even past `maxGroups` by cluster."""
    if not constraints:
        return []
    regions = max(one.min_groups * (one.spread_by_field == "region") for one in constraints)
    rules = []
    for spread in constraints:
        most = spread.max_groups
        if most and spread.by_cluster:
            most = max(most, regions)
        rules.append(Rule(spread, max(spread.min_groups, 1), most, _group_bits(fleet, spread)))
    return rules


def unmet(rules: Sequence[Rule], rows: Sequence[int]) -> Rule | None:
    """The first rule for which these clusters cover too few groups."""
    return next((rule for rule in rules if not rule.is_met(rows)), None)


def cover(rules: Sequence[Rule], order: Sequence[int]) -> list[int] | None:
    """Few clusters that reach every minimum and pass no maximum, preferring early ones.

    The first choice nearly always works. Constraints that cross can need a search, which is
    bounded, because the general problem is set cover.
    """
    if unmet(rules, order):
        return None
    picks: list[int] = []
    covered = [[0] * len(rules)]
    choices: list[Iterator[int]] = []
    dead_ends = 0
    while short := _short(rules, covered[-1]):
        if len(choices) == len(picks):
            choices.append(_choices(rules, order, covered[-1], short))
        if (row := next(choices[-1], None)) is not None:
            picks.append(row)
            covered.append(_with(rules, covered[-1], row))
        elif picks and (dead_ends := dead_ends + 1) <= _MAX_DEAD_ENDS:
            del picks[-1], covered[-1], choices[-1]
        else:
            return None
    return picks


def widen(
    rules: Sequence[Rule], chosen: Sequence[int], order: Iterable[int], open_groups: bool
) -> list[int]:
    """Add clusters in order, as far as each maximum allows.

    Without `open_groups`, a cluster is added only inside the limited groups already in use.
    """
    rows = dict.fromkeys(chosen)
    most = min((rule.most for rule in rules if rule.most and rule.constraint.by_cluster), default=0)
    limited = [rule for rule in rules if rule.most and not rule.constraint.by_cluster]
    covered = [rule.covered(rows) for rule in limited]
    for rule, bits in zip(limited, covered, strict=True):
        if not open_groups or rule.most <= bits.bit_count():
            order = _inside(rule.groups, bits, order)
    for row in order:
        if 0 < most <= len(rows):
            break
        wider = _with(limited, covered, row)
        if wider == covered or _within(limited, wider):
            rows[row], covered = None, wider
    return list(rows)


def _short(rules: Sequence[Rule], covered: list[int]) -> list[tuple[Rule, int]]:
    """Groups come first: whatever adds a group is one more cluster too."""
    short = [
        (rule, bits)
        for rule, bits in zip(rules, covered, strict=True)
        if bits.bit_count() < rule.least
    ]
    return [entry for entry in short if not entry[0].constraint.by_cluster] or short


def _choices(
    rules: Sequence[Rule], order: Sequence[int], covered: list[int], short: list[tuple[Rule, int]]
) -> Iterator[int]:
    """One cluster of each kind that adds a missing group, first those that add one to all."""
    full = [
        (r, bits) for r, bits in zip(rules, covered, strict=True) if 0 < r.most <= bits.bit_count()
    ]
    by_group = [rule.groups for rule in rules if not rule.constraint.by_cluster]
    tried = set()
    for helps in (all, any):
        rows: Iterable[int] = order
        for rule, bits in full:
            rows = _inside(rule.groups, bits, rows)
        for row in rows:
            if helps(rule.groups[row] | bits != bits for rule, bits in short):
                kind = tuple(groups[row] for groups in by_group)
                if kind not in tried and _within(rules, _with(rules, covered, row)):
                    tried.add(kind)
                    yield row


def _inside(groups: list[int], bits: int, rows: Iterable[int]) -> Iterator[int]:
    return (row for row in rows if groups[row] | bits == bits)


def _with(rules: Sequence[Rule], covered: list[int], row: int) -> list[int]:
    return [bits | rule.groups[row] for rule, bits in zip(rules, covered, strict=True)]


def _within(rules: Sequence[Rule], covered: list[int]) -> bool:
    return not any(
        0 < rule.most < bits.bit_count() for rule, bits in zip(rules, covered, strict=True)
    )


def _group_bits(fleet: Fleet, spread: SpreadConstraint) -> list[int]:
    def number() -> list[int]:
        bits: dict[str, int] = {}
        return [
            sum({bits.setdefault(name, 1 << len(bits)) for name in groups_of(cluster, spread)})
            for cluster in fleet.clusters
        ]

    return fleet.remember(("groups", str(spread)), number)


@dataclass(frozen=True, slots=True)
class Selection:
    rules: Sequence[Rule]
    order: list[int]
    """The rows that can take a replica, best first."""
    held: Mask
    capacity: Column
    """What each row could hold in all, its share included."""

    def choose(self, need: int) -> list[int] | None:
        """The first choice that holds `need`, or else the roomiest. None if there is no choice."""
        best, most = None, -1
        for rows in self._attempts(need):
            if rows is not None and (holds := int(self.capacity[rows].sum())) > most:
                best, most = rows, holds
                if holds >= need:
                    break
        return best

    def around_held(self) -> list[int]:
        """Every cluster in use, whatever the constraints say, and as many more as they allow."""
        return widen(self.rules, self._held(), self.order, open_groups=True)

    def _held(self) -> list[int]:
        order = np.array(self.order, np.int64)
        return list(order[self.held[order]].tolist())

    def _attempts(self, need: int) -> Iterator[list[int] | None]:
        if not any(rule.most for rule in self.rules):
            yield None if unmet(self.rules, self.order) else self.order
            return
        if all(rule.constraint.by_cluster for rule in self.rules):
            most = min(rule.most for rule in self.rules if rule.most)
            rows = self._swapped(self.order[:most], self.order[most:], need)
            yield None if unmet(self.rules, rows) else rows
        else:
            held = self._held()
            seeds = (held and cover(self.rules, held)) or cover(self.rules, self.order)
            if seeds is None:
                return
            kept = widen(self.rules, seeds, held, open_groups=True)
            yield widen(self.rules, kept, self.order, open_groups=False)
            yield widen(self.rules, kept, self.order, open_groups=True)
        roomiest = sorted(self.order, key=(-self.capacity).tolist().__getitem__)
        yield self._in_order(roomiest)
        for rule in self.rules:
            if rule.most and not rule.constraint.by_cluster:
                yield from map(self._in_order, self._by_groups(rule, roomiest, need))

    def _in_order(self, order: list[int]) -> list[int] | None:
        seeds = cover(self.rules, order)
        return seeds and widen(self.rules, seeds, order, open_groups=True)

    def _swapped(self, rows: list[int], rest: list[int], need: int) -> list[int]:
        """Karmada's rule: from the last place up, swap in the roomiest until `need` fits."""
        for place in reversed(range(len(rows))):
            if not rest or self.capacity[rows].sum() >= need:
                break
            best = int(self.capacity[rest].argmax())
            if self.capacity[rest[best]] > self.capacity[rows[place]]:
                rows[place], rest[best] = rest[best], rows[place]
        return rows

    def _by_groups(self, rule: Rule, roomiest: list[int], need: int) -> Iterator[list[int]]:
        """Orders that put first the groups whose best clusters hold most together."""
        limits = [other.most for other in self.rules if other.most and other.constraint.by_cluster]
        clusters = min(limits, default=len(roomiest))
        seen: Counter[int] = Counter()
        holds: Counter[int] = Counter()
        for row, capacity in zip(roomiest, self.capacity[roomiest].tolist(), strict=True):
            group = rule.groups[row]
            seen[group] += 1
            holds[group] += capacity if seen[group] <= clusters else 0
        ranked = [group for group, _ in holds.most_common(_MAX_GROUPS_TRIED + rule.most)]
        for first in range(min(len(ranked), _MAX_GROUPS_TRIED)):
            favoured = set(ranked[first : first + rule.most])
            if first and sum(holds[group] for group in favoured) < need:
                return
            yield sorted(roomiest, key=[g not in favoured for g in rule.groups].__getitem__)


def seat(rules: Sequence[Rule], shares: Column, order: list[int], floors: Column) -> Column:
    """Hand single replicas to clusters in `order` until enough groups have one.

    Shares above their floors give first. With fewer replicas than groups, each gets its own.
    """
    if not unmet(rules, np.flatnonzero(shares).tolist()):
        return shares
    empty = (shares == 0).tolist()
    needed = cover(rules, sorted(order, key=empty.__getitem__)) or []
    shares, least = shares.copy(), np.zeros_like(shares)
    least[needed] = 1
    for row in needed:
        spare = shares - np.maximum(least, floors)
        if spare.max() <= 0:
            spare = shares - least
        if shares[row] == 0 and spare.max() > 0:
            shares[spare.argmax()] -= 1
            shares[row] = 1
    return shares


def too_wide(context: SchedulingContext, shares: Shares) -> bool:
    return any(0 < rule.most < count for rule, count in _counts(context, shares))


def breaks_spread(context: SchedulingContext, shares: Shares, target: Shares) -> bool:
    """With few replicas even the target may be short of `minGroups`. No more is asked than it."""
    pairs = zip(_counts(context, shares), _counts(context, target), strict=True)
    narrow = any(count < min(rule.least, reached) for (rule, count), (_, reached) in pairs)
    return narrow or too_wide(context, shares)


def _counts(context: SchedulingContext, shares: Shares) -> list[tuple[Rule, int]]:
    """How many groups are in use, by each constraint."""
    binding, fleet = context.binding, context.fleet
    used = (name for name, share in shares.items() if share or not is_divided(binding))
    rows = np.flatnonzero(fleet.named(used)).tolist()
    constraints = _ONE_CLUSTER if context.whole else placement_of(binding).spread_constraints
    rules = rules_of(constraints, fleet)
    return [(rule, rule.covered(rows).bit_count()) for rule in rules]
