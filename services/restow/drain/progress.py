"""The progress of a drain: its events as they happen, and the report that they add up to."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Literal

from msgspec.structs import replace

from restow.drain.options import DryRun
from restow.model.meta import Key
from restow.model.view import View

PodState = Literal[
    "waiting", "blocked", "evicted", "detaching", "reattaching", "gone", "ignored", "refused"
]
NodeState = Literal["waiting", "cordoned", "draining", "drained", "failed"]


class PodReport(View, omit_defaults=False):
    namespace: str
    name: str
    state: PodState
    reason: str = ""
    priority: int = 0
    turn: int | None = None
    """The pod's place in the queue of pods with volumes. Other pods are evicted at once."""
    volumes: tuple[str, ...] = ()
    no_room: str = ""
    """Why no other node has room for the pod, if so."""
    evicted_at: datetime | None = None
    seconds: float | None = None
    """From its eviction until it and its volumes were gone."""

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.name)

    @property
    def left(self) -> bool:
        return self.state not in ("gone", "ignored")


class NodeReport(View, omit_defaults=False):
    name: str
    state: NodeState = "waiting"
    reason: str = ""
    pods: tuple[PodReport, ...] = ()


class DrainReport(View, omit_defaults=False):
    ok: bool
    """Every node is drained or, in a dry run, nothing stands in the way of starting."""
    dry_run: DryRun
    nodes: tuple[NodeReport, ...]


class DrainEvent(View):
    node: str
    pod: Key | None
    """None for an event of the node itself."""
    state: str
    reason: str = ""
    warning: bool = False


class Progress:
    """Collects a drain's events. It can be read at any time, even after a cancellation."""

    def __init__(self, on_step: Callable[[DrainEvent], object] | None = None) -> None:
        self.listeners = [on_step] if on_step else []
        self._nodes: dict[str, NodeReport] = {}
        self._pods: dict[str, dict[Key, PodReport]] = {}

    def report(self, dry_run: DryRun = "none") -> DrainReport:
        nodes = tuple(map(self.of_node, self._nodes))
        good = "drained" if dry_run == "none" else "waiting"
        return DrainReport(
            bool(nodes) and all(node.state == good for node in nodes), dry_run, nodes
        )

    def of_node(self, node: str) -> NodeReport:
        return replace(self._nodes[node], pods=tuple(self._pods[node].values()))

    def expect(self, node: str, pods: list[PodReport]) -> None:
        """Start the node's list of pods afresh."""
        before = self._pods.get(node, {})
        self._nodes.setdefault(node, NodeReport(node))
        self._pods[node] = {
            pod.key: replace(pod, no_room=before.get(pod.key, pod).no_room) for pod in pods
        }

    def put(self, node: str, pod: PodReport) -> None:
        self._pods[node][pod.key] = pod

    def node(self, node: str, state: NodeState, reason: str = "") -> None:
        self._nodes[node] = NodeReport(node, state, reason)
        self.tell(node, None, state, reason, warning=state == "failed")

    def pod(
        self, node: str, key: Key, state: PodState, reason: str = "", *, warning: bool = False
    ) -> None:
        old = self._pods[node][key]
        if (old.state, old.reason) == (state, reason):
            return
        new = replace(old, state=state, reason=reason)
        if state == "evicted" and not old.evicted_at:
            new = replace(new, evicted_at=datetime.now(UTC))
        if state == "gone" and old.evicted_at:
            new = replace(new, seconds=round(time.time() - old.evicted_at.timestamp(), 3))
        self.put(node, new)
        self.tell(node, key, state, reason, warning)

    def tell(self, node: str, pod: Key | None, state: str, reason: str, warning: bool) -> None:
        for listener in self.listeners:
            listener(DrainEvent(node, pod, state, reason, warning))
