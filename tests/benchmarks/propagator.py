"""How fast Deployments reach two members, beside the same writes made with no propagator.

python -m tests.benchmarks.propagator [DEPLOYMENTS] [ROUNDS]
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path

import uvloop

from restow.kube.cache import Cache, watching
from restow.kube.listing import Scope, list_objects
from restow.kube.resources import BINDINGS, DEPLOYMENTS, NAMESPACES, POLICIES
from restow.migration.decision import UNTRACKED
from restow.model.binding import Binding
from restow.model.meta import Key, is_true
from restow.runtime.queue import WorkQueue
from restow.runtime.tasks import running
from restow.sandbox.fleet import start_fleet
from restow.sandbox.plane import BARE
from restow.sandbox.processes import until
from restow.sandbox.sandbox import open_sandbox
from tests.policy.builders import DEPLOYMENT, deployment, policy_tree
from tests.propagator.stage import DIVIDED, Propagators

MEMBERS = ("m1", "m2")
SHARES = {"spec": {"clusters": [{"name": name, "replicas": 2} for name in MEMBERS]}}


async def in_parallel(work, items, workers=32):
    pending = iter(items)

    async def worker():
        for item in pending:
            await work(item)

    await asyncio.gather(*(worker() for _ in range(workers)))


async def load(fleet, namespace, count):
    hub = fleet.hub.api
    await hub.create(NAMESPACES, {"metadata": {"name": namespace}})
    trees = (deployment(f"web-{number}", namespace=namespace) for number in range(count))
    await in_parallel(lambda tree: hub.create(DEPLOYMENTS, tree), trees)


async def schedule(hub, key):
    """The scheduler's two writes, which both runs make."""
    await hub.patch(BINDINGS, key, SHARES | {"metadata": UNTRACKED})
    status = {"status": {"schedulerObservedGeneration": 2}}
    await hub.patch(BINDINGS, key, status, subresource="status")


async def usage(propagator):
    """Its writes, reads and seconds of CPU so far."""
    metric, methods = propagator.metric, ("POST", "PUT", "PATCH", "DELETE")
    writes = sum([await metric("restow_api_requests_total", method=it) for it in methods])
    reads = await metric("restow_api_requests_total", method="GET")
    return writes, reads, await metric("process_cpu_seconds_total")


async def measured(propagator, count, work):
    """The seconds that `work` gives, and what the propagator spent on each Deployment."""
    before = await usage(propagator)
    took = await work
    await asyncio.sleep(2)
    after = await usage(propagator)
    writes, reads, cpu = ((new - old) / count for old, new in zip(before, after, strict=True))
    return took, f"{writes:.2f} writes and {reads:.2f} reads in {cpu * 1000:.1f} ms of CPU"


async def propagated(fleet, namespace, count):
    """Seconds from the policy's creation until every binding says that it is fully applied."""
    hub, queue, applied = fleet.hub.api, WorkQueue("scheduler"), set()
    bindings = Cache(hub, BINDINGS, Binding, Scope(namespace))

    def changed(old, new):
        if old is None:
            queue.add(new.key)
        if is_true(new.status.conditions, "FullyApplied"):
            applied.add(new.key)

    bindings.subscribe(changed)
    async with watching(bindings), running(queue.run(lambda key: schedule(hub, key), 8)):
        started = time.perf_counter()
        await hub.create(POLICIES, policy_tree("all", DEPLOYMENT, namespace, placement=DIVIDED))
        await until(lambda: len(applied) == count, "every copy", 600)
        return time.perf_counter() - started


async def updated(propagator, namespace, count):
    """Seconds from the first edit of a Deployment until every copy has been written."""
    hub, started = propagator.fleet.hub.api, time.perf_counter()
    patch, keys = {"spec": {"minReadySeconds": 1}}, (f"web-{number}" for number in range(count))
    await in_parallel(lambda name: hub.patch(DEPLOYMENTS, Key(namespace, name), patch), keys)
    while await propagator.metric("restow_member_writes_total", action="update") < 2 * count:
        await asyncio.sleep(0.5)
    return time.perf_counter() - started


async def alone(fleet, namespace, model):
    """Seconds for the writes that made the objects in `model`, sent as fast as they are taken."""
    hub, members = fleet.hub.api, [plane.api for plane in fleet.members.values()]
    bindings = await list_objects(hub, BINDINGS, dict, Scope(model))
    copies = {
        it["metadata"]["name"]: it
        for it in await list_objects(members[0], DEPLOYMENTS, dict, Scope(model))
    }

    def moved(tree):
        kept = {part: tree["metadata"][part] for part in ("name", "labels", "annotations")}
        return {"metadata": kept | {"namespace": namespace}, "spec": tree["spec"]}

    async def write(binding):
        name, new = binding["spec"]["resource"]["name"], moved(binding)
        claim = {part: new["metadata"][part] for part in ("labels", "annotations")}
        await hub.patch(DEPLOYMENTS, Key(namespace, name), {"metadata": claim})
        await hub.create(BINDINGS, new | {"spec": new["spec"] | {"clusters": []}})
        await schedule(hub, key := Key(namespace, new["metadata"]["name"]))
        for member in members:
            await member.create(DEPLOYMENTS, moved(copies[name]))
        await hub.patch(BINDINGS, key, {"status": binding["status"]}, subresource="status")

    for member in members:
        await member.create(NAMESPACES, {"metadata": {"name": namespace}})
    started = time.perf_counter()
    await in_parallel(write, bindings)
    return time.perf_counter() - started


async def main(count=1000, rounds=2):
    with tempfile.TemporaryDirectory() as folder:
        async with open_sandbox(Path(folder)) as sandbox:
            fleet = await start_fleet(sandbox, MEMBERS, BARE, BARE)
            await fleet.install()
            propagator = Propagators(fleet)
            for round in range(rounds):
                ours, theirs = f"propagated-{round}", f"alone-{round}"
                await load(fleet, ours, count)
                await load(fleet, theirs, count)
                propagator.current = await fleet.service("propagator")
                await asyncio.sleep(3)
                took, cost = await measured(propagator, count, propagated(fleet, ours, count))
                again, more = await measured(propagator, count, updated(propagator, ours, count))
                await propagator.current.stop()
                floor = await alone(fleet, theirs, ours)
                print(
                    f"propagator {count / took:.0f}/s, the writes alone {count / floor:.0f}/s: "
                    f"{floor / took:.0%}; for each Deployment it made {cost}\n"
                    f"updates {count / again:.0f}/s; for each it made {more}"
                )
                for resource in (BINDINGS, DEPLOYMENTS):  # or the next round would tidy them up
                    await fleet.hub.api.request("DELETE", resource.collection(theirs))


if __name__ == "__main__":
    uvloop.run(main(*map(int, sys.argv[1:])))
