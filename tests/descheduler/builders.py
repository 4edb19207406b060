"""Bindings, fleets and reports for the descheduler's decisions."""

import msgspec
from msgspec.structs import replace

from restow.model.binding import APPLIED_PLACEMENT, POLICY_ID, Binding, TargetCluster
from restow.model.cluster import Cluster
from restow.model.state import STATE_ANNOTATION, write_state
from restow.model.stuck import StuckReplicas, StuckReport
from restow.model.view import convert
from restow.scheduling.fleet import Fleet
from restow.scheduling.room import Room

_DIVIDED = {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted"}
DYNAMIC = {
    "replicaScheduling": _DIVIDED | {"weightPreference": {"dynamicWeight": "AvailableReplicas"}}
}
AGGREGATED = {"replicaScheduling": _DIVIDED | {"replicaDivisionPreference": "Aggregated"}}
STATIC = {"replicaScheduling": _DIVIDED}
DUPLICATED = {"replicaScheduling": {"replicaSchedulingType": "Duplicated"}}

APIS = [{"groupVersion": "apps/v1", "resources": [{"kind": "Deployment"}, {"kind": "StatefulSet"}]}]


def groups(*names):
    """Affinity groups in order, each named after its one cluster."""
    return {"clusterAffinities": [{"affinityName": n, "clusterNames": [n]} for n in names]}


def overflow(first, *others):
    [group] = groups(first)["clusterAffinities"]
    later = groups(*others)["clusterAffinities"]
    return {"clusterAffinities": [group | {"overflowAffinities": later}]}


def fleet_of(*names):
    trees = ({"metadata": {"name": name}, "status": {"apiEnablements": APIS}} for name in names)
    return Fleet(convert(tree, Cluster) for tree in trees)


def room_of(fleet, now, later=None):
    return Room(fleet.column(now), later and fleet.column(later))


def binding_tree(shares, placement=DYNAMIC, kind="Deployment", name="web", state=None, **spec):
    """Placed already, unless it has no shares."""
    annotations = {APPLIED_PLACEMENT: msgspec.json.encode(placement).decode()} if shares else {}
    if state:
        annotations[STATE_ANNOTATION] = write_state(state)
    return {
        "metadata": {
            "namespace": "default",
            "name": f"{name}-{kind.lower()}",
            "labels": {POLICY_ID: "1"},
            "annotations": annotations,
        },
        "spec": {
            "resource": {
                "apiVersion": "apps/v1",
                "kind": kind,
                "namespace": "default",
                "name": name,
            },
            "replicas": sum(shares.values()),
            "replicaRequirements": {"resourceRequest": {"cpu": "1"}},
            "clusters": [{"name": cluster, "replicas": n} for cluster, n in shares.items()],
            "placement": placement,
        }
        | spec,
    }


def binding_of(shares, placement=DYNAMIC, status=None, **more):
    return convert(binding_tree(shares, placement, **more) | {"status": status or {}}, Binding)


def report_of(asked, *since, floor=None, **more):
    """One stuck replica for each time. The others have a node, unless `floor` says."""
    floor = asked - len(since) if floor is None else floor
    return StuckReport(asked, floor, tuple(StuckReplicas(1, at) for at in since), **more)


def written(binding, takeout):
    """The binding as the hub holds it after the descheduler's patch."""
    annotations = binding.metadata.annotations | {STATE_ANNOTATION: write_state(takeout.state)}
    clusters = tuple(TargetCluster(name, n) for name, n in takeout.shares.items())
    return replace(
        binding,
        metadata=replace(binding.metadata, annotations=annotations),
        spec=replace(binding.spec, clusters=clusters),
    )
