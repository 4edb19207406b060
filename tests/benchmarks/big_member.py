"""A large member for benchmarks: 30 pods a node, loaded once and kept in the sandbox's folder."""

import asyncio
import json
import ssl
import uuid
from typing import NamedTuple

import aiohttp
import msgspec

from restow.kube.protobuf import PROTOBUF
from restow.kube.resources import DEPLOYMENTS, NAMESPACES, NODES, PODS, REPLICA_SETS
from restow.model.meta import Key, Object
from restow.model.view import decode
from restow.sandbox.kubelet import node_manifest
from tests.descheduler.manifests import owned_by, template, workload

PODS_A_NODE = 30
ZONE = "topology.kubernetes.io/zone"
DEPLOYMENT = Key("team-01", "owned")
_NAMESPACES = 50
_AT_ONCE = 100


def node(number):
    labels = {ZONE: f"zone-{number % 3}", "node.kubernetes.io/instance-type": f"m{number % 4}"}
    resources = {"cpu": 32 + 16 * (number % 3), "memory": f"{128 + 64 * (number % 4)}Gi"}
    return node_manifest(f"node-{number:05}", resources, labels)


class Marks(NamedTuple):
    """All that differs between pods. Each has a fixed width, so it can be swapped in the bytes."""

    app: str
    suffix: str
    namespace: str
    node: str
    cpu: str
    memory: str

    @classmethod
    def of(cls, number, nodes, pods_a_template):
        template = number // pods_a_template
        return cls(
            f"app-{template:05}",
            f"x{number:06x}",
            f"team-{template % _NAMESPACES:02}",
            f"node-{number % nodes:05}",
            f"{100 + template % 900}m",
            f"{1025 + template % 997}Mi",
        )


def pod(marks):
    """A pod as a Deployment makes it. Every tenth template keeps its pods on separate nodes."""
    app, token = marks.app, f"kube-api-access-{marks.suffix}"
    requests = {"cpu": marks.cpu, "memory": marks.memory}
    container = {
        "name": "app",
        "image": f"example.com/{app}:1.0",
        "env": [{"name": f"SETTING_{each}", "value": f"value-{each}"} for each in range(4)],
        "ports": [{"containerPort": 8080}],
        "resources": {"requests": requests, "limits": {"memory": requests["memory"]}},
        "volumeMounts": [{"name": token, "mountPath": "/var/run/secrets/token"}],
    }
    source = {"serviceAccountToken": {"path": "token"}}
    spec = {
        "nodeName": marks.node,
        "containers": [container],
        "serviceAccountName": "default",
        "volumes": [{"name": token, "projected": {"sources": [source]}}],
    }
    if app.endswith("0"):
        spec["affinity"] = apart(app)
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{app}-7d9f8", "uid": app}
    metadata = {
        "name": f"{app}-7d9f8-{marks.suffix}",
        "namespace": marks.namespace,
        "labels": {"app": app, "pod-template-hash": "7d9f8"},
        "ownerReferences": [owner | {"controller": True}],
    }
    return {"metadata": metadata, "spec": spec}


def apart(app):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": app}}}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def running_status(tree):
    container, since = tree["spec"]["containers"][0], "2026-01-01T00:00:00Z"
    steps = "PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"
    status = {
        "name": container["name"],
        "image": container["image"],
        "imageID": f"{container['image']}@sha256:{'0' * 64}",
        "ready": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": since}},
        "resources": container["resources"],
        "allocatedResources": container["resources"]["requests"],
    }
    conditions = [{"type": each, "status": "True", "lastTransitionTime": since} for each in steps]
    return {"phase": "Running", "conditions": conditions, "containerStatuses": [status]}


class Copier:
    """Writes pods straight into etcd, as copies of two that the API server made.

    Making each through the API server would take it many minutes, and most of the machine.
    """

    def __init__(self, sandbox, plane, nodes, varied):
        self._plane, self._nodes, self._varied = plane, nodes, varied
        etcd = sandbox.etcd
        self._tls = ssl.create_default_context(cafile=etcd.ca)
        self._tls.load_cert_chain(*etcd.pair)
        self._session = aiohttp.ClientSession(etcd.url, raise_for_status=True)

    async def __aenter__(self):
        self._samples = [await self._stored(Marks.of(n, 99999, 1)) for n in (77777, 77770)]
        return self

    async def __aexit__(self, *_):
        await self._session.close()

    async def write(self, add=(), remove=()):
        changes = [{"requestPut": self._entry(number)} for number in add]
        changes += [{"requestDeleteRange": {"key": self._entry(n)["key"]}} for n in remove]
        body = msgspec.json.encode({"success": changes})
        async with self._session.post("/v3/kv/txn", data=body, ssl=self._tls) as response:
            await response.read()

    def _entry(self, number):
        marks = Marks.of(number, self._nodes, 5 if self._varied else 100)
        value, swaps = self._samples[marks.app.endswith("0")]
        for old, new in zip(swaps, (*marks, str(uuid.uuid4())), strict=True):
            value = value.replace(old.encode(), new.encode())
        key = f"/{self._plane.name}/pods/{marks.namespace}/{marks.app}-7d9f8-{marks.suffix}"
        return {"key": key.encode(), "value": value}

    async def _stored(self, marks):
        """A pod's bytes as the API server keeps them, and the texts in them that are its own."""
        api, tree = self._plane.api, pod(marks)
        meta = decode(await api.create(PODS, tree), Object).metadata
        if self._varied:
            await api.patch(PODS, meta.key, {"status": running_status(tree)}, subresource="status")
        value = await api.request("GET", PODS.path(*meta.key), accept=PROTOBUF)
        await api.delete(PODS, meta.key, grace=0)
        return value, (*marks, meta.uid)


async def load(sandbox, plane, nodes, varied):
    """Fill the member, unless an earlier run has."""
    api, pods = plane.api, nodes * PODS_A_NODE
    if await api.find(NAMESPACES, Key("", "loaded")):
        return
    for number in range(_NAMESPACES):
        await api.apply(NAMESPACES, {"metadata": {"name": f"team-{number:02}"}})
    for start in range(0, nodes, _AT_ONCE):
        numbers = range(start, min(start + _AT_ONCE, nodes))
        await asyncio.gather(*(api.apply(NODES, node(number)) for number in numbers))
    async with Copier(sandbox, plane, nodes, varied) as copier:
        for start in range(0, pods, _AT_ONCE):
            await copier.write(add=range(start, min(start + _AT_ONCE, pods)))
    await api.create(NAMESPACES, {"metadata": {"name": "loaded"}})


async def add_deployment(api, replicas=10):
    """With its ReplicaSet and its running pods, unless an earlier run has added it."""
    if await api.find(DEPLOYMENTS, DEPLOYMENT):
        return
    pod = template(DEPLOYMENT.name)
    tree = workload(DEPLOYMENT, replicas, pod)
    tree["metadata"]["ownerReferences"] = owned_by(json.loads(await api.create(DEPLOYMENTS, tree)))
    owners = owned_by(json.loads(await api.create(REPLICA_SETS, tree)))
    for number in range(replicas):
        named = DEPLOYMENT._replace(name=f"{DEPLOYMENT.name}-{number}")._asdict()
        metadata = pod["metadata"] | named | {"ownerReferences": owners}
        spec = pod["spec"] | {"nodeName": f"node-{number:05}"}
        await api.create(PODS, {"metadata": metadata, "spec": spec})
