"""The state of a fleet, as `restow status` shows it."""

from collections import Counter
from collections.abc import Iterable

from restow.estimates.client import EstimatorClient
from restow.hub.informers import Hub
from restow.model.binding import Binding
from restow.model.cluster import Cluster, NodeSummary
from restow.model.meta import find_condition
from restow.model.state import Shares
from restow.model.view import View
from restow.planner.live_hub import Inspector
from restow.planner.problems import Problem, why_not_ready
from restow.rpc.v1 import scheduler_pb2 as pb
from restow.scheduling.room import free


class ClusterState(View, omit_defaults=False):
    name: str
    state: str
    """Ready, NotReady or Deleting."""
    taints: list[str]
    nodes: int
    ready_nodes: int
    free: dict[str, int]
    """From the Cluster's resource summary: thousandths of a CPU, bytes of memory, and pods."""
    replicas: int
    reserved: int
    estimator: str
    summary_only: str
    """Why no estimator answers for it."""
    problems: list[str]


class BindingState(View, omit_defaults=False):
    kind: str
    namespace: str
    name: str
    replicas: int
    shares: Shares
    target: Shares
    reason: str
    since: float | None
    message: str


class Troubled(View, omit_defaults=False):
    kind: str
    namespace: str
    name: str
    problems: list[Problem]


class Overview(View, omit_defaults=False):
    clusters: list[ClusterState]
    bindings: int
    waiting: list[BindingState]
    moving: list[BindingState]
    troubled: list[Troubled]
    pauses: dict[str, str]
    """The reason for each scope that is paused."""


def sources(hub: Hub, estimator_client: EstimatorClient) -> list[pb.ClusterSource]:
    found = []
    for name in hub.fleet.names:
        link = estimator_client.pool.get(name) if estimator_client.pool else None
        cause = estimator_client.estimators.absence(name)
        dialect = link.dialect if link and not cause else None
        cause = "" if dialect else cause or "not connected yet"
        found.append(pb.ClusterSource(name=name, estimator=dialect or "", cause=cause))
    return found


async def overview(
    hub: Hub, inspector: Inspector, known: Iterable[pb.ClusterSource], namespace: str = ""
) -> Overview:
    """`namespace` limits the bindings that are listed, but not the clusters' replica counts."""
    replicas: Counter[str] = Counter()
    bindings, waiting, moving = list[Binding](), list[BindingState](), list[BindingState]()
    for binding in hub.bindings:
        for share in binding.spec.clusters:
            replicas[share.name] += share.replicas
        if namespace in ("", binding.metadata.namespace):
            bindings.append(binding)
            waiting += filter(None, [_waiting(binding)])
            moving += filter(None, [_moving(binding)])
    by_name = {source.name: source for source in known}
    clusters = [
        _cluster(one, replicas[one.name], hub.reservations.totals[one.name], by_name.get(one.name))
        for one in hub.fleet.clusters
    ]
    pauses = {str(scope): note.reason for one in hub.pauses for scope, note in one.notes.items()}
    problems = await inspector.problems(bindings)
    troubled = [
        Troubled(one.spec.resource.kind, *one.spec.resource.key, problems[one.key])
        for one in bindings
        if one.key in problems
    ]
    troubled.sort(key=lambda one: (one.problems[0].rank, one.namespace, one.name, one.kind))
    for states in (waiting, moving):
        states.sort(key=lambda one: (one.since or 0, one.namespace, one.name))
    return Overview(clusters, len(bindings), waiting, moving, troubled, pauses)


def _cluster(
    cluster: Cluster, replicas: int, reserved: int, source: pb.ClusterSource | None
) -> ClusterState:
    nodes = cluster.status.node_summary or NodeSummary()
    strays = find_condition(cluster.status.conditions, "Strays")
    problems = [why_not_ready(cluster)]
    if strays and strays.status == "True":
        problems.append(f"Strays: {strays.message}")
    return ClusterState(
        cluster.name,
        "Deleting" if cluster.deleting else "Ready" if cluster.ready else "NotReady",
        [str(taint) for taint in cluster.spec.taints],
        nodes.total_num,
        nodes.ready_num,
        {name: max(free(cluster, name), 0) for name in ("cpu", "memory", "pods")},
        replicas,
        reserved,
        source.estimator if source else "",
        source.cause if source else "the scheduler has not seen it yet",
        [*filter(None, problems)],
    )


def _waiting(binding: Binding) -> BindingState | None:
    spec, meta, condition = binding.spec, binding.metadata, binding.scheduled
    is_scheduled = condition and condition.status == "True"
    if is_scheduled or spec.placement is None or meta.deletion_timestamp:
        return None
    if condition:
        reason, message, since = condition.reason, condition.message, condition.last_transition_time
    elif spec.suspension.scheduling:
        reason, message = "Suspended", "Its scheduling is suspended."
        since = meta.creation_timestamp
    else:
        reason, message, since = "Pending", "No scheduler has decided it.", meta.creation_timestamp
    return _state(binding, binding.shares, reason, since.timestamp() if since else None, message)


def _moving(binding: Binding) -> BindingState | None:
    if (move := binding.state.move) and not binding.has_lost_its_policy:
        message = binding.scheduled.message if binding.scheduled else ""
        return _state(binding, move.target, move.cause, move.started_at, message)
    return None


def _state(
    binding: Binding, target: Shares, reason: str, since: float | None, message: str
) -> BindingState:
    workload = binding.spec.resource
    named = workload.kind, workload.namespace, workload.name
    return BindingState(
        *named, binding.spec.replicas, binding.shares, target, reason, since, message
    )
