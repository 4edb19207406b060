"""A stand-in for Kubeflow's operator: it runs a PyTorchJob's pods and reports how they are."""

import time
from contextlib import suppress

from restow.kube.cache import Cache, watching
from restow.kube.errors import ConflictError
from restow.kube.listing import Scope
from restow.kube.resources import PODS, Resource
from restow.model.meta import Key, Object, timestamp
from restow.model.view import Tree
from restow.runtime.queue import WorkQueue
from tests.descheduler.manifests import crd
from tests.e2e.manifests import finishing_pod

GANGS = Resource("kubeflow.org/v1", "PyTorchJob", "pytorchjobs")
_ROLE = "training.kubeflow.org/replica-type"


class _Whole(Object):
    spec: Tree = {}
    status: Tree = {}


def gang_crd():
    tree = crd(GANGS)
    del tree["spec"]["versions"][0]["subresources"]["scale"]
    return tree


def gang(key, lasts, workers):
    pod = finishing_pod(key.name, lasts)
    roles = {
        "Master": {"replicas": 1, "template": pod},
        "Worker": {"replicas": workers, "template": pod},
    }
    return {"metadata": key._asdict(), "spec": {"pytorchReplicaSpecs": roles}}


class Operator:
    def __init__(self, api):
        self._api, self._queue = api, WorkQueue("gangs")
        self._gangs = Cache(api, GANGS, _Whole)
        self._pods = Cache(api, PODS, _Whole, Scope(labels=_ROLE))
        self._gangs.subscribe(lambda old, new: self._queue.add((new or old).metadata.key))
        self._pods.subscribe(self._pod_changed)

    async def run(self):
        async with watching(self._gangs, self._pods):
            await self._queue.run(self._reconcile, 4)

    def _pod_changed(self, old, new):
        meta = (new or old).metadata
        self._queue.add(Key(meta.namespace, meta.controller.name))

    async def _reconcile(self, key):
        found = self._gangs.get(key)
        if found is None or found.metadata.deletion_timestamp or "completionTime" in found.status:
            return
        phases = {
            role: [await self._phase(found, role, n) for n in range(spec["replicas"])]
            for role, spec in found.spec["pytorchReplicaSpecs"].items()
        }
        counts = {
            role: {"active": each.count("Running"), "succeeded": each.count("Succeeded")}
            for role, each in phases.items()
        }
        if counts == found.status.get("replicaStatuses"):
            return
        seen, now = set().union(*phases.values()), timestamp(time.time())
        done = seen == {"Succeeded"}
        types = ["Created", *(["Succeeded" if done else "Running"] if seen != {"Pending"} else [])]
        status = {
            "conditions": [{"type": t, "status": "True", "lastTransitionTime": now} for t in types],
            "replicaStatuses": counts,
            "startTime": found.status.get("startTime", now),
            "completionTime": now if done else None,
        }
        patch, version = {"status": status}, found.metadata.resource_version
        await self._api.patch(GANGS, key, patch, version=version, subresource="status")

    async def _phase(self, found, role, number):
        """The phase of one pod, which is made if it is missing."""
        meta = found.metadata
        key = Key(meta.namespace, f"{meta.name}-{meta.uid[:8]}-{role.lower()}-{number}")
        if pod := self._pods.get(key):
            return pod.status["phase"]
        template = found.spec["pytorchReplicaSpecs"][role]["template"]
        owner = {"apiVersion": GANGS.api_version, "kind": GANGS.kind, "name": meta.name}
        metadata = key._asdict() | {
            "labels": template["metadata"]["labels"] | {_ROLE: role.lower()},
            "annotations": template["metadata"]["annotations"],
            "ownerReferences": [owner | {"uid": meta.uid, "controller": True}],
        }
        with suppress(ConflictError):
            await self._api.create(PODS, {"metadata": metadata, "spec": template["spec"]})
        return "Pending"
