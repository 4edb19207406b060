"""A stand-in for the kubelet of every node: it reports what pods do, and runs nothing.

Annotations steer it: BROKEN on a node, and READY and the times on a pod or its node.
"""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto

from restow.kube.api import Api
from restow.kube.cache import Cache, watching
from restow.kube.errors import NotFoundError
from restow.kube.listing import Scope
from restow.kube.resources import NODES, PODS
from restow.model.duration import parse_duration
from restow.model.meta import Condition, Key, Object, find_condition, is_true, timestamp
from restow.model.quantity import Quantity
from restow.model.view import Tree, View
from restow.runtime.queue import WorkQueue
from restow.runtime.tasks import running

BROKEN = "sandbox.restow.dev/broken"
START_AFTER = "sandbox.restow.dev/start-after"
FINISH_AFTER = "sandbox.restow.dev/finish-after"
CRASH_AFTER = "sandbox.restow.dev/crash-after"
RESTART_AFTER = "sandbox.restow.dev/restart-after"
STOP_AFTER = "sandbox.restow.dev/stop-after"
READY = "sandbox.restow.dev/ready"

_TIMES = {
    "start": START_AFTER,
    "finish": FINISH_AFTER,
    "crash": CRASH_AFTER,
    "restart": RESTART_AFTER,
}
_USUAL = {START_AFTER: "500ms", STOP_AFTER: "300ms", READY: "true"}
_LONGEST_BACKOFF = 300


class RunState(Enum):
    STARTING = auto()
    RUNNING = auto()
    BACKING_OFF = auto()
    SUCCEEDED = auto()
    FAILED = auto()


@dataclass(frozen=True, slots=True)
class Containers:
    state: RunState
    since: float
    restarts: int = 0


@dataclass(frozen=True, slots=True)
class Times:
    """In seconds. `finish` and `crash` count from each start of the containers."""

    start: float = 0
    finish: float = math.inf
    crash: float = math.inf
    restart: float = 10


def advance(
    containers: Containers, times: Times, restart_policy: str, now: float
) -> tuple[Containers, float]:
    """The containers at `now`, and the seconds until their next change, which may be infinite."""
    while True:
        if containers.state is RunState.STARTING:
            lasts, then = times.start, RunState.RUNNING
        elif containers.state is RunState.BACKING_OFF:
            backoff = times.restart * 2 ** min(containers.restarts, 16)
            # A crash loop must take some time, even if the annotations give it none.
            lasts, then = min(max(backoff, 0.1), _LONGEST_BACKOFF), RunState.RUNNING
        elif containers.state is RunState.RUNNING:
            lasts = times.crash
            then = RunState.FAILED if restart_policy == "Never" else RunState.BACKING_OFF
            if restart_policy != "Always" and times.finish < lasts:
                lasts, then = times.finish, RunState.SUCCEEDED
        else:
            return containers, math.inf
        if (left := containers.since + lasts - now) > 0:
            return containers, left
        restarts = containers.restarts + (containers.state is RunState.BACKING_OFF)
        containers = replace(containers, state=then, since=now, restarts=restarts)


_PHASES = {RunState.SUCCEEDED: "Succeeded", RunState.FAILED: "Failed"}
_CONTAINER_STATES: dict[RunState, Tree] = {
    RunState.RUNNING: {"running": {}},
    RunState.BACKING_OFF: {"waiting": {"reason": "CrashLoopBackOff"}},
    RunState.SUCCEEDED: {"terminated": {"exitCode": 0, "reason": "Completed"}},
    RunState.FAILED: {"terminated": {"exitCode": 1, "reason": "Error"}},
}


class _Status(View):
    phase: str = ""
    start_time: str = ""
    conditions: tuple[Condition, ...] = ()


class Node(Object):
    status: _Status = _Status()

    @property
    def health(self) -> str:
        """The status that its Ready condition should have."""
        broken = self.metadata.annotations.get(BROKEN, "false")
        return {"false": "True", "unreachable": "Unknown"}.get(broken, "False")


class _Container(View):
    name: str
    image: str = ""


class _PodSpec(View):
    node_name: str = ""
    restart_policy: str = "Always"
    containers: tuple[_Container, ...] = ()


class _Pod(Object):
    spec: _PodSpec = _PodSpec()
    status: _Status = _Status()


def node_manifest(name: str, resources: dict[str, Quantity], labels: dict[str, str] | None) -> Tree:
    room = {"memory": "256Gi", "ephemeral-storage": "1Ti", "pods": 110} | resources
    usual = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
    return {
        "metadata": {"name": name, "labels": usual | (labels or {})},
        "status": {"capacity": room, "allocatable": room, "conditions": [_ready("True")]},
    }


class Kubelet:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._nodes = Cache(api, NODES, Node)
        self._pods = Cache(api, PODS, _Pod, Scope(fields="spec.nodeName!="))
        self._pods_on = self._pods.index(lambda pod: [pod.spec.node_name])
        self._node_queue = WorkQueue[Key]("kubelet-nodes")
        self._pod_queue = WorkQueue[Key]("kubelet-pods")
        self._containers: dict[str, Containers] = {}
        self._deleted_at: dict[str, float] = {}
        self._nodes.subscribe(self._node_changed)
        self._pods.subscribe(self._pod_changed)

    async def run(self) -> None:
        async with watching(self._nodes, self._pods), running(self._node_queue.run(self._node, 4)):
            await self._pod_queue.run(self._pod, 16)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if node := new or old:
            self._node_queue.add(node.metadata.key)
            for key in self._pods_on.get(node.metadata.name, ()):
                self._pod_queue.add(key)

    def _pod_changed(self, old: _Pod | None, new: _Pod | None) -> None:
        if new:
            self._pod_queue.add(new.metadata.key)
        elif old:
            self._containers.pop(old.metadata.uid, None)
            self._deleted_at.pop(old.metadata.uid, None)

    async def _node(self, key: Key) -> None:
        if node := self._nodes.get(key):
            reported = find_condition(node.status.conditions, "Ready")
            if reported is None or reported.status != node.health:
                patch = {"status": {"conditions": [_ready(node.health)]}}
                await self._api.patch(
                    NODES, key, patch, subresource="status", type="strategic-merge"
                )

    async def _pod(self, key: Key) -> None:
        pod = self._pods.get(key)
        if pod is None:
            return
        node = self._nodes.get(Key("", pod.spec.node_name))
        was_ready = is_true(pod.status.conditions, "Ready")
        state = RunState.STARTING if pod.status.phase == "Pending" else RunState.RUNNING
        before = self._containers.get(pod.metadata.uid) or Containers(state, time.monotonic())
        if node is None or node.health != "True":
            # As on a real dead node, a deleted pod stays Terminating.
            if was_ready:
                await self._report(pod, before, ready=False)
            return
        settings = _USUAL | node.metadata.annotations | pod.metadata.annotations
        if pod.metadata.deletion_timestamp:
            await self._stop(pod, before, parse_duration(settings[STOP_AFTER]))
        elif pod.status.phase in ("Pending", "Running"):
            self._containers[pod.metadata.uid] = before
            given = {step: settings[name] for step, name in _TIMES.items() if name in settings}
            times = Times(**{step: parse_duration(text) for step, text in given.items()})
            after, left = advance(before, times, pod.spec.restart_policy, time.monotonic())
            ready = after.state is RunState.RUNNING and settings[READY] != "false"
            if after != before or ready != was_ready:
                await self._report(pod, after, ready)
            if left < math.inf:
                self._pod_queue.add_after(key, left)

    async def _stop(self, pod: _Pod, containers: Containers, seconds: float) -> None:
        since = self._deleted_at.setdefault(pod.metadata.uid, time.monotonic())
        if (left := since + seconds - time.monotonic()) > 0:
            self._pod_queue.add_after(pod.metadata.key, left)
            return
        if pod.metadata.finalizers and pod.status.phase not in _PHASES.values():
            # The Job controller may keep its finalizer until the pod is in a final phase.
            await self._report(pod, replace(containers, state=RunState.FAILED), ready=False)
        await self._api.delete(PODS, pod.metadata.key, uid=pod.metadata.uid, grace=0)

    async def _report(self, pod: _Pod, containers: Containers, ready: bool) -> None:
        now = timestamp(time.time())
        holds = {"Initialized": True, "ContainersReady": ready, "Ready": ready}
        conditions = [
            {"type": type, "status": str(status), "lastTransitionTime": now}
            for type, status in holds.items()
        ]
        container = {
            "ready": ready,
            "restartCount": containers.restarts,
            "state": _CONTAINER_STATES.get(containers.state, {}),
        }
        status = {
            "phase": _PHASES.get(containers.state, "Running"),
            "startTime": pod.status.start_time or now,
            "conditions": conditions,
            "containerStatuses": [
                {"name": each.name, "image": each.image} | container for each in pod.spec.containers
            ],
        }
        with suppress(NotFoundError):
            written = await self._api.patch(
                PODS,
                pod.metadata.key,
                {"status": status},
                version=pod.metadata.resource_version,
                subresource="status",
                type="strategic-merge",
            )
            if pod.metadata.key in self._pods:
                self._containers[pod.metadata.uid] = containers
            self._pods.observe(written)


def _ready(status: str) -> Tree:
    now = timestamp(time.time())
    reason = "KubeletReady" if status == "True" else "BrokenOnPurpose"
    return {
        "type": "Ready",
        "status": status,
        "reason": reason,
        "lastHeartbeatTime": now,
        "lastTransitionTime": now,
    }
