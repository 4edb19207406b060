"""A cluster's taints come from its spec and from ClusterTaintPolicies: see `wanted_taints`."""

import math
from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec.structs import replace

from restow.model.cluster import Cluster
from restow.model.meta import find_condition
from restow.model.policy import ConditionMatch, TaintPolicy
from restow.model.taints import Taint, Toleration


def wanted_taints(
    cluster: Cluster, policies: Iterable[TaintPolicy], now: datetime
) -> tuple[Taint, ...]:
    """If policies disagree, the newest wins. A NoExecute taint without a time gets `now`."""
    taints = {(taint.key, taint.effect): taint for taint in cluster.spec.taints}
    for policy in sorted(policies, key=lambda it: (it.metadata.creation_timestamp or now, it.key)):
        spec = policy.spec
        if policy.fault or not spec.target_clusters.matches(cluster):
            continue
        for taint in spec.taints:
            if _all_hold(spec.remove_on_conditions, cluster):
                taints.pop((taint.key, taint.effect), None)
            elif _all_hold(spec.add_on_conditions, cluster):
                taints.setdefault((taint.key, taint.effect), replace(taint, time_added=now))
    before = {(taint.key, taint.effect): taint for taint in cluster.spec.taints}
    kept = (before.get(key, taint) for key, taint in taints.items())
    return tuple(
        replace(taint, time_added=now)
        if taint.effect == "NoExecute" and taint.time_added is None
        else taint
        for taint in kept
    )


def _all_hold(matches: Sequence[ConditionMatch], cluster: Cluster) -> bool:
    def holds(match: ConditionMatch) -> bool:
        condition = find_condition(cluster.status.conditions, match.condition_type)
        return condition is not None and (
            (condition.status in match.status_values) == (match.operator == "In")
        )

    return bool(matches) and all(map(holds, matches))


def eviction_time(cluster: Cluster, tolerations: Sequence[Toleration]) -> tuple[float, str]:
    """When a workload must leave, in seconds since the epoch or infinity, and for which taint."""
    times = [
        (_tolerated_until(taint, tolerations), str(taint))
        for taint in cluster.spec.taints
        if taint.effect == "NoExecute"
    ]
    return min(times, default=(math.inf, ""))


def _tolerated_until(taint: Taint, tolerations: Sequence[Toleration]) -> float:
    """As on a node, the first toleration that matches counts."""
    toleration = next((each for each in tolerations if each.tolerates(taint)), None)
    if toleration is None:
        return 0
    if toleration.toleration_seconds is None or taint.time_added is None:
        return math.inf
    # The taint's time is cut to whole seconds, and a workload must not leave early.
    return taint.time_added.timestamp() + 1 + toleration.toleration_seconds


def most_unreachable(unreachable: int, members: int) -> bool:
    """If most members are unreachable, the fault is more likely in the hub's own network."""
    return unreachable * 2 > members
