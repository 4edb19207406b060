"""Workloads keep scaling through every fault. By hand: SOAK_MINUTES=20 SOAK_SEED=N."""

import asyncio
import copy
import os
import re
import time
from contextlib import AsyncExitStack, suppress
from functools import partial
from random import Random

import pytest

from restow.kube.errors import KubeError
from restow.kube.listing import Scope, list_objects
from restow.kube.resources import BINDINGS, DEPLOYMENTS, PODS, POLICIES, REPLICA_SETS
from restow.model.meta import Key, Object
from restow.runtime.tasks import running
from restow.sandbox import story
from restow.sandbox.fleet import start_fleet
from restow.sandbox.observer import observing
from restow.sandbox.processes import free_port, until
from tests.e2e.soak.faults import ELECTION, Faults, probe
from tests.e2e.soak.proxy import Proxy

SECONDS = float(os.environ.get("SOAK_MINUTES", 0)) * 60
SEED = int(os.environ.get("SOAK_SEED", 1))
NAMES = ["a", "b", "c", "d"]


class Workload:
    """What was asked of one Deployment, beside what the watches show."""

    def __init__(self, name):
        self.key, self.asked, self.frame, self.losses = Key("default", name), 0, None, []
        self._floor, self._asked_at = 0, 0

    async def scale(self, hub, replicas):
        if self.settled and time.monotonic() - self._asked_at > 3:
            self._floor = self.asked
        self._floor, self._asked_at = min(self._floor, replicas), time.monotonic()
        self.asked = replicas
        await hub.apply(DEPLOYMENTS, deployment(self.key.name, replicas))

    @property
    def settled(self):
        return self.frame.shares == self.frame.ready and sum(self.frame.ready) == self.asked

    def see(self, frame):
        """Ready replicas may go only down to the least that was asked since it last stood still."""
        if self.frame and sum(frame.ready) < min(sum(self.frame.ready), self._floor):
            self.losses.append((self.key.name, self._floor, self.frame, frame))
        self.frame = frame


def deployment(name, replicas):
    tree = copy.deepcopy(story.DEPLOYMENT)
    tree["metadata"]["name"], tree["spec"]["replicas"] = name, replicas
    tree["spec"]["selector"]["matchLabels"] = {"app": name}
    tree["spec"]["template"]["metadata"]["labels"] = {"app": name}
    return tree


async def keep_scaling(hub, workloads, random):
    while True:
        with suppress(KubeError):
            await random.choice(workloads).scale(hub, random.randint(1, 12))
            passing = f"passing-{random.randrange(3)}"
            if not await hub.delete(DEPLOYMENTS, Key("default", passing)):
                await hub.apply(DEPLOYMENTS, deployment(passing, 1))
        await asyncio.sleep(random.uniform(0.2, 2))


async def keep_running(services):
    """As the kubelet restarts a container."""
    while True:
        for service in services:
            if service.status is not None:
                service.start()
        await asyncio.sleep(0.5)


async def start_services(fleet, proxies):
    hub = f"--kubeconfig={proxies['hub'].kubeconfig}", *ELECTION
    commands = [
        ("propagator", *hub),
        ("descheduler", *hub),
        ("scheduler", *hub),
        ("scheduler", *hub),
    ]
    for name in fleet.members:
        await fleet.announce_estimator(name, port := free_port())
        member = f"--kubeconfig={proxies[name].kubeconfig}", f"--cluster-name={name}"
        commands.append(("estimator", *member, f"--server-port={port}"))
    return await asyncio.gather(*(fleet.sandbox.service(*command) for command in commands))


async def describe(fleet, workload):
    """Enough to tell whose fault it is that a workload has not settled."""
    print(f"{workload.key} asks for {workload.asked}: {workload.frame}")
    name = workload.key.name
    print(await fleet.hub.api.find(BINDINGS, Key("default", f"{name}-deployment")))
    for member in fleet.members.values():
        print(member.name, await member.api.find(DEPLOYMENTS, workload.key))
        for resource in (REPLICA_SETS, PODS):
            scope = Scope("default", labels=f"app={name}")
            for each in await list_objects(member.api, resource, Object, scope):
                print(member.name, resource.kind, each.metadata)


async def megabytes(services):
    """By process, once each is ready."""

    async def measure(service):
        ready, pid = await probe(service, "/readyz"), service.pid
        found = re.search(
            r"^process_resident_memory_bytes (.+)", await probe(service, "/metrics"), re.M
        )
        return ready and found and ((service.log.stem, pid), int(float(found[1])) >> 20)

    return dict([await until(partial(measure, each), each.log.stem) for each in services])


@pytest.mark.timeout(SECONDS + 600)
async def test_faults_lose_no_replica_orphan_nothing_and_leak_nothing(sandbox):
    random = Random(SEED)
    fleet = await start_fleet(sandbox, story.MEMBERS)
    hub, workloads = fleet.hub.api, [Workload(name) for name in NAMES]
    for name, member in fleet.members.items():
        await member.add_node(f"{name}-node", cpu=60)
    await fleet.install()
    every = {"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}]}
    await hub.create(POLICIES, story.POLICY | {"spec": story.POLICY["spec"] | every})

    async def names(api, resource):
        found = await list_objects(api, resource, Object, Scope("default", labels="!malformed"))
        return {each.metadata.name.removesuffix("-deployment") for each in found}

    async def nothing_is_orphaned():
        copies = [await names(member.api, DEPLOYMENTS) for member in fleet.members.values()]
        return set().union(*copies) == await names(hub, BINDINGS) == await names(hub, DEPLOYMENTS)

    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        planes = sandbox.planes.items()
        proxies = {
            name: await enter(Proxy(plane, Random(SEED)).serving()) for name, plane in planes
        }
        services = await start_services(fleet, proxies)
        await enter(running(keep_running(services)))
        for workload in workloads:
            await enter(observing(fleet, workload.key, workload.see))
            await workload.scale(hub, 6)
        await until(lambda: all(each.settled for each in workloads), "the first placement")

        faults, started = Faults(fleet, services, [*proxies.values()], random), time.monotonic()
        async with running(keep_scaling(hub, workloads, Random(SEED))):
            for kills, end in ((True, 0.6), (False, 0.7), (False, 1)):
                before = await megabytes(services)
                while True:
                    for fault in faults.round(kills=kills):
                        await fault()
                        await asyncio.sleep(random.uniform(0, 3 if SECONDS else 0.3))
                    if time.monotonic() - started >= SECONDS * end:
                        break
        for workload in workloads:  # its last write may have met a restart
            await workload.scale(hub, workload.asked)
        try:
            await until(lambda: all(each.settled for each in workloads), "every replica", 120)
        finally:
            for workload in (each for each in workloads if not each.settled):
                await describe(fleet, workload)
        await until(nothing_is_orphaned, "orphans to go")
        after = await megabytes(services)

    growth = {each: (before[each], after[each]) for each in before.keys() & after.keys()}
    print(f"megabytes before and after the last part: {growth}")
    assert [loss for workload in workloads for loss in workload.losses] == []
    assert len(growth) == len(services) if SECONDS else growth
    assert all(late <= early + 10 for early, late in growth.values())
    assert [each.log.stem for each in services if "Traceback" in each.output()] == []
