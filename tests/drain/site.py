"""A namespace with nodes of its own, to set a drain up in and to watch it from outside."""

import asyncio
import time

from restow.drain.options import Options
from restow.drain.pool import drain
from restow.drain.progress import Progress
from restow.drain.views import BUDGETS, DisruptionBudget, Node
from restow.kube.errors import StatusCause
from restow.kube.listing import Scope, list_objects
from restow.kube.resources import (
    CLAIMS,
    DEPLOYMENTS,
    EVENTS,
    NAMESPACES,
    NODES,
    PODS,
    VOLUMES,
    Resource,
)
from restow.model.meta import Key
from restow.model.view import decode
from restow.sandbox.kubelet import READY, START_AFTER, STOP_AFTER, node_manifest
from restow.sandbox.processes import until
from tests.drain.storage import DRIVER, NEEDS_DISKS

PRIORITIES = Resource("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", namespaced=False)
CSI_NODES = Resource("storage.k8s.io/v1", "CSINode", "csinodes", namespaced=False)
SIZE = {"storage": "1Gi"}


def app_of(pod_name):
    return pod_name.partition("-")[0]


def outcomes(report):
    """The state and reason of the first node's pods, by app."""
    return {app_of(pod.name): (pod.state, pod.reason) for pod in report.nodes[0].pods}


class Site:
    def __init__(self, sandbox, plane, storage, name):
        self.sandbox, self.steps = sandbox, []
        self.plane, self.api, self.storage, self.name = plane, plane.api, storage, name
        self.old, self.new = f"{name}-old", f"{name}-new"
        self.evictions = []
        """(app, time), as the API server's watch shows them."""
        self.readiness = []
        """(app, time) of each pod that turned ready."""
        self._expected = 0
        storage.pods.subscribe(self._note)

    async def open(self):
        await self.api.create(NAMESPACES, {"metadata": {"name": self.name}})
        await self.add_node(self.old)
        return self

    async def add_node(self, name, cpu=64, labels=None):
        node = node_manifest(name, {"cpu": cpu}, {"site": self.name} | (labels or {}))
        node["metadata"]["annotations"] = {
            "volumes.kubernetes.io/controller-managed-attach-detach": "true",
            START_AFTER: "0s",
            STOP_AFTER: "50ms",
        }
        migrated = {"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"}
        drivers = [{"name": driver, "nodeID": name} for driver in (DRIVER, "ebs.csi.aws.com")]
        metadata = {"name": name, "annotations": migrated}
        await self.api.create(CSI_NODES, {"metadata": metadata, "spec": {"drivers": drivers}})
        await self.api.create(NODES, node)

    def volume(self, name):
        return name if name.startswith("vol-") else f"{self.name}-{name}"

    async def disk(self, name, source=None, ephemeral=False):
        """A volume with its claim, and how a pod names it."""
        volume = self.volume(name)
        common = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
        source = source or {"csi": {"driver": DRIVER, "volumeHandle": f"h-{volume}"}}
        spec = common | source | {"capacity": SIZE}
        await self.api.create(VOLUMES, {"metadata": {"name": volume}, "spec": spec})
        await self._until_phase(VOLUMES, Key("", volume), "Available")
        claim = common | {"resources": {"requests": SIZE}, "volumeName": volume}
        if ephemeral:
            return {"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}
        await self.api.create(CLAIMS, {"metadata": self.meta(name), "spec": claim})
        await self._until_phase(CLAIMS, Key(self.name, name), "Bound")
        return {"name": name, "persistentVolumeClaim": {"claimName": name}}

    async def _until_phase(self, resource, key, phase):
        """After a conflict the binder waits for its next resync, 15 s on, or for a change."""

        async def reached():
            if decode(await self.api.get(resource, key), dict)["status"]["phase"] == phase:
                return True
            nudge = {"metadata": {"annotations": {"nudged": str(int(4 * time.time()))}}}
            await self.api.patch(resource, key, nudge)
            return False

        await until(reached, f"{key} to be {phase}")

    def meta(self, name):
        return {"name": name, "namespace": self.name}

    def template(self, app, volumes=(), labels=None, annotations=None, cpu="0", **spec):
        waits = {NEEDS_DISKS: "", READY: "false"} if volumes else {}
        container = {"name": "main", "image": "none", "resources": {"requests": {"cpu": cpu}}}
        usual = {"containers": [container], "volumes": volumes, "nodeSelector": {"site": self.name}}
        return {
            "metadata": {
                "labels": {"app": app} | (labels or {}),
                "annotations": waits | (annotations or {}),
            },
            "spec": usual | spec,
        }

    async def app(self, app, *volumes, replicas=1, priority=0, kind=DEPLOYMENTS, **details):
        if priority:
            name = details["priorityClassName"] = f"p{priority}"
            await self.api.apply(PRIORITIES, {"metadata": {"name": name}, "value": priority})
        spec = {
            "selector": {"matchLabels": {"app": app}},
            "template": self.template(app, volumes, **details),
        } | ({} if kind.kind == "DaemonSet" else {"replicas": replicas})
        await self.api.create(kind, {"metadata": self.meta(app), "spec": spec})
        self._expected += replicas

    async def app_with_disk(self, app, **details):
        await self.app(app, await self.disk(app), **details)

    async def bare_pod(self, app, *volumes, **details):
        pod = self.template(app, volumes, nodeName=self.old, **details)
        await self.api.create(PODS, pod | {"metadata": pod["metadata"] | self.meta(app)})
        self._expected += 1

    async def budget(self, name, labels, **spec):
        spec["selector"] = {"matchLabels": labels}
        await self.api.apply(BUDGETS, {"metadata": self.meta(name), "spec": spec})

    async def until_ready(self):
        await until(lambda: sum(pod.ready for pod in self.pods()) == self._expected, "ready pods")

    async def settle(self, spare_cpu=64):
        """Wait until all pods run on the nodes so far, then add one for them to move to."""
        await self.until_ready()
        await until(self._budgets_are_counted, "the disruption controller")
        await self.add_node(self.new, spare_cpu)
        await until(lambda: self.is_open(self.new), "the new node")

    def drain(self, nodes=None, **options):
        """A task, whose steps go into `steps`."""
        nodes, progress = [self.old] if nodes is None else nodes, Progress(self.steps.append)
        return asyncio.create_task(drain(self.api, nodes, Options(**options), progress))

    async def drain_to_timeout(self, state, count, **options):
        """Time out with `count` pods in `state`. A loaded machine needs longer to get there."""
        for seconds in (1, 2, 4, 8, 16, 32):
            self.steps.clear()
            report = await self.drain(timeout=seconds, **options)
            if sum(pod.state == state for pod in report.nodes[0].pods) == count:
                break
        assert report.nodes[0].reason.startswith(f"--timeout of {seconds}s reached; pods left: ")
        return report

    async def until_step(self, app, state):
        def taken():
            return any(s.pod and (app_of(s.pod.name), s.state) == (app, state) for s in self.steps)

        await until(taken, f"{app} to be {state}")

    async def event_reasons(self):
        about = Scope(fields=f"involvedObject.name={self.old},source=restow-drain")
        return {event.reason for event in await list_objects(self.api, EVENTS, StatusCause, about)}

    async def is_cordoned(self, node):
        return decode(await self.api.get(NODES, Key("", node)), Node).spec.unschedulable

    def node(self, name):
        return self.storage.nodes.get(Key("", name))

    def pods(self, node=None):
        mine = (pod for pod in self.storage.pods if pod.metadata.namespace == self.name)
        return [pod for pod in mine if node in (None, pod.spec.node_name)]

    def apps_on(self, node):
        return sorted(pod.metadata.labels["app"] for pod in self.pods(node))

    @property
    def evicted(self):
        return [app for app, _ in self.evictions]

    def evicted_at(self, app):
        return next(at for each, at in self.evictions if each == app)

    def ended_at(self, operation, name):
        return self.storage.done[operation, self.volume(name)]

    def stick(self, operation, *names):
        self.storage.stuck.update((operation, self.volume(name)) for name in names)

    def release(self, operation, *names):
        self.storage.release(*((operation, self.volume(name)) for name in names))

    async def until_detaching(self, name):
        await until(lambda: self.storage.is_detaching(self.volume(name)), f"the detach of {name}")

    async def is_open(self, node):
        return b"not-ready" not in await self.api.get(NODES, Key("", node))

    async def _budgets_are_counted(self):
        budgets = await list_objects(self.api, BUDGETS, DisruptionBudget, Scope(self.name))
        return all(
            budget.status.observed_generation
            and budget.status.current_healthy == sum(map(budget.covers, self.pods()))
            for budget in budgets
        )

    def _note(self, old, new):
        pod = new or old
        if pod.metadata.namespace != self.name:
            return
        if old and not old.terminating and (new is None or new.terminating):
            self.evictions.append((pod.metadata.labels["app"], time.time()))
        if new and new.ready and not (old and old.ready):
            self.readiness.append((pod.metadata.labels["app"], time.time()))
