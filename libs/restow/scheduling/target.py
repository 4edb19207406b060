"""Compute the shares that a binding should end up with: filter, score, spread, assign."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from restow.model.placement import AffinityGroup
from restow.model.state import Shares
from restow.scheduling.assignment import assign
from restow.scheduling.context import SchedulingContext, is_divided
from restow.scheduling.filters import FILTERS, Eligibility, eligibility, placement_of
from restow.scheduling.fleet import Column
from restow.scheduling.scoring import SCORERS, Candidates, rank
from restow.scheduling.spread import SpreadRule, fill_empty_groups, rules_of, select, unmet

PLUGINS = sorted(({row.plugin for row in FILTERS} | {row.plugin for row in SCORERS}) - {""})
"""The names that `--plugins` takes."""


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
    """If scheduling failed for lack of room, the part that does fit."""
    group: str
    eligibility: Eligibility
    shortfall: int = 0
    spread: SpreadRule | None = None
    """The constraint that cannot be met, or that keeps out clusters with room."""
    unmet: SpreadRule | None = None
    """The constraint whose `minGroups` was lowered to find these shares."""
    whole: bool = False
    """The workload cannot be divided, and no single cluster has room for it."""


def target(context: SchedulingContext, first: int = 0) -> Target:
    """Try the affinity groups from index `first` on, then the earlier ones, until one fits."""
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
    """Run the stages for one affinity group."""
    binding, fleet, name = context.binding, context.fleet, group.affinity_name if group else ""
    # 1. Filter: which clusters may hold the binding?
    filtered = eligibility(binding, fleet, context.info, group)
    if not filtered.eligible.any():
        return Target(Reason.NO_CLUSTER_FIT, {}, name, filtered, context.replicas)
    # 2. Score: which are best? That only matters if some of them may be left out.
    candidates = Candidates(context, filtered)
    if context.whole:
        return _in_best_cluster(candidates, rank(candidates), name)
    rules = rules_of(placement_of(binding).spread_constraints, fleet)
    ranked = rank(candidates) if rules else np.empty(0, np.int64)
    for tried in _lowered(rules, ranked) if context.lowers_min_groups else [rules]:
        # 3. Spread: which of them satisfy the spread constraints together?
        if (chosen := select(tried, candidates, ranked)) is None:
            found = _spread_failure(tried, candidates, name)
            continue
        # 4. Assign: how many replicas does each of those get?
        found = _assigned(tried, candidates, ranked, chosen, name)
        if found.shares and context.lowers_min_groups:
            used = np.flatnonzero(fleet.named(found.shares)).tolist()
            return replace(found, unmet=unmet(rules, used))
    return found


def _in_best_cluster(candidates: Candidates, ranked: Column, group: str) -> Target:
    context, filtered = candidates.context, candidates.filtered
    if not len(ranked):
        return Target(Reason.UNSCHEDULABLE, {}, group, filtered, context.replicas, whole=True)
    share = context.replicas if context.binding.has_replicas else 0
    wanted = share or not context.binding.has_replicas or context.info.options.empty_workloads
    shares = {context.fleet.names[ranked[0]]: share} if wanted else {}
    return Target(Reason.SUCCESS, shares, group, filtered)


def _lowered(rules: list[SpreadRule], ranked: Column) -> list[list[SpreadRule]]:
    """The rules with `minGroups` cut to what each can reach, then to 1 in case they conflict."""
    reach = [max(rule.covered(ranked.tolist()).bit_count(), 1) for rule in rules]
    pairs = zip(rules, reach, strict=True)
    return [
        [replace(rule, min_groups=min(rule.min_groups, groups)) for rule, groups in pairs],
        [replace(rule, min_groups=1) for rule in rules],
    ]


def _spread_failure(rules: list[SpreadRule], candidates: Candidates, group: str) -> Target:
    """The reason is Unschedulable if only room is lacking, and NoClusterFit otherwise."""
    rule = unmet(rules, np.flatnonzero(candidates.eligible).tolist())
    blamed = rule or unmet(rules, np.flatnonzero(candidates.usable).tolist())
    reason = Reason.UNSCHEDULABLE if blamed and not rule else Reason.NO_CLUSTER_FIT
    replicas = candidates.context.replicas
    return Target(reason, {}, group, candidates.filtered, replicas, blamed or rules[0])


def _assigned(
    rules: list[SpreadRule], candidates: Candidates, ranked: Column, chosen: Column, group: str
) -> Target:
    context, filtered, fleet = candidates.context, candidates.filtered, candidates.context.fleet
    if not context.binding.has_replicas:
        return Target(Reason.SUCCESS, dict.fromkeys(fleet.names_of(chosen), 0), group, filtered)
    column, divided = assign(candidates, chosen), is_divided(context.binding)
    if rules and divided and not context.pinned:
        column = fill_empty_groups(rules, candidates, ranked, chosen, column)
    shares = fleet.shares(column)
    if context.info.options.empty_workloads:
        shares = dict.fromkeys(fleet.names_of(chosen), 0) | shares
    if divided and (shortfall := context.replicas - int(column.sum())):
        left_out = len(chosen) < len(ranked)
        limit = next((rule for rule in rules if rule.max_groups and left_out), None)
        return Target(Reason.UNSCHEDULABLE, shares, group, filtered, shortfall, limit)
    return Target(Reason.SUCCESS, shares, group, filtered)
