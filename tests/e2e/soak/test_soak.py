"""Workloads keep scaling, and Jobs and gangs keep coming, through every fault.

By hand: SOAK_MINUTES=20 SOAK_SEED=N.
"""

import asyncio
import os
import re
import time
from contextlib import AsyncExitStack
from functools import partial
from random import Random

import pytest

from restow.kube.listing import Scope, list_objects
from restow.kube.resources import BINDINGS, CRDS, DEPLOYMENTS, PODS, REPLICA_SETS
from restow.model.errors import RestowError
from restow.model.meta import Object
from restow.runtime.tasks import running
from restow.sandbox import story
from restow.sandbox.fleet import start_fleet
from restow.sandbox.processes import free_port, until
from restow.sandbox.story import observing
from tests.e2e.soak.faults import ELECTION, Faults, probe
from tests.e2e.soak.gangs import Operator, gang_crd
from tests.e2e.soak.proxy import Proxy
from tests.e2e.soak.users import Users, binding_key
from tests.e2e.soak.workloads import clock
from tests.e2e.witness import witnessing

SECONDS = float(os.environ.get("SOAK_MINUTES", 0)) * 60
SEED = int(os.environ.get("SOAK_SEED", 1))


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


async def describe(fleet, users):
    """Enough to tell whose fault it is that something has not settled."""
    print(*users.breaches(), f"orphans: {await users.orphans()}", sep="\n")
    unsettled = [(DEPLOYMENTS, each.key) for each in users.workloads if not each.settled]
    for resource, key in unsettled + [(each.resource, each.key) for each in users.unfinished()]:
        print(await fleet.hub.api.find(BINDINGS, binding_key(resource, key)))
        for plane in fleet.sandbox.planes.values():
            print(plane.name, await plane.api.find(resource, key))
            for owned in (REPLICA_SETS, PODS):
                scope = Scope("default", labels=f"app={key.name}")
                for each in await list_objects(plane.api, owned, Object, scope):
                    print(plane.name, owned.kind, each.metadata)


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
async def test_faults_lose_nothing_run_work_once_orphan_nothing_and_leak_nothing(sandbox):
    random = Random(SEED)
    fleet = await start_fleet(sandbox, story.MEMBERS)
    for name, member in fleet.members.items():
        await member.add_node(f"{name}-node", cpu=60)
    for plane in sandbox.planes.values():
        await plane.api.create(CRDS, gang_crd())
    await fleet.install()

    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        planes = sandbox.planes.items()
        proxies = {
            name: await enter(Proxy(plane, Random(SEED)).serving()) for name, plane in planes
        }
        services = await start_services(fleet, proxies)
        operators = (Operator(member.api).run() for member in fleet.members.values())
        await enter(running(keep_running(services), *operators))
        users = Users(fleet, await enter(witnessing(fleet)), Random(SEED))
        await enter(users.watching_work())
        for workload in users.workloads:
            await enter(observing(fleet, workload.key, workload.see))
        await users.begin()

        faults = Faults(fleet, services, [*proxies.values()], users, random)
        started = time.monotonic()
        try:
            async with users.busy():
                for kills, end in ((True, 0.6), (False, 0.7), (False, 1)):
                    before = await megabytes(services)
                    while True:
                        for fault in faults.round(kills=kills):
                            print(clock(time.time()), getattr(fault, "func", fault).__name__)
                            await fault()
                            await asyncio.sleep(random.uniform(0, 3 if SECONDS else 0.3))
                        if time.monotonic() - started >= SECONDS * end:
                            break
            await users.see_everything_settled()
        except RestowError as error:
            print(error)
            await describe(fleet, users)
            raise
        after = await megabytes(services)

    growth = {each: (before[each], after[each]) for each in before.keys() & after.keys()}
    print(f"megabytes before and after the last part: {growth}")
    assert [*users.breaches()] == []
    assert len(growth) == len(services) if SECONDS else growth
    assert all(late <= early + 10 for early, late in growth.values())
    assert [each.log.stem for each in services if "Traceback" in each.output()] == []
