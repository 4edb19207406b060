"""A hub with no propagator, on which a test writes what Karmada's controllers would."""

import json
from contextlib import asynccontextmanager

from restow.kube.api import connect
from restow.kube.resources import (
    BINDINGS,
    CLUSTER_BINDINGS,
    CLUSTERS,
    DEPLOYMENTS,
    EVENTS,
    POLICIES,
)
from restow.model.binding import POLICY_ID, POLICY_NAME, POLICY_NAMESPACE, Binding
from restow.model.meta import Key
from restow.model.view import decode
from restow.runtime.probes import Readiness
from restow.runtime.tasks import running
from restow.sandbox.processes import until
from restow.scheduler.service import Config, run

DIVIDED = {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted"}
DYNAMIC = {
    "replicaScheduling": DIVIDED | {"weightPreference": {"dynamicWeight": "AvailableReplicas"}}
}
EQUAL = {"replicaScheduling": DIVIDED}
AGGREGATED = {"replicaScheduling": DIVIDED | {"replicaDivisionPreference": "Aggregated"}}
DUPLICATED = {"replicaScheduling": {"replicaSchedulingType": "Duplicated"}}

_APIS = [
    {"groupVersion": "apps/v1", "resources": [{"name": "deployments", "kind": "Deployment"}]},
    {
        "groupVersion": "batch/v1",
        "resources": [{"name": "cronjobs", "kind": "CronJob"}, {"name": "jobs", "kind": "Job"}],
    },
    {
        "groupVersion": "v1",
        "resources": [
            {"name": "namespaces", "kind": "Namespace"},
            {"name": "services", "kind": "Service"},
        ],
    },
]
_COUNTS = ("replicas", "readyReplicas", "availableReplicas", "updatedReplicas")
_THEN = "2020-01-01T00:00:00Z"


def only(*names):
    return {"clusterAffinity": {"clusterNames": list(names)}}


def cluster_status(cpu, ready=True):
    condition = {"type": "Ready", "status": str(ready), "reason": "Seen", "message": ""}
    room = {"cpu": str(cpu), "memory": "1Pi", "pods": "1000000"}
    return {
        "conditions": [condition | {"lastTransitionTime": _THEN}],
        "apiEnablements": _APIS,
        "resourceSummary": {"allocatable": room},
    }


def deployment(namespace, name, replicas, cpu="1", **pod_spec):
    container = {"name": "app", "image": "app", "resources": {"requests": {"cpu": cpu}}}
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}
    template["spec"] |= pod_spec
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": template,
        },
    }


def binding(namespace, name, replicas, placement=DYNAMIC, cpu="1", **spec):
    return {
        "apiVersion": BINDINGS.api_version,
        "kind": BINDINGS.kind,
        "metadata": {
            "namespace": namespace,
            "name": f"{name}-deployment",
            "labels": {POLICY_ID: "id"},
            "annotations": {POLICY_NAME: name, POLICY_NAMESPACE: namespace},
        },
        "spec": {
            "resource": {
                "apiVersion": "apps/v1",
                "kind": "Deployment",
                "namespace": namespace,
                "name": name,
            },
            "replicas": replicas,
            "replicaRequirements": {"resourceRequest": {"cpu": cpu}},
            "placement": placement,
            **spec,
        },
    }


def apart(name):
    """A pod spec's fields for one pod a node."""
    term = {
        "topologyKey": "kubernetes.io/hostname",
        "labelSelector": {"matchLabels": {"app": name}},
    }
    required = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    return {"affinity": {"podAntiAffinity": required}}


class Stage:
    """Bindings go by the name of their Deployment."""

    def __init__(self, plane, namespace):
        self.plane, self.api, self.namespace = plane, plane.api, namespace

    def key(self, name):
        return Key(self.namespace, f"{name}-deployment")

    @asynccontextmanager
    async def scheduler(self, kubeconfig=None, **config):
        """In this process. It asks no estimators unless it is given their settings."""
        readiness = Readiness()
        async with (
            connect(kubeconfig or self.plane.kubeconfig) as api,
            running(run(api, readiness, Config(**{"estimators": None} | config))),
        ):
            await until(lambda: not readiness.missing(), "the scheduler")
            yield

    async def cluster(self, name, cpu, labels=None, estimator=None, **spec):
        annotations = {"restow.dev/estimator": str(estimator)} if estimator else {}
        metadata = {"name": name, "labels": labels, "annotations": annotations}
        await self.api.create(
            CLUSTERS, {"metadata": metadata, "spec": {"syncMode": "Push", **spec}}
        )
        await self.summary(name, cpu)

    async def summary(self, name, cpu, ready=True):
        status = {"status": cluster_status(cpu, ready)}
        await self.api.patch(CLUSTERS, Key("", name), status, subresource="status")

    async def deploy(self, name, replicas, cpu="1", **pod_spec):
        await self.api.create(
            DEPLOYMENTS, deployment(self.namespace, name, replicas, cpu, **pod_spec)
        )

    async def policy(self, name, annotations):
        metadata = {"namespace": self.namespace, "name": name, "annotations": annotations}
        spec = {
            "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": name}]
        }
        await self.api.apply(POLICIES, {"metadata": metadata, "spec": spec})

    async def bind(self, name, replicas, placement=DYNAMIC, cpu="1", **spec):
        await self.api.create(
            BINDINGS, binding(self.namespace, name, replicas, placement, cpu, **spec)
        )

    async def edit(self, name, **spec):
        await self.api.patch(BINDINGS, self.key(name), {"spec": spec})

    async def report(self, name, **ready):
        """What the members say: so many ready replicas in each."""
        members = [
            {"clusterName": cluster, "applied": True, "status": dict.fromkeys(_COUNTS, n)}
            for cluster, n in ready.items()
        ]
        patch = {"status": {"aggregatedStatus": members}}
        await self.api.patch(BINDINGS, self.key(name), patch, subresource="status")

    async def get(self, name):
        return decode(await self.api.get(BINDINGS, self.key(name)), Binding)

    async def when(self, name, holds):
        async def look():
            raw = await self.api.find(BINDINGS, self.key(name))
            return raw and holds(found := decode(raw, Binding)) and found

        return await until(look, f"the binding of {name}", 30)

    async def placed(self, name):
        """The shares, once the scheduler has caught up with the binding."""
        found = await self.when(
            name, lambda b: b.status.scheduler_observed_generation == b.metadata.generation
        )
        return found.shares

    async def refused(self, name, reason):
        return await self.when(name, lambda b: b.scheduled and b.scheduled.reason == reason)

    async def events(self, reason):
        """The kind of the subject and the message, of each event with this reason."""
        listed = json.loads(await self.api.request("GET", EVENTS.collection(self.namespace)))
        found = [event for event in listed["items"] if event["reason"] == reason]
        return sorted((event["involvedObject"]["kind"], event["message"]) for event in found)

    async def clear(self):
        for path in (
            BINDINGS.collection(self.namespace),
            CLUSTER_BINDINGS.collection(),
            CLUSTERS.collection(),
        ):
            await self.api.request("DELETE", path)
