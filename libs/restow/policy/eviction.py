"""Take a binding out of tainted clusters, and keep the old copies until they are replaced."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from restow.model.binding import Binding, EvictionTask
from restow.model.cluster import Cluster
from restow.model.meta import timestamp
from restow.model.placement import Placement, Strategy
from restow.model.view import Tree
from restow.policy.shares import covers, is_scheduled
from restow.policy.tainting import eviction_time

REASON = "TaintUntolerated"
REPLACEMENT_TIMEOUT = 600.0
"""Seconds that replacements get to become available before a lifted taint's eviction is undone."""


@dataclass(frozen=True, slots=True)
class Situation:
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


def decide_eviction(binding: Binding, situation: Situation) -> Eviction:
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


def _returns(task: EvictionTask, binding: Binding, replaced: bool, situation: Situation) -> bool:
    """Whether a cluster whose taint has gone gets its share back."""
    if task.purge_mode == "Directly" and not situation.is_passive:
        # The task is all that keeps a new copy from starting while the old pods still run.
        return task.from_cluster in situation.vacated and not covers(binding)
    is_duplicated = (binding.spec.placement or Placement()).strategy is Strategy.DUPLICATED
    has_no_place = not covers(binding) or not (binding.has_replicas or is_scheduled(binding))
    if is_duplicated or has_no_place:
        return True
    return not replaced and (situation.is_passive or _age(task, situation) >= REPLACEMENT_TIMEOUT)


def _age(task: EvictionTask, situation: Situation) -> float:
    return situation.now - task.creation_timestamp.timestamp() if task.creation_timestamp else 0


def _is_over(task: EvictionTask, replaced: bool, situation: Situation) -> bool:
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
