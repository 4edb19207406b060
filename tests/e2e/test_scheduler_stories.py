"""What can happen to a fleet, each with the right outcome, on one hub with two real members.

The stories that need more clusters and no pods are in tests/scheduler/test_stories.py.
"""

import asyncio
import json
import re
import signal
import time
import uuid
from collections import Counter
from dataclasses import dataclass

import pytest

from restow.kube.listing import Scope, list_objects
from restow.kube.resources import (
    BINDINGS,
    CLUSTERS,
    DEPLOYMENTS,
    NAMESPACES,
    NODES,
    PODS,
    POLICIES,
)
from restow.model.binding import Binding
from restow.model.cluster import Cluster
from restow.model.meta import Key
from restow.model.quantity import amount
from restow.model.view import decode
from restow.sandbox.fleet import LocalFleet, start_fleet
from restow.sandbox.processes import LOOPBACK, free_port, until
from restow.sandbox.story import observing
from tests.scheduler.stage import DYNAMIC, Stage, apart, deployment, only

MEMBERS = "m1", "m2"
QUICK = (
    "--cluster-status-update-frequency=200ms",
    "--cluster-failure-threshold=1s",
    "--cluster-success-threshold=0s",
)


@dataclass
class Running:
    fleet: LocalFleet
    estimators: dict
    scheduler: str


class Story(Stage):
    def __init__(self, running, namespace):
        super().__init__(running.fleet.hub, namespace)
        self.fleet, self.estimators = running.fleet, running.estimators
        self._asking = f"--kubeconfig={self.plane.kubeconfig}", f"--scheduler={running.scheduler}"

    async def ask(self, *command):
        printed = await self.fleet.sandbox.restow(*command, *self._asking, "-n", self.namespace)
        print(printed)
        return re.sub(" +", " ", printed)

    async def nodes(self, **cpus):
        """Add nodes with these CPUs, and wait until the hub has seen them."""
        for name, sizes in cpus.items():
            for size in sizes:
                await self.fleet.members[name].add_node(f"n{uuid.uuid4().hex[:8]}", size)
        for name in cpus:
            await until(lambda name=name: self._in_step(name), f"the nodes of {name}")

    async def _in_step(self, name):
        nodes = await list_objects(self.fleet.members[name].api, NODES, dict)
        cpus = sum(amount("cpu", node["status"]["allocatable"]["cpu"]) for node in nodes)
        starting = "not-ready" in json.dumps([node["spec"] for node in nodes])
        cluster = await self.member(name)
        summary = cluster.status.resource_summary
        seen = summary and amount("cpu", summary.allocatable.get("cpu", 0)) == cpus
        return (
            seen
            and cluster.ready
            and not starting
            and not summary.allocated.get("cpu", "0").strip("0")
        )

    async def member(self, name):
        return decode(await self.api.get(CLUSTERS, Key("", name)), Cluster)

    async def propagate(self, placement=DYNAMIC, **spec):
        """One policy for all Deployments of the story."""
        selectors = [{"apiVersion": "apps/v1", "kind": "Deployment"}]
        spec |= {"resourceSelectors": selectors, "placement": placement}
        metadata = {"namespace": self.namespace, "name": "all"}
        await self.api.apply(POLICIES, {"metadata": metadata, "spec": spec})

    async def scale(self, name, replicas):
        await self.api.patch(
            DEPLOYMENTS, Key(self.namespace, name), {"spec": {"replicas": replicas}}
        )

    async def totals(self, count):
        """The shares of all bindings together, once `count` of them have some."""

        async def look():
            found = await list_objects(self.api, BINDINGS, Binding, Scope(self.namespace))
            placed = [Counter(one.shares) for one in found if one.shares]
            return len(placed) == count and sum(placed, Counter())

        return await until(look, f"{count} placed bindings")

    def observing(self):
        return observing(self.fleet, Key(self.namespace, "web"), lambda _: None)

    async def clear(self):
        await self.api.request("DELETE", DEPLOYMENTS.collection(self.namespace))
        for member in self.fleet.members.values():
            await until(lambda member=member: self._emptied(member), "the pods to go")
            await member.api.request("DELETE", NODES.collection())
        await self.nodes(m1=[], m2=[])

    async def _emptied(self, member):
        left = await list_objects(member.api, DEPLOYMENTS, dict)
        query = {"gracePeriodSeconds": "0"}
        await member.api.request("DELETE", PODS.collection(self.namespace), query=query)
        return not left and not await list_objects(member.api, PODS, dict)


def history(frames):
    return list(dict.fromkeys(frame.shares for frame in frames if any(frame.shares)))


async def ready(frames, counts):
    await until(lambda: frames[-1].ready == counts, f"{counts} ready pods", 60)


@pytest.fixture(scope="module")
async def running(sandbox):
    fleet = await start_fleet(sandbox, MEMBERS)
    await fleet.install()
    *estimators, _ = await asyncio.gather(
        *map(fleet.estimator, MEMBERS), fleet.service("propagator", *QUICK)
    )
    port = free_port()
    await fleet.service("scheduler", f"--server-port={port}")
    return Running(fleet, dict(zip(MEMBERS, estimators, strict=True)), f"{LOOPBACK}:{port}")


@pytest.fixture
async def story(running):
    namespace = f"story-{uuid.uuid4().hex[:8]}"
    await running.fleet.hub.api.create(NAMESPACES, {"metadata": {"name": namespace}})
    yield (story := Story(running, namespace))
    await story.clear()


async def test_one_pod_a_node_is_placed_once_and_all_become_ready(story):
    await story.nodes(m1=[32, 32], m2=[2] * 6)
    await story.propagate()
    async with story.observing() as frames:
        await story.deploy("web", 6, **apart("web"))
        await until(lambda: sum(frames[-1].ready) == 6, "6 ready pods", 60)
    assert history(frames) in ([(2, 4)], [(1, 5)])


async def test_a_burst_fills_each_member_exactly_before_any_pod_exists(story):
    await story.nodes(m1=[8], m2=[7])
    await story.propagate()
    apps = [deployment(story.namespace, f"app{number}", 1) for number in range(15)]
    paused = (app | {"spec": app["spec"] | {"paused": True}} for app in apps)  # they make no pods
    await asyncio.gather(*(story.api.create(DEPLOYMENTS, app) for app in paused))
    assert await story.totals(15) == {"m1": 8, "m2": 7}
    await story.deploy("late", 1)
    await story.refused("late", "Unschedulable")


async def test_waiting_replicas_are_placed_as_soon_as_room_appears(story):
    await story.nodes(m1=[2], m2=[2])
    await story.propagate()
    await story.deploy("web", 8)
    waiting = await story.refused("web", "Unschedulable")
    assert waiting.scheduled.message.startswith("4 of 8 replicas do not fit. Room for more: m1 2 (")
    await story.fleet.members["m2"].add_node("new", 8)
    started = time.monotonic()
    assert await story.placed("web") == {"m1": 1, "m2": 7}
    print(f"placed after {time.monotonic() - started:.2f}s")


async def test_scaling_down_drops_the_stuck_replicas(story):
    await story.nodes(m1=[2, 2], m2=[3])
    await story.fleet.members["m1"].add_node("doomed", 2)
    await story.nodes(m1=[])
    await story.propagate()
    async with story.observing() as frames:
        await story.deploy("web", 9)
        await ready(frames, (6, 3))
        await story.fleet.members["m1"].break_node("doomed")
        await story.when(
            "web", lambda b: [m.status.ready_replicas for m in b.status.aggregated_status] == [4, 3]
        )
        stuck = f"{story.namespace} deployment/web m1 2 "

        async def listed():
            return stuck in await story.ask("status")

        # The lost pods stop being ready before their replacements are found unschedulable.
        await until(listed, "the stuck replicas")
        assert stuck in await story.ask("explain", "deploy/web")
        await story.scale("web", 7)
        await until(lambda: sum(frames[-1].shares) == 7, "the scale-down")
    assert history(frames) == [(6, 3), (4, 3)]
    # Or its terminating pods would hold up the clean-up until Kubernetes collects them.
    await story.fleet.members["m1"].break_node("doomed", None)


async def test_a_selector_that_matches_no_cluster_leaves_the_replicas_running(story):
    await story.nodes(m1=[4])
    await story.propagate(DYNAMIC | only("m1"))
    await story.deploy("web", 4)
    assert await story.totals(1) == {"m1": 4}
    await story.propagate(DYNAMIC | only("m-1"))
    refused = await story.refused("web", "NoClusterFit")
    assert refused.shares == {"m1": 4}
    assert "m1, m2 (outside the cluster affinity)" in refused.scheduled.message


async def test_a_move_between_members_never_has_fewer_ready_than_asked(story):
    await story.nodes(m1=[4], m2=[4])
    await story.propagate(DYNAMIC | only("m1"))
    async with story.observing() as frames:
        await story.deploy("web", 4)
        await ready(frames, (4, 0))
        whole = len(frames) - 1
        await story.propagate(DYNAMIC | only("m2"))
        await ready(frames, (0, 4))
    assert min(sum(frame.ready) for frame in frames[whole:]) == 4


async def test_a_dead_cluster_gets_no_more(story):
    await story.nodes(m1=[20], m2=[20])
    await story.propagate()
    await story.deploy("web", 4)
    assert await story.totals(1) == {"m1": 2, "m2": 2}
    server = story.fleet.members["m1"].processes["kube-apiserver"]
    server.signal(signal.SIGSTOP)
    try:
        await until(lambda: _not_ready(story, "m1"), "m1 to be not ready")
        taints = [{"key": "cluster.karmada.io/not-ready", "effect": "NoSchedule"}]
        await story.api.patch(CLUSTERS, Key("", "m1"), {"spec": {"taints": taints}})
        await story.scale("web", 10)
        grown = await story.when("web", lambda b: sum(b.shares.values()) == 10)
    finally:
        server.signal(signal.SIGCONT)
        await story.api.patch(CLUSTERS, Key("", "m1"), {"spec": {"taints": None}})
    assert grown.shares == {"m1": 2, "m2": 8}


async def _not_ready(story, name):
    return not (await story.member(name)).ready


async def test_a_dead_estimator_costs_only_its_own_clusters_precision(story):
    await story.fleet.members["m2"].add_node("reserved", 38)
    taints = [{"key": "reserved", "effect": "NoSchedule"}]
    await story.nodes(m1=[8, 8], m2=[1, 1])
    await story.fleet.members["m2"].api.patch(
        NODES, Key("", "reserved"), {"spec": {"taints": taints}}
    )
    story.estimators["m1"].kill()
    try:
        await story.propagate()
        await story.deploy("web", 10)
        assert await story.totals(1) == {"m1": 9, "m2": 1}
        assert (await story.member("m2")).status.resource_summary.allocatable["cpu"] == "40"
    finally:
        story.estimators["m1"].start()
