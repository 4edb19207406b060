"""Time the interpreter: warm calls, repeated calls, large objects, and loading the catalog.

python -m tests.benchmarks.interpreter
"""

import asyncio
import statistics
import time
import tracemalloc
from functools import partial

import msgspec

from restow.cli.output import print_table
from restow.interpreter import predefined
from restow.interpreter.interpreter import Interpreter
from restow.interpreter.operations import Operation
from tests.interpreter.builders import CLONE_SET, customization

COPY = "return require('restow.values').copy(obj)"
DEPLOYMENT = {"apiVersion": "apps/v1", "kind": "Deployment"}
STATUS = {"replicas": 3, "readyReplicas": 3, "updatedReplicas": 3, "observedGeneration": 1}
ITEMS = [{"clusterName": name, "status": STATUS} for name in ("m1", "m2", "m3")]

CALLS = {
    Operation.REPLICAS: lambda interpreter, tree: interpreter.replicas(tree),
    Operation.REVISE: lambda interpreter, tree: interpreter.revise(tree, 2),
    Operation.REFLECT: lambda interpreter, tree: interpreter.reflect_status(tree),
    Operation.AGGREGATE: lambda interpreter, tree: interpreter.aggregate_status(tree, ITEMS),
    Operation.HEALTH: lambda interpreter, tree: interpreter.healthy(tree),
    Operation.DEPENDENCIES: lambda interpreter, tree: interpreter.dependencies(tree),
}


def container(index):
    secret = {"secretKeyRef": {"name": "database", "key": "password"}}
    return {
        "name": f"service-{index}",
        "image": f"registry.example.com/shop/service-{index}:1.42.0",
        "args": ["--listen=:8080", "--log-format=json"],
        "env": [{"name": f"SETTING_{n}", "value": f"value-of-setting-{n}"} for n in range(6)]
        + [{"name": "PASSWORD", "valueFrom": secret}],
        "ports": [{"name": "http", "containerPort": 8080 + index, "protocol": "TCP"}],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": "http"}, "periodSeconds": 10},
        "resources": {"requests": {"cpu": "250m", "memory": "256Mi"}, "limits": {"memory": "1Gi"}},
        "securityContext": {},
        "volumeMounts": [{"name": "scratch", "mountPath": "/tmp"}],
    }


def workload(kind, size):
    """Nearly all of its bytes are small fields of the pod template, which is the slow case."""
    labels, containers = {"app": "shop", "tier": "web"}, []
    template = {
        "metadata": {"labels": labels, "creationTimestamp": None},
        "spec": {"containers": containers, "volumes": [{"name": "scratch", "emptyDir": {}}]},
    }
    tree = {
        **kind,
        "metadata": {"name": "shop", "namespace": "default", "generation": 1},
        "spec": {"replicas": 9, "selector": {"matchLabels": labels}, "template": template},
        "status": STATUS,
    }
    left = size - len(msgspec.json.encode(tree))
    while left > 0:
        containers.append(container(len(containers)))
        left -= len(msgspec.json.encode(containers[-1]))
    return tree


async def median_ms(interpreter, call, tree, rounds, *, changing):
    times = []
    for index in range(rounds + 5):
        tree["metadata"]["resourceVersion"] = str(time.time_ns()) if changing else "1"
        started = time.perf_counter()
        await call(interpreter, tree)
        if index >= 5:
            times.append(time.perf_counter() - started)
    return f"{statistics.median(times) * 1000:.2f}"


async def main():
    columns = {
        "Lua, 5 kB": (workload(CLONE_SET, 5_000), 1000, True),
        "unchanged": (workload(CLONE_SET, 5_000), 1000, False),
        "Lua, 50 kB": (workload(CLONE_SET, 50_000), 50, True),
        "Lua, 500 kB": (workload(CLONE_SET, 500_000), 10, True),
        "built in, 5 kB": (workload(DEPLOYMENT, 5_000), 1000, True),
    }
    async with Interpreter() as interpreter:
        started = time.perf_counter()
        await interpreter.healthy(workload(CLONE_SET, 0))
        print(
            f"first call, with the worker's start: {(time.perf_counter() - started) * 1000:.0f} ms"
        )
        rows = []
        for operation, call in CALLS.items():
            cells = [
                await median_ms(interpreter, call, tree, rounds, changing=changing)
                for tree, rounds, changing in columns.values()
            ]
            rows.append([operation, *cells])
    print_table(["median ms", *columns], rows)

    async with Interpreter([customization("copies", CLONE_SET, ReviseReplica=COPY)]) as interpreter:
        for size, rounds in ((5_000, 300), (50_000, 20), (500_000, 3)):
            tree, revise = workload(CLONE_SET, size), CALLS[Operation.REVISE]
            took = await median_ms(interpreter, revise, tree, rounds, changing=True)
            print(f"a script that copies all of {size // 1000} kB: {took} ms")
        for count in (10, 100, 1000):
            items = [{"clusterName": f"m{n}", "status": STATUS} for n in range(count)]
            add_up = partial(Interpreter.aggregate_status, items=items)
            took = await median_ms(
                interpreter, add_up, workload(CLONE_SET, 5_000), 10, changing=True
            )
            print(f"AggregateStatus of {count} members: {took} ms")

    predefined.customizations.cache_clear()
    tracemalloc.start()
    loaded = [predefined.customizations(target) for target in predefined.targets()]
    each = tracemalloc.get_traced_memory()[0] / len(loaded)
    print(f"{len(loaded)} catalog kinds loaded: {each / 1000:.1f} kB each")


if __name__ == "__main__":
    asyncio.run(main())
