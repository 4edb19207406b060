"""CPU time of the capacity engine: python -m tests.benchmarks.engine [--nodes N] [SHAPE]"""

import argparse
import gc
import json
import statistics
import time
from pathlib import Path
from random import Random

from restow.capacity.estimate import estimate
from restow.capacity.inventory import Inventory
from restow.capacity.pods.records import record_of
from restow.capacity.request import Component, EstimateRequest, Owner
from restow.capacity.sets import estimate_sets
from restow.model.pod import Pod, PodTemplate
from restow.model.storage import Claim
from restow.model.view import convert, decode
from tests.benchmarks.engine_shapes import SHAPES
from tests.capacity import builders as b

PODS_A_NODE = 30
_SECONDS = 0.4


class Bench:
    def __init__(self, shape):
        self.random, self.shape = Random(1), shape
        self.inventory = Inventory(auto_settle=False)
        self.records = []
        self.events = 10**6

    def sized(self, most=900):
        cpu, memory = self.random.randint(10, most), self.random.randint(16, 2 * most)
        return b.container("app", f"{cpu}m", {"memory": "16Gi"}, {"memory": f"{memory}Mi"})

    def fill(self):
        shape, inventory = self.shape, self.inventory
        gc.disable()
        views = [*map(b.view, map(shape.node, range(shape.nodes))), *map(b.view, shape.objects())]
        raws = [json.dumps(self.pod(number)).encode() for number in range(shape.templates)]
        names, pods = [f"node-{n}" for n in range(shape.nodes)], shape.nodes * PODS_A_NODE
        start = time.thread_time()
        for view in views:
            inventory.put(view)
        before = _resident()
        self.records = records = [record_of(decode(raw, Pod)) for raw in raws]
        for number in range(pods):
            node = names[(number + number // len(records)) % len(names)]
            inventory.put_pod(hash(f"uid-{number}") >> 4, node, records[number % len(records)])
        memory = (_resident() - before) / pods
        while inventory.settle():
            pass
        print(f"{'load':52}{time.thread_time() - start:9.2f} s    {memory:5.0f} bytes a pod")
        gc.freeze()
        gc.enable()

    def pod(self, number):
        shape, containers = self.shape, [self.sized(), b.container("proxy", "50m")]
        meta = b.owned(name=f"app-{number}", revision=f"{number:08x}", **shape.labels(number))
        options = {"containers": containers, "meta": meta, **shape.running(number)}
        return b.pod("node-0", namespace=shape.namespace(number), **options)

    def ask(self, spec=None, reasons=False, owned=False, new=False):
        """A call to time. No two have the same requests. Each is of a workload that runs."""
        shape, number = self.shape, self.random.randrange(self.shape.templates)
        name, more = f"fresh-{number}" if new else f"app-{number}", (spec or shape.asked)(number)
        tree = b.template(1, name, shape.labels(number), containers=[self.sized(4000)], **more)
        raw, namespace = json.dumps(tree).encode(), shape.namespace(number)
        owner = Owner("Deployment", name) if owned else None
        claims = convert(shape.claims(), tuple[Claim, ...])
        if not new:
            self.pod_event()()
        return lambda: estimate(
            self.inventory,
            EstimateRequest(decode(raw, PodTemplate), namespace, owner, claims),
            reasons,
        )

    def pod_event(self):
        node = f"node-{self.random.randrange(self.shape.nodes)}"
        record = self.random.choice(self.records)
        return lambda: self.inventory.put_pod(-1, node, record)

    def after(self, change):
        ask = self.ask()
        return lambda: (change(), ask())

    def other_event(self):
        self.events += 1
        view = b.view(self.shape.changed(self.events))
        return lambda: self.inventory.put(view)

    def new_node(self):
        self.events += 1
        view = b.view(self.shape.node(self.events))
        return lambda: self.inventory.put(view)

    def reservation(self, number):
        selector = [{}, {"os": "linux"}, {"kind": "spot"}, {"kind": "fixed"}][number % 4]
        tree = b.template(app=f"new-{number}", containers=[self.sized()], nodeSelector=selector)
        question = b.question(tree, self.shape.namespace(number), None)
        return lambda: self.inventory.reserve(number, question, 3)

    def batch(self):
        """What a scheduler's cycle of 32 bindings asks of an estimator."""
        asks = [self.ask(reasons=True, owned=True, new=True) for _ in range(32)]
        keys = range(self.events, self.events + 26)
        calls = asks + [self.reservation(key % 600) for key in keys]
        self.events += len(keys)

        def cycle():
            for call in calls:
                call()
            while self.inventory.settle(2):
                pass

        return cycle

    def sets(self, size):
        parts = [b.template(app=f"c{n}", containers=[self.sized(4000)]) for n in range(size)]
        components = [Component(b.question(each), 3) for each in parts]
        return lambda: estimate_sets(self.inventory, components)


def measure(title, prepare):
    """Times the calls that `prepare` gives, but not the preparing."""
    times = []
    while len(times) < 5 or (len(times) < 500 and sum(times) < _SECONDS):
        call, start = prepare(), time.thread_time()
        call()
        times.append(time.thread_time() - start)
    median, p90 = statistics.median(times), statistics.quantiles(times, n=10)[-1]
    print(f"{title:52}{median * 1e6:9.0f} µs   p90 {p90 * 1e6:8.0f} µs", flush=True)


def _resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


def _spreads(*keys):
    return lambda n: {"topologySpreadConstraints": [b.spread(key, 1, f"app-{n}") for key in keys]}


def _apart(number):
    return {"affinity": b.away(b.term(f"app-{number}")), **_spreads(b.ZONE)(number)}


def questions(bench):
    measure("with reasons", lambda: bench.ask(reasons=True))
    measure("with the running pods' real requests", lambda: bench.ask(owned=True))
    measure("anti-affinity and zone spread", lambda: bench.ask(_apart))
    measure("zone and host spread", lambda: bench.ask(_spreads(b.ZONE, b.HOST)))
    measure(
        "zone and machine type spread, which cross", lambda: bench.ask(_spreads(b.ZONE, "kind"))
    )
    measure("sets of 3 components", lambda: bench.sets(3))
    measure("sets of 16 components", lambda: bench.sets(16))


def reservations(bench):
    def renewal():
        return bench.reservation(bench.random.randrange(last))

    for first, last in ((0, 10), (10, 1000), (1000, 10_000), (10_000, 30_000)):
        for number in range(first, last):
            bench.reservation(number)()
        gc.freeze()
        measure(f"beside {last} reservations: estimate", bench.ask)
        measure("  reserve, then estimate", lambda: bench.after(renewal()))
        measure("  anti-affinity and zone spread", lambda: bench.ask(_apart))
    measure("reserve", renewal)
    for number in range(600, last):
        bench.inventory.release(number)
    measure("32 estimates with reasons, 26 reservations, settling", bench.batch)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("shape", choices=SHAPES, nargs="?", default="usual")
    arguments = parser.parse_args()
    bench = Bench(SHAPES[arguments.shape](arguments.nodes))
    bench.fill()
    measure("pod event", bench.pod_event)
    measure("estimate", bench.ask)
    measure("another object's event, then estimate", lambda: bench.after(bench.other_event()))
    measure("new node, then estimate", lambda: bench.after(bench.new_node()))
    if arguments.shape == "usual":
        questions(bench)
        reservations(bench)


if __name__ == "__main__":
    main()
