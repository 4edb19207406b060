"""How long a preemption takes on a hub with many resources of the kind.

python -m tests.benchmarks.preemption [CONFIG_MAPS]
"""

import asyncio
import statistics
import sys
import tempfile
import time
from pathlib import Path

import uvloop

from restow.kube.resources import BINDINGS, CONFIG_MAPS, POLICIES
from restow.model.binding import Binding
from restow.model.meta import Key
from restow.model.view import decode
from restow.sandbox.fleet import start_fleet
from restow.sandbox.plane import BARE
from restow.sandbox.processes import until
from restow.sandbox.sandbox import open_sandbox
from tests.benchmarks.propagator import in_parallel
from tests.policy.builders import policy_tree
from tests.propagator.stage import Propagators

KIND = {"apiVersion": "v1", "kind": "ConfigMap"}


async def take(hub, priority):
    """Seconds from sending a policy until the binding names it."""
    name, selector = f"rival-{priority}", KIND | {"name": "map-0"}

    async def is_taken():
        raw = await hub.find(BINDINGS, Key("default", "map-0-configmap"))
        return raw and decode(raw, Binding).policy == Key("default", name)

    started = time.perf_counter()
    await hub.create(
        POLICIES, policy_tree(name, selector, "default", priority=priority, preemption="Always")
    )
    await until(is_taken, "the preemption")
    return time.perf_counter() - started


async def measure(title, hub, priorities):
    times = [await take(hub, priority) * 1000 for priority in priorities]
    print(f"{title}: median {statistics.median(times):.0f} ms, longest {max(times):.0f} ms")


async def main(count=50_000):
    with tempfile.TemporaryDirectory() as folder:
        async with open_sandbox(Path(folder)) as sandbox:
            fleet = await start_fleet(sandbox, [], BARE)
            await fleet.install()
            hub, propagator = fleet.hub.api, Propagators(fleet)
            maps = (
                {"metadata": {"namespace": "default", "name": f"map-{n}"}, "data": {"n": str(n)}}
                for n in range(count)
            )
            await in_parallel(lambda tree: hub.create(CONFIG_MAPS, tree), maps)
            await propagator.start()
            print(f"the first claim, with the list of the kind: {await take(hub, 1):.1f} s")
            await measure("at rest", hub, range(2, 22))
            print(
                f"memory: {await propagator.metric('process_resident_memory_bytes') / 1e6:.0f} MB"
            )
            await hub.create(POLICIES, policy_tree("all", KIND, "default"))
            await asyncio.sleep(1)
            await measure("while another policy claims all the rest", hub, range(22, 42))
            waiting = await propagator.metric("restow_queue_depth", queue="bindings: ConfigMap")
            print(f"still waiting for that policy: {waiting:.0f}")


if __name__ == "__main__":
    uvloop.run(main(*map(int, sys.argv[1:])))
