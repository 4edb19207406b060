"""Time the scheduler, the descheduler, their calls and their commands on a hub of any size.

python -m tests.benchmarks.large_hub --folder DIR --clusters 1000 --bindings 10000
"""

import argparse
import asyncio
import json
import resource
import sys
import time
from pathlib import Path
from statistics import median

import grpc
import uvloop

from restow.admin.install import install
from restow.admin.objects import ensure_namespace
from restow.kube.cache import watching
from restow.kube.resources import BINDINGS, CLUSTERS, DEPLOYMENTS, NAMESPACES
from restow.model.binding import APPLIED_PLACEMENT
from restow.model.meta import Key
from restow.rpc.messages import WorkloadKey
from restow.rpc.v1 import descheduler_pb2, descheduler_pb2_grpc, scheduler_pb2_grpc
from restow.rpc.v1 import scheduler_pb2 as pb
from restow.runtime.tasks import each
from restow.sandbox.processes import LOOPBACK, free_port, until
from restow.sandbox.sandbox import open_sandbox
from tests.benchmarks.descheduler import cpu_seconds, peak_megabytes, total
from tests.benchmarks.scheduler import Arrivals
from tests.scheduler import stage

_BACKLOG, _IN_A_NAMESPACE, _IDLE = 200, 50, 5
_KINDS = [{"name": f"kind{n}s", "kind": f"Kind{n}"} for n in range(5)]
_APIS = [{"groupVersion": f"group{n}.example.com/v1", "resources": _KINDS} for n in range(30)]


def _status(number, cpu=20_000):
    status = stage.cluster_status(cpu + number)
    return {"status": status | {"apiEnablements": status["apiEnablements"] + _APIS}}


def _workload(number):
    return f"team-{number // _IN_A_NAMESPACE}", f"app-{number}", 6, f"{100 + number}m"


async def load(api, options, estimator):
    """Clusters with 20 labels and 150 kinds, and placed workloads. Unless an earlier run has."""

    async def add_cluster(number):
        labels = {f"label-{n}": f"value-{number % (n + 2)}" for n in range(20)}
        metadata = {"name": f"m{number}", "labels": labels}
        metadata["annotations"] = {"restow.dev/estimator": estimator}
        await api.apply(CLUSTERS, {"metadata": metadata, "spec": {"syncMode": "Push"}})
        await api.patch(CLUSTERS, Key("", f"m{number}"), _status(number), subresource="status")

    async def add_workload(number):
        namespace, name, replicas, cpu = _workload(number)
        shares = [{"name": f"m{(number + n) % options.clusters}", "replicas": 2} for n in range(3)]
        tree = stage.binding(namespace, name, replicas, cpu=cpu, clusters=shares)
        tree["metadata"]["annotations"][APPLIED_PLACEMENT] = json.dumps(stage.DYNAMIC)
        await api.apply(DEPLOYMENTS, stage.deployment(namespace, name, replicas, cpu))
        await api.apply(BINDINGS, tree)
        placed = {"type": "Scheduled", "status": "True", "reason": "Success", "message": ""}
        then = "2020-01-01T00:00:00Z"
        status = {"conditions": [placed | {"lastTransitionTime": then}], "lastScheduledTime": then}
        patch = {"status": status | {"schedulerObservedGeneration": 1}}
        await api.patch(BINDINGS, Key(namespace, f"{name}-deployment"), patch, subresource="status")

    if not await api.find(NAMESPACES, Key("", "backlog")):
        await install(api, check=False)
        for number in range(0, options.bindings, _IN_A_NAMESPACE):
            await ensure_namespace(api, _workload(number)[0])
        await each(range(options.clusters), add_cluster, 16)
        await each(range(options.bindings), add_workload, 16)
        await ensure_namespace(api, "backlog")
    await api.request("DELETE", BINDINGS.collection("backlog"))


async def _seconds(work):
    started = time.perf_counter()
    await work
    return time.perf_counter() - started


async def _median_ms(call, request, times=5):
    return median([await _seconds(call(request)) for _ in range(times)]) * 1000


async def _cpu_share(services, work):
    before = [cpu_seconds(service) for service in services]
    seconds = await _seconds(work)
    return [(cpu_seconds(one) - then) / seconds for one, then in zip(services, before, strict=True)]


async def _cluster_reports(api, clusters):
    """Each cluster reports new room every 10 s."""
    for step in range(clusters * _IDLE // 10):
        patch = {"status": {"resourceSummary": {"allocated": {"cpu": f"{time.time() % 99:.3f}"}}}}
        report = api.patch(CLUSTERS, Key("", f"m{step}"), patch, subresource="status")
        await asyncio.gather(report, asyncio.sleep(10 / clusters))


async def _backlog(api, scheduler):
    async def bind(number):
        _, name, replicas, cpu = _workload(number)
        await api.apply(DEPLOYMENTS, stage.deployment("backlog", name, replicas, cpu))
        await api.create(BINDINGS, stage.binding("backlog", name, replicas, cpu=cpu))

    arrivals, before = Arrivals(api, "backlog"), cpu_seconds(scheduler)
    async with watching(arrivals.cache):
        await each(range(_BACKLOG), bind, 16)
        await arrivals.rate(_BACKLOG, scheduler.check)
    return (cpu_seconds(scheduler) - before) / _BACKLOG * 1000


async def measure(sandbox, hub, options):
    estimator = sandbox.spawn(
        "canned", [sys.executable, "-m", "tests.benchmarks.canned_estimator", options.estimator]
    )
    at, services = {}, []
    for name in ("scheduler", "descheduler"):
        at[name], started = f"{LOOPBACK}:{free_port()}", time.perf_counter()
        flags = "--leader-elect=false", f"--server-port={at[name].rpartition(':')[2]}"
        services.append(await sandbox.service(name, f"--kubeconfig={hub.kubeconfig}", *flags))

        async def connected():
            return await total(services[-1], "restow_estimators", "Restow") == options.clusters

        await until(connected, "every estimator")
        yield f"{name}: start to all estimators connected, s", time.perf_counter() - started
        yield f"{name}: CPU until then, s", cpu_seconds(services[-1])
    await asyncio.sleep(_IDLE)
    reporting = await _cpu_share(services, _cluster_reports(hub.api, options.clusters))
    yield "both: CPUs while the clusters report", sum(reporting)
    yield "scheduler: CPU for a new binding, ms", await _backlog(hub.api, services[0])

    async with grpc.aio.insecure_channel(at["scheduler"]) as channel:
        stub, named = scheduler_pb2_grpc.SchedulerStub(channel), f"app-{_BACKLOG - 1}"
        workload = WorkloadKey("apps/v1", "Deployment", "backlog", named).message()
        yield "Explain, ms", await _median_ms(stub.Explain, pb.ExplainRequest(workload=workload))
        yield "ListClusters, ms", await _median_ms(stub.ListClusters, pb.ListClustersRequest())
        one = pb.PlanRequest(objects=[json.dumps(stage.binding("backlog", "new", 6))])
        yield "Plan of one binding, ms", await _median_ms(stub.Plan, one, 3)
        without = pb.PlanRequest(without=["m1"])
        yield "Plan without a cluster, ms", await _median_ms(stub.Plan, without, 1)
    async with grpc.aio.insecure_channel(at["descheduler"]) as channel:
        call = descheduler_pb2_grpc.DeschedulerStub(channel).ListStuck
        yield "ListStuck, ms", await _median_ms(call, descheduler_pb2.ListStuckRequest())

    both = [f"--{name}={address}" for name, address in at.items()]
    for command in (["status"], ["explain", f"deploy/{named}", "-n", "backlog"]):
        for title, asking in (("from the hub", []), ("with both services", both)):
            run = sandbox.restow(*command, f"--kubeconfig={hub.kubeconfig}", *asking)
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            yield f"restow {command[0]} {title}, s", await _seconds(run)
            used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
            yield f"restow {command[0]} {title}, CPU s", used

    await sandbox.end(estimator)
    await asyncio.sleep(_IDLE)
    yield "both: CPUs with all estimators down", sum(await _cpu_share(services, asyncio.sleep(10)))
    for service in services:
        yield f"{service.command[3]}: peak memory, MB", peak_megabytes(service)


async def main(options):
    async with open_sandbox(options.folder) as sandbox:
        hub = await sandbox.start("hub")
        await load(hub.api, options, options.estimator)
        if not options.load_only:
            async for name, value in measure(sandbox, hub, options):
                print(f"{name:55} {value:9.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True, help="keeps one hub between runs")
    parser.add_argument("--clusters", type=int, default=100)
    parser.add_argument("--bindings", type=int, default=1000)
    parser.add_argument("--estimator", default=f"{LOOPBACK}:20352", help="where to start one")
    parser.add_argument("--load-only", action="store_true", help="fill the folder, and stop")
    uvloop.run(main(parser.parse_args()))
