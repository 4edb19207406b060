"""restow drain beside kubectl drain, on a real control plane with a simulated storage provider."""

import argparse
import asyncio
import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from restow.cli.output import print_table
from restow.kube.resources import NODES
from restow.model.meta import Key
from restow.runtime.tasks import running
from restow.sandbox.plane import MEMBER
from restow.sandbox.processes import RESTOW, until
from restow.sandbox.sandbox import open_sandbox
from tests.drain.site import Site
from tests.drain.storage import Storage


async def timed_drain(sandbox, site, tool, node):
    program = {
        "kubectl": [sandbox.programs / "kubectl", "drain", f"--cache-dir={sandbox.folder}/cache"],
        "restow": [*RESTOW, "drain"],
        "wait-reattach": [*RESTOW, "drain", "--wait-reattach"],
    }[tool]
    started = time.time()
    command = [*program, node, f"--kubeconfig={site.plane.kubeconfig}"]
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.DEVNULL)
    assert await process.wait() == 0
    return started, time.time() - started


async def with_volumes(sandbox, plane, storage, tool, seconds):
    site = await Site(sandbox, plane, storage, f"volumes-{tool}").open()
    apps = [f"db{number:02}" for number in range(1, 13)]
    storage.seconds = 0
    for app in apps:
        await site.app_with_disk(app)
    await site.settle()
    storage.seconds = seconds
    site.readiness.clear()
    started, command = await timed_drain(sandbox, site, tool, site.old)
    await until(lambda: len(dict(site.readiness)) == len(apps), "every pod to be back", 600)
    back = dict(site.readiness)
    downtimes = [back[app] - site.evicted_at(app) for app in apps]
    rows = dict(zip(apps, downtimes, strict=True))
    rows |= {"mean": statistics.mean(downtimes), "longest": max(downtimes), "command": command}
    if tool == "restow":
        gaps = [
            1000 * (site.evicted_at(after) - site.ended_at("detach", before))
            for before, after in pairwise(site.evicted)
        ]
        median = statistics.median(gaps)
        print(f"Detach to next eviction: median {median:.0f} ms, longest {max(gaps):.0f} ms")
    return rows | {"all back": max(back.values()) - started}


async def compare_with_volumes(sandbox, plane, storage, seconds):
    tools = "kubectl", "restow", "wait-reattach"
    runs = [await with_volumes(sandbox, plane, storage, tool, seconds) for tool in tools]
    rows = [(row, *(f"{run[row]:.1f}" for run in runs)) for row in runs[0]]
    ratios = (f"{run['mean'] / runs[0]['mean']:.2f}" for run in runs)
    print_table(["seconds", *tools], [*rows, ("mean, to kubectl's", *ratios)])


async def without_volumes(sandbox, plane, storage, rounds):
    site = await Site(sandbox, plane, storage, "plain").open()
    await site.app("web", replicas=110)
    await site.settle()
    times, full, empty = {"kubectl": [], "restow": []}, site.old, site.new
    for tool in [*times] * rounds:
        times[tool].append((await timed_drain(sandbox, site, tool, full))[1])
        await until(lambda node=empty: sum(pod.ready for pod in site.pods(node)) == 110)
        await plane.api.patch(NODES, Key("", full), {"spec": {"unschedulable": False}})
        full, empty = empty, full
    for tool, seconds in times.items():
        print(f"110 pods without volumes, {tool}: {', '.join(f'{s:.1f} s' for s in seconds)}")


async def main(seconds, rounds):
    with tempfile.TemporaryDirectory() as folder:
        async with open_sandbox(Path(folder)) as sandbox:
            plane = await sandbox.start("member", MEMBER)
            storage = Storage(plane.api)
            async with running(storage.run()):
                if seconds:
                    await compare_with_volumes(sandbox, plane, storage, seconds)
                if rounds:
                    await without_volumes(sandbox, plane, storage, rounds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operation", type=float, default=2, help="seconds to attach or detach")
    parser.add_argument("--rounds", type=int, default=3, help="drains of 110 pods, for each tool")
    arguments = parser.parse_args()
    asyncio.run(main(arguments.operation, arguments.rounds))
