"""Count the groups that a set of clusters covers, and find sets that spread constraints allow."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from restow.model.placement import SpreadConstraint
from restow.placement.filters import groups_of
from restow.placement.fleet import Fleet

_MAX_DEAD_ENDS = 200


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
