"""The main story: a member loses a node, and its stuck replicas move to one with room.

`observing` follows one Deployment: its shares on the hub, and its pods and nodes in members.
"""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from restow.kube.cache import Cache, watching
from restow.kube.listing import Scope, field_equals
from restow.kube.resources import BINDINGS, DEPLOYMENTS, NODES, PODS, POLICIES
from restow.model.binding import Binding
from restow.model.errors import RestowError
from restow.model.meta import Key, find_condition, is_true
from restow.model.pod import PodState
from restow.model.view import Tree
from restow.sandbox.fleet import LocalFleet
from restow.sandbox.kubelet import Node
from restow.sandbox.processes import until

MEMBERS = ("m1", "m2")
THRESHOLD = 2
WORKLOAD = Key("default", "web")
SHARES = [(6, 3), (4, 3), (4, 5)]

_CONTAINER = {"name": "web", "image": "web", "resources": {"requests": {"cpu": "1"}}}
DEPLOYMENT: Tree = {
    "metadata": WORKLOAD._asdict(),
    "spec": {
        "replicas": 9,
        "selector": {"matchLabels": {"app": WORKLOAD.name}},
        "template": {
            "metadata": {"labels": {"app": WORKLOAD.name}},
            "spec": {"containers": [_CONTAINER]},
        },
    },
}
POLICY: Tree = {
    "metadata": WORKLOAD._asdict(),
    "spec": {
        "resourceSelectors": [
            {"apiVersion": "apps/v1", "kind": "Deployment", "name": WORKLOAD.name}
        ],
        "placement": {
            "replicaScheduling": {
                "replicaSchedulingType": "Divided",
                "replicaDivisionPreference": "Weighted",
                "weightPreference": {"dynamicWeight": "AvailableReplicas"},
            }
        },
    },
}


class MemberCounts(NamedTuple):
    nodes: int
    nodes_ready: int
    share: int
    ready: int
    unschedulable: int


class Frame(NamedTuple):
    at: float
    members: dict[str, MemberCounts]

    @property
    def shares(self) -> tuple[int, ...]:
        return tuple(member.share for member in self.members.values())

    @property
    def ready(self) -> tuple[int, ...]:
        return tuple(member.ready for member in self.members.values())


@asynccontextmanager
async def observing(
    fleet: LocalFleet, deployment: Key, on_frame: Callable[[Frame], None]
) -> AsyncIterator[list[Frame]]:
    """Every state that the watches show, in order. The pods are those labelled app=NAME."""
    named = field_equals("metadata.name", f"{deployment.name}-deployment")
    bindings = Cache(fleet.hub.api, BINDINGS, Binding, Scope(deployment.namespace, fields=named))
    its_pods = Scope(deployment.namespace, labels=f"app={deployment.name}")
    nodes = {name: Cache(m.api, NODES, Node) for name, m in fleet.members.items()}
    pods = {name: Cache(m.api, PODS, PodState, its_pods) for name, m in fleet.members.items()}
    frames: list[Frame] = []

    def member(name: str) -> MemberCounts:
        live = [pod.status.conditions for pod in pods[name] if not pod.metadata.deletion_timestamp]
        scheduled = (find_condition(conditions, "PodScheduled") for conditions in live)
        return MemberCounts(
            nodes=len(nodes[name]),
            nodes_ready=sum(is_true(node.status.conditions, "Ready") for node in nodes[name]),
            share=sum(binding.shares.get(name, 0) for binding in bindings),
            ready=sum(is_true(conditions, "Ready") for conditions in live),
            unschedulable=sum(found.reason == "Unschedulable" for found in scheduled if found),
        )

    def look(*_: object) -> None:
        members = {name: member(name) for name in fleet.members}
        if not frames or members != frames[-1].members:
            frames.append(Frame(time.monotonic(), members))
            on_frame(frames[-1])

    caches: list[Cache[Any]] = [bindings, *nodes.values(), *pods.values()]
    async with watching(*caches):
        for cache in caches:
            cache.subscribe(look)
        look()
        yield frames


@dataclass(frozen=True, slots=True)
class Outcome:
    shares: list[tuple[int, ...]]
    """Each value that the binding had, in order."""
    fewest_ready: int
    """The lowest number of ready pods since all of them were first ready."""
    moved_after: float
    """Seconds from the threshold to the last write."""


async def add_nodes(fleet: LocalFleet) -> None:
    for number in (1, 2, 3):
        await fleet.members["m1"].add_node(f"m1-node{number}", cpu=2)
    await fleet.members["m2"].add_node("m2-node1", cpu=3)


async def play(
    fleet: LocalFleet,
    narrate: Callable[[str], None] = lambda _: None,
    on_frame: Callable[[Frame], None] = lambda _: None,
) -> Outcome:
    """Play the story on a fleet that has its nodes and services. Raise unless it ends well."""
    async with observing(fleet, WORKLOAD, on_frame) as frames:

        async def settles_at(shares: tuple[int, ...]) -> None:
            def settled() -> bool:
                fleet.sandbox.check()
                return frames[-1].shares == frames[-1].ready == shares

            await until(settled, f"{spell(shares)} ready pods", 60)

        narrate("A Deployment asks for 9 replicas of 1 CPU. m1 has 6 CPUs and m2 has 3.")
        await fleet.hub.api.create(POLICIES, POLICY)
        await fleet.hub.api.create(DEPLOYMENTS, DEPLOYMENT)
        await settles_at(SHARES[0])
        whole = len(frames)
        narrate("m2 gains a node of 3 CPUs. Then a node of m1 breaks, with 2 pods on it.")
        await fleet.members["m2"].add_node("m2-node2", cpu=3)
        await fleet.members["m1"].break_node("m1-node3")
        await settles_at(SHARES[-1])

    history = [shares for shares, _ in groupby(frame.shares for frame in frames) if any(shares)]
    if history != SHARES:
        went, should = (", ".join(map(spell, each)) for each in (history, SHARES))
        raise RestowError(f"the binding went {went}, not {should}")
    after = frames[whole:]
    stuck_at = next(frame.at for frame in after if frame.members["m1"].unschedulable)
    moved_at = next(frame.at for frame in after if frame.shares == SHARES[-1])
    return Outcome(history, min(sum(f.ready) for f in after), moved_at - stuck_at - THRESHOLD)


def spell(shares: tuple[int, ...]) -> str:
    return "+".join(map(str, shares))
