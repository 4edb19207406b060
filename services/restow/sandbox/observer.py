"""`observing` follows one Deployment: its shares on the hub, and its pods and nodes in members."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple

from restow.kube.cache import Cache, watching
from restow.kube.listing import Scope, field_equals
from restow.kube.resources import BINDINGS, NODES, PODS
from restow.model.binding import Binding
from restow.model.meta import Condition, Key, Object, find_condition, is_true
from restow.model.view import View
from restow.sandbox.fleet import LocalFleet


class _Status(View):
    conditions: tuple[Condition, ...] = ()


class _Conditioned(Object):
    status: _Status = _Status()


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
    nodes = {name: Cache(m.api, NODES, _Conditioned) for name, m in fleet.members.items()}
    pods = {name: Cache(m.api, PODS, _Conditioned, its_pods) for name, m in fleet.members.items()}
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

    async with watching(bindings, *nodes.values(), *pods.values()):
        bindings.subscribe(look)
        for cache in (*nodes.values(), *pods.values()):
            cache.subscribe(look)
        look()
        yield frames
