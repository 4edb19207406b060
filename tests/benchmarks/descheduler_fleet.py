"""A hub of healthy bindings, and workloads in m1 that will get stuck. No controller runs."""

import json
import time

from restow.admin.install import install
from restow.kube.resources import (
    BINDINGS,
    CLUSTERS,
    DEPLOYMENTS,
    NAMESPACES,
    PODS,
    REPLICA_SETS,
)
from restow.model.meta import Key, timestamp
from restow.model.state import STATE_ANNOTATION
from tests.benchmarks.propagator import in_parallel
from tests.descheduler.builders import APIS, binding_tree
from tests.descheduler.manifests import owned_by, template, workload

HEALTHY, STUCK = 10_000, 1000
REPLICAS, STUCK_EACH = 3, 2
ROOM = 1500
_NAMESPACES, _PODS_A_NODE = 10, 100
_LOADED = Key("", "loaded")


def keys(stem, count):
    return [Key(f"{stem}-{n % _NAMESPACES}", f"app{n}") for n in range(count)]


def binding_key(key):
    return key._replace(name=f"{key.name}-deployment")


def _template(key):
    """No two ask for the same, though each takes one CPU."""
    pod = template(key.name)
    pod["spec"]["containers"][0]["resources"]["requests"]["memory"] = f"{int(key.name[3:]) + 9}Ki"
    return pod


async def load(fleet):
    """Unless an earlier run has."""
    hub, (m1, m2) = fleet.hub.api, fleet.members.values()
    if await hub.find(NAMESPACES, _LOADED):
        return
    await install(hub, check=False)
    for name in fleet.members:
        await hub.create(CLUSTERS, {"metadata": {"name": name}, "spec": {"syncMode": "Push"}})
        status = {"apiEnablements": APIS}
        await hub.patch(CLUSTERS, Key("", name), {"status": status}, subresource="status")
    for member, pods in ((m1, STUCK * (REPLICAS - STUCK_EACH)), (m2, ROOM)):
        for number in range(pods // _PODS_A_NODE):
            await member.add_node(f"node{number}", _PODS_A_NODE)
    for api in (hub, m1.api, m2.api):
        for key in keys("healthy", _NAMESPACES) + keys("stuck", _NAMESPACES):
            await api.create(NAMESPACES, {"metadata": {"name": key.namespace}})
    await in_parallel(lambda key: _add(hub, key), keys("healthy", HEALTHY) + keys("stuck", STUCK))
    await in_parallel(lambda key: _run(m1.api, key), keys("stuck", STUCK))
    await hub.create(NAMESPACES, {"metadata": {"name": _LOADED.name}})


async def _add(hub, key):
    tree = binding_tree({"m1": REPLICAS}, name=key.name)
    tree["metadata"]["namespace"] = tree["spec"]["resource"]["namespace"] = key.namespace
    await hub.create(DEPLOYMENTS, workload(key, REPLICAS, _template(key)))
    await hub.create(BINDINGS, tree)
    scheduled = {"type": "Scheduled", "status": "True", "reason": "Success", "message": ""}
    status = {
        "aggregatedStatus": _member_status(REPLICAS),
        "conditions": [scheduled | {"lastTransitionTime": timestamp(time.time())}],
        "schedulerObservedGeneration": 1,
        "lastScheduledTime": timestamp(time.time()),
    }
    await hub.patch(BINDINGS, binding_key(key), {"status": status}, subresource="status")


def _member_status(ready):
    counts = {"replicas": REPLICAS, "updatedReplicas": REPLICAS, "readyReplicas": ready}
    counts["availableReplicas"] = ready
    return [{"clusterName": "m1", "applied": True, "status": counts}]


async def _run(member, key):
    pod, tree = _template(key), workload(key, REPLICAS, _template(key))
    tree["metadata"]["ownerReferences"] = owned_by(
        json.loads(await member.create(DEPLOYMENTS, tree))
    )
    owners = owned_by(json.loads(await member.create(REPLICA_SETS, tree)))
    for number in range(REPLICAS):
        named = {"namespace": key.namespace, "name": f"{key.name}-{number}"}
        node = "" if number < STUCK_EACH else f"node{int(key.name[3:]) // _PODS_A_NODE}"
        metadata = pod["metadata"] | named | {"ownerReferences": owners}
        await member.create(PODS, {"metadata": metadata, "spec": pod["spec"] | {"nodeName": node}})


async def mark(fleet, stuck):
    """As kube-scheduler does when it turns the pods down, or else undo that."""

    async def mark_pod(key):
        condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
        condition["lastTransitionTime"] = timestamp(time.time())
        patch = {"status": {"conditions": [condition] if stuck else None}}
        await fleet.members["m1"].api.patch(PODS, key, patch, subresource="status")

    pods = (
        k._replace(name=f"{k.name}-{n}") for k in keys("stuck", STUCK) for n in range(STUCK_EACH)
    )
    await in_parallel(mark_pod, pods)


async def report(fleet, stuck):
    """Tell the hub how many are ready."""
    patch = {"status": {"aggregatedStatus": _member_status(REPLICAS - STUCK_EACH * stuck)}}
    await in_parallel(
        lambda key: fleet.hub.api.patch(BINDINGS, binding_key(key), patch, subresource="status"),
        keys("stuck", STUCK),
    )


async def start_pod(fleet, key, number):
    """In m2, as its controllers and kube-scheduler would."""
    pod, meta = _template(key), {"name": f"{key.name}-abcde", "uid": key.name}
    metadata = {
        "namespace": key.namespace,
        "name": f"{key.name}-{number}",
        "labels": pod["metadata"]["labels"] | {"pod-template-hash": "abcde"},
        "ownerReferences": owned_by(
            {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": meta}
        ),
    }
    spec = pod["spec"] | {"nodeName": f"node{number % (ROOM // _PODS_A_NODE)}"}
    await fleet.members["m2"].api.create(PODS, {"metadata": metadata, "spec": spec})


async def reset(fleet):
    for key in keys("stuck", _NAMESPACES):
        path, at_once = PODS.collection(key.namespace), {"gracePeriodSeconds": "0"}
        await fleet.members["m2"].api.request("DELETE", path, query=at_once)
    patch = {
        "metadata": {"annotations": {STATE_ANNOTATION: None}},
        "spec": {"clusters": [{"name": "m1", "replicas": REPLICAS}]},
    }
    await mark(fleet, stuck=False)
    await report(fleet, stuck=False)
    await in_parallel(
        lambda key: fleet.hub.api.patch(BINDINGS, binding_key(key), patch), keys("stuck", STUCK)
    )
