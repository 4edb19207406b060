"""One tenant floods an API server, with and without `restow fairness`; then 500 tenants settle."""

import argparse
import asyncio
import dataclasses
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path

import msgspec
import numpy as np

from restow.cli.output import print_table
from restow.fairness.objects import ApfObject
from restow.fairness.sources import TENANTS
from restow.kube.api import Api
from restow.kube.cache import Cache, watching
from restow.kube.errors import ApiError
from restow.kube.flowcontrol import SCHEMAS
from restow.kube.kubeconfig import User
from restow.kube.resources import CONFIG_MAPS, NAMESPACES, SERVICE_ACCOUNTS
from restow.sandbox.plane import Parts
from restow.sandbox.processes import until
from restow.sandbox.sandbox import open_sandbox
from tests.fairness.builders import (
    account,
    classification,
    client_of,
    install_capsule,
    let_everyone_read,
    tenant,
)

ACCOUNTS, CALLERS_EACH, OBJECTS = 200, 4, 2000
QUIET_EVERY = 0.05


async def signed_in(plane, namespace, name):
    """A client with the token of a new service account."""
    await plane.api.create(SERVICE_ACCOUNTS, {"metadata": {"namespace": namespace, "name": name}})
    path = SERVICE_ACCOUNTS.path(namespace, name, "token")
    token = msgspec.json.decode(await plane.api.request("POST", path, body=b"{}"))["status"][
        "token"
    ]
    return Api(dataclasses.replace(plane.api.connection, user=User(token=token)))


async def call(api, path, query=None):
    try:
        await api.request("GET", path, query=query, retry_throttled=False)
    except ApiError as error:
        return error.code
    return 200


async def measure(noisy, quiet, seconds):
    """The quiet tenant calls on a timetable, so a slow answer does not hide the ones behind it."""
    flood, flooding = Counter(), True

    async def hammer(api):
        while flooding:
            # Costly for the server, and cheap for this client, which shares its cores.
            flood[await call(api, CONFIG_MAPS.collection("noisy"), {"labelSelector": "a=b"})] += 1

    async def probe():
        started = time.monotonic()
        code = await call(quiet, CONFIG_MAPS.path("quiet", "settings"))
        return code, 1000 * (time.monotonic() - started)

    hammers = [asyncio.create_task(hammer(api)) for api in noisy for _ in range(CALLERS_EACH)]
    await asyncio.sleep(12)  # the server lends seats anew every 10 s
    flood.clear()
    started, probes = time.monotonic(), []
    while time.monotonic() < started + seconds:
        probes.append(asyncio.create_task(probe()))
        await asyncio.sleep(QUIET_EVERY)
    served, refused = flood[200] / seconds, flood[429]
    codes, times = zip(*await asyncio.gather(*probes), strict=True)
    flooding = False
    await asyncio.gather(*hammers)
    median, p99 = np.percentile(times, [50, 99]).round(1)
    return [len(codes), codes.count(429), median, p99, round(served), refused]


async def flood(sandbox, seats, seconds):
    limits = f"--max-requests-inflight={seats - seats // 3}"
    limits = limits, f"--max-mutating-requests-inflight={seats // 3}"
    plane = await sandbox.start("flooded", Parts(apiserver_flags=limits))
    api = plane.api
    await let_everyone_read(api)
    for name in ("noisy", "quiet"):
        await api.create(
            NAMESPACES, {"metadata": {"name": name, "labels": {"restow.dev/tenant": name}}}
        )
    await api.create(CONFIG_MAPS, {"metadata": {"namespace": "quiet", "name": "settings"}})
    for number in range(OBJECTS):
        await api.create(CONFIG_MAPS, {"metadata": {"namespace": "noisy", "name": f"c{number}"}})
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        noisy = [await enter(await signed_in(plane, "noisy", f"a{n}")) for n in range(ACCOUNTS)]
        quiet = await enter(await signed_in(plane, "quiet", "app"))
        without = await measure(noisy, quiet, seconds)
        usual = await classification(quiet, "/version")
        controller = await sandbox.service("fairness", f"--kubeconfig={plane.kubeconfig}")
        for client in (noisy[0], quiet):
            await until(lambda client=client: moved(client, usual))
        with_it = await measure(noisy, quiet, seconds)
    header = ["", "quiet calls", "429s", "median ms", "p99 ms", "flood served/s", "flood 429s"]
    print_table(header, [["without", *without], ["with", *with_it]])
    print(
        f"With {seats} seats, the quiet tenant's p99 is {without[3] / with_it[3]:.1f} times lower."
    )
    await controller.stop()
    await sandbox.stop("flooded")


async def moved(client, usual):
    return await classification(client, "/version") != usual


async def scale(sandbox, count, burst, rest):
    plane = await sandbox.start("crowded")
    api = plane.api
    await install_capsule(api)

    def numbered(number):
        spaces = [f"t{number}-{stage}" for stage in ("dev", "test", "prod")]
        return tenant(f"t{number}", spaces, [f"User u{number}", f"Group g{number}", "Group admins"])

    async def add_all():
        for number in range(count):
            await api.create(TENANTS, numbered(number))

    schemas = Cache(api, SCHEMAS, Accepted)
    async with watching(schemas):
        if not burst:
            await add_all()
        started = time.monotonic()
        controller = await sandbox.service("fairness", f"--kubeconfig={plane.kubeconfig}")
        if burst:
            await add_all()
        await until(lambda: sum(s.is_marked and s.in_force for s in schemas) == 2 * count)
        print(f"{count} tenants are in force {time.monotonic() - started:.1f} s after the start.")
    changes = []
    for number in range(count, count + 10):
        async with client_of(plane, account(f"t{number}-dev")) as client:
            usual, started = await classification(client, "/version"), time.monotonic()
            await api.create(TENANTS, numbered(number))
            await until(lambda usual=usual, client=client: moved(client, usual))
            changes.append(1000 * (time.monotonic() - started))
    print(
        f"A new tenant is in force in {np.median(changes):.0f} ms, at most {max(changes):.0f} ms."
    )
    await asyncio.sleep(1)
    before = await writes(controller)
    await asyncio.sleep(rest)
    print(f"Writes in {rest:g} s at rest: {await writes(controller) - before:g}")


class Accepted(ApfObject):
    status: dict = {}

    @property
    def in_force(self):
        """The server sets Dangling to False once it uses the schema."""
        return any(each["status"] == "False" for each in self.status.get("conditions", ()))


async def writes(controller):
    lines = (await controller.get("/metrics"))[1].splitlines()
    return sum(
        float(line.split()[1]) for line in lines if line.startswith("restow_fairness_writes_total")
    )


async def main(arguments):
    with tempfile.TemporaryDirectory() as folder:
        async with open_sandbox(Path(folder)) as sandbox:
            if arguments.seconds:
                await flood(sandbox, arguments.seats, arguments.seconds)
            if arguments.tenants:
                await scale(sandbox, arguments.tenants, arguments.burst, arguments.rest)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seats", type=int, default=30, help="the API server's concurrency limit")
    parser.add_argument("--seconds", type=float, default=20, help="of each flood; 0 for none")
    parser.add_argument("--tenants", type=int, default=500, help="0 to skip the second part")
    parser.add_argument("--burst", action="store_true", help="add them while the controller runs")
    parser.add_argument("--rest", type=float, default=35, help="seconds to count writes at rest")
    asyncio.run(main(parser.parse_args()))
