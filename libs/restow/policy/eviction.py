"""Take a binding out of tainted clusters, and keep the old copies until they are replaced.

A cluster's taints come from its spec and from ClusterTaintPolicies: see `wanted_taints`.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from restow.model.binding import Binding, EvictionTask
from restow.model.cluster import Cluster
from restow.model.meta import find_condition, timestamp
from restow.model.placement import Placement, Strategy
from restow.model.policy import ConditionMatch, TaintPolicy
from restow.model.taints import Taint, Toleration
from restow.model.view import Tree
from restow.policy.shares import covers, is_scheduled

REASON = "TaintUntolerated"
REPLACEMENT_TIMEOUT = 600.0
"""Seconds that replacements get to become available before a lifted taint's eviction is undone."""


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


@dataclass(frozen=True, slots=True)
class EvictionContext:
    clusters: Mapping[str, Cluster]
    now: float
    healthy: Collection[str] = ()
    """The members whose copy is healthy, with all of its current share available."""
    vacated: Collection[str] = ()
    """The members known to have no copy."""
    idle: Collection[str] = ()
    """The members being evicted from whose copy is known to serve nothing."""
    may_evict: bool = True
    is_passive: bool = False
    """Whether the resource runs nothing by itself, as a Service or a ConfigMap."""


@dataclass(slots=True)
class Eviction:
    start: dict[str, str] = field(default_factory=dict)
    """The clusters to start evicting from, each with the taint that causes it."""
    withheld: dict[str, str] = field(default_factory=dict)
    """Like `start`, for evictions that are due but not allowed now."""
    end: set[str] = field(default_factory=set)
    """The clusters whose eviction is complete, so that their copy may be deleted."""
    undo: set[str] = field(default_factory=set)
    """The clusters whose eviction is cancelled, so that they get their share back."""
    next_at: float = math.inf


def decide_eviction(binding: Binding, situation: EvictionContext) -> Eviction:
    eviction, placement = Eviction(), binding.spec.placement or Placement()

    def due(name: str) -> tuple[float, str]:
        cluster = situation.clusters.get(name)
        return eviction_time(cluster, placement.cluster_tolerations) if cluster else (math.inf, "")

    for name in binding.shares:
        at, taint = due(name)
        if at > situation.now:
            eviction.next_at = min(eviction.next_at, at)
        else:
            (eviction.start if situation.may_evict else eviction.withheld)[name] = taint
    is_placed = not eviction.start and is_scheduled(binding) and covers(binding)
    replaced = is_placed and all(name in situation.healthy for name in binding.shares)
    for task in binding.spec.graceful_eviction_tasks:
        name = task.from_cluster
        cluster = situation.clusters.get(name)
        lifted = task.reason == REASON and due(name)[0] > situation.now
        may_return = cluster is not None and not cluster.deleting and lifted
        # An Ingress that no controller serves would wait for a healthy replacement for ever.
        is_spare = is_placed and situation.is_passive and name in situation.idle
        if may_return and _returns(task, binding, replaced, situation):
            eviction.undo.add(name)
        elif cluster is None or _is_over(task, replaced or is_spare, situation):
            eviction.end.add(name)
    return eviction


def _returns(
    task: EvictionTask, binding: Binding, replaced: bool, situation: EvictionContext
) -> bool:
    """Whether a cluster whose taint has gone gets its share back."""
    if task.purge_mode == "Directly" and not situation.is_passive:
        # The task is all that keeps a new copy from starting while the old pods still run.
        return task.from_cluster in situation.vacated and not covers(binding)
    is_duplicated = (binding.spec.placement or Placement()).strategy is Strategy.DUPLICATED
    has_no_place = not covers(binding) or not (binding.has_replicas or is_scheduled(binding))
    if is_duplicated or has_no_place:
        return True
    return not replaced and (situation.is_passive or _age(task, situation) >= REPLACEMENT_TIMEOUT)


def _age(task: EvictionTask, situation: EvictionContext) -> float:
    return situation.now - task.creation_timestamp.timestamp() if task.creation_timestamp else 0


def _is_over(task: EvictionTask, replaced: bool, situation: EvictionContext) -> bool:
    if task.suppress_deletion is not None:
        return not task.suppress_deletion
    if task.purge_mode in ("Directly", "Never"):
        return task.from_cluster in situation.vacated
    if task.grace_period_seconds is not None and task.creation_timestamp:
        return replaced or _age(task, situation) >= task.grace_period_seconds
    return replaced


def evicted(spec: Tree, eviction: Eviction, now: float) -> Tree:
    """A binding's spec after the decision."""
    if not (eviction.start or eviction.end or eviction.undo):
        return spec
    before, tasks = spec.get("clusters", []), spec.get("gracefulEvictionTasks", [])
    shares = {share["name"]: share for share in before}
    closed = {*eviction.start, *eviction.end, *eviction.undo}
    kept = [task for task in tasks if task["fromCluster"] not in closed]
    for task in tasks:
        if (name := task["fromCluster"]) in eviction.undo:
            shares.setdefault(name, {"name": name, "replicas": task.get("replicas", 0)})
    for name, taint in eviction.start.items():
        task = {
            "fromCluster": name,
            "replicas": shares.pop(name).get("replicas", 0),
            "purgeMode": spec.get("failover", {}).get("cluster", {}).get("purgeMode", "Gracefully"),
            "reason": REASON,
            "message": f"the cluster has the taint {taint}",
            "producer": "TaintManager",
            "creationTimestamp": timestamp(now),
            "clustersBeforeFailover": [share["name"] for share in before],
        }
        kept.append(task)
    return spec | {"clusters": list(shares.values()), "gracefulEvictionTasks": kept}
