"""The shares that a binding should end up with."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from restow.model.placement import AffinityGroup
from restow.model.state import Shares
from restow.scheduling.assignment import Columns
from restow.scheduling.context import SchedulingContext, is_divided
from restow.scheduling.filters import Eligibility, eligibility, placement_of
from restow.scheduling.spread import Rule, rules_of, unmet


class Reason(StrEnum):
    """The reasons of the Scheduled condition."""

    SUCCESS = "Success"
    NO_CLUSTER_FIT = "NoClusterFit"
    UNSCHEDULABLE = "Unschedulable"
    SCHEDULER_ERROR = "SchedulerError"
    QUOTA_EXCEEDED = "QuotaExceeded"


@dataclass(frozen=True, slots=True)
class Target:
    reason: Reason
    shares: Shares
    """If it falls short, what does fit."""
    group: str
    eligibility: Eligibility
    shortfall: int = 0
    spread: Rule | None = None
    """The constraint that cannot be met, or that keeps out clusters with room."""
    unmet: Rule | None = None
    """The constraint whose `minGroups` was lowered to find these shares."""
    whole: bool = False
    """It found no single cluster with room for all of it."""


def target(context: SchedulingContext, first: int = 0) -> Target:
    """Try the affinity groups from `first` on, then the earlier ones."""
    groups = placement_of(context.binding).cluster_affinities
    failures = []
    for group in (*groups[first:], *groups[:first]) or (None,):
        found = target_in(context, group)
        if found.reason is Reason.SUCCESS:
            return found
        failures.append(found)
    if context.info.settings.partial:
        return next((failure for failure in failures if failure.shares), failures[0])
    return failures[0]


def target_in(context: SchedulingContext, group: AffinityGroup | None) -> Target:
    binding, fleet = context.binding, context.fleet
    filtered = eligibility(binding, fleet, context.info, group)
    name, eligible = group.affinity_name if group else "", filtered.eligible
    if not eligible.any():
        return Target(Reason.NO_CLUSTER_FIT, {}, name, filtered, context.replicas)
    columns = Columns(context, filtered)
    if context.whole:
        if (row := columns.best()) is None:
            return Target(Reason.UNSCHEDULABLE, {}, name, filtered, context.replicas, whole=True)
        share = context.replicas if binding.has_replicas else 0
        wanted = share or not binding.has_replicas or context.info.options.empty_workloads
        return Target(Reason.SUCCESS, {fleet.names[row]: share} if wanted else {}, name, filtered)
    rules = rules_of(placement_of(binding).spread_constraints, fleet)
    if not context.lowers_min_groups:
        return _spread_over(context, columns, rules, name, filtered)
    rows = np.flatnonzero(columns.usable).tolist()
    reachable = [max(min(rule.least, rule.covered(rows).bit_count()), 1) for rule in rules]
    # Constraints that cross may each be within reach, and not all together.
    for minimums in (reachable, [1] * len(rules)):
        lowered = [replace(rule, least=n) for rule, n in zip(rules, minimums, strict=True)]
        if (found := _spread_over(context, columns, lowered, name, filtered)).shares:
            return replace(
                found, unmet=unmet(rules, np.flatnonzero(fleet.named(found.shares)).tolist())
            )
    return found


def _spread_over(
    context: SchedulingContext,
    columns: Columns,
    rules: list[Rule],
    name: str,
    filtered: Eligibility,
) -> Target:
    binding, fleet, eligible = context.binding, context.fleet, filtered.eligible
    chosen = columns.choose(rules)
    if chosen is None:
        rule = unmet(rules, np.flatnonzero(eligible).tolist())
        blamed = rule or unmet(rules, np.flatnonzero(columns.usable).tolist())
        reason = Reason.UNSCHEDULABLE if blamed and not rule else Reason.NO_CLUSTER_FIT
        return Target(reason, {}, name, filtered, context.replicas, blamed or rules[0])

    if not binding.has_replicas:
        return Target(Reason.SUCCESS, dict.fromkeys(fleet.names_of(chosen), 0), name, filtered)
    column = columns.divide(chosen, rules)
    shares = fleet.shares(column)
    if context.info.options.empty_workloads:
        shares = dict.fromkeys(fleet.names_of(chosen), 0) | shares
    if is_divided(binding) and (shortfall := context.replicas - int(column.sum())):
        left_out = len(chosen) < np.count_nonzero(columns.usable)
        limit = next((rule for rule in rules if rule.most and left_out), None)
        return Target(Reason.UNSCHEDULABLE, shares, name, filtered, shortfall, limit)
    return Target(Reason.SUCCESS, shares, name, filtered)
