"""Whether shares that no target gave, such as those of a halted move, keep to the spread."""

import numpy as np

from restow.model.placement import SpreadConstraint
from restow.model.state import Shares
from restow.placement.filters import placement_of
from restow.placement.problem import Problem, is_divided
from restow.placement.spread import Rule, rules_of

_ONE_CLUSTER = (SpreadConstraint("cluster", min_groups=1, max_groups=1),)


def too_wide(problem: Problem, shares: Shares) -> bool:
    return any(0 < rule.most < count for rule, count in _counts(problem, shares))


def breaks_spread(problem: Problem, shares: Shares, target: Shares) -> bool:
    """With few replicas even the target may be short of `minGroups`. No more is asked than it."""
    pairs = zip(_counts(problem, shares), _counts(problem, target), strict=True)
    narrow = any(count < min(rule.least, reached) for (rule, count), (_, reached) in pairs)
    return narrow or too_wide(problem, shares)


def _counts(problem: Problem, shares: Shares) -> list[tuple[Rule, int]]:
    """How many groups are in use, by each constraint."""
    binding, fleet = problem.binding, problem.fleet
    used = (name for name, share in shares.items() if share or not is_divided(binding))
    rows = np.flatnonzero(fleet.named(used)).tolist()
    constraints = _ONE_CLUSTER if problem.whole else placement_of(binding).spread_constraints
    rules = rules_of(constraints, fleet)
    return [(rule, rule.covered(rows).bit_count()) for rule in rules]
