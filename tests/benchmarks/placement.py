"""Time decisions for 1,000 clusters and weigh 100,000 cached bindings, with no API server."""

import gc
import random
import statistics
import time
import uuid
from pathlib import Path

import msgspec

from restow.cli.output import print_table
from restow.migration.decide import decide
from restow.migration.decision import spec_patch
from restow.model.binding import POLICY_ID, POLICY_NAME, POLICY_NAMESPACE, Binding
from restow.model.meta import timestamp
from restow.model.state import STATE_ANNOTATION, Change, State, write_state
from restow.model.view import decode
from restow.scheduling.binding_info import BindingInfo
from restow.scheduling.fleet import Fleet
from restow.scheduling.room import Room, Summaries
from tests.scheduling import builders as b

CLUSTERS, ROUNDS, CACHED = 1000, 300, 100_000
rng = random.Random(1)
NAMES = [f"member-{number:04}" for number in range(CLUSTERS)]
PROD = {"labelSelector": {"matchLabels": {"env": "prod"}}}


def member(name):
    region = f"r{rng.randrange(20)}"
    return b.cluster(
        name,
        summary={
            "allocatable": {"cpu": str(rng.randint(50, 4000)), "memory": "8Ti", "pods": "20000"},
            "allocated": {"cpu": str(rng.randint(0, 50)), "memory": "1Ti", "pods": "100"},
        },
        labels={"env": rng.choice(["prod", "prod", "dev"]), "rack": f"k{rng.randrange(200)}"},
        region=region,
        zones=[f"{region}-{rng.randrange(3)}"],
        provider=f"p{rng.randrange(4)}",
        taints=[{"key": "gpu", "effect": "NoSchedule"}] * (rng.random() < 0.1),
    )


def requests():
    asked = {"cpu": f"{rng.randint(100, 4000)}m", "memory": f"{rng.randint(64, 8192)}Mi"}
    return {"namespace": "default", "resourceRequest": asked}


def new(placement, replicas=100, held=0):
    def make(number):
        shares = dict.fromkeys(rng.sample(NAMES, held), 4)
        own = placement() if callable(placement) else placement
        return b.binding(replicas, own, shares, name=f"w{number}", replicaRequirements=requests())

    return make


CASES = {
    "dynamic weights": new(b.DYNAMIC),
    "Aggregated": new(b.AGGREGATED),
    "equal static weights": new(b.EQUAL),
    "dynamic, scale-up from 20 clusters": new(b.DYNAMIC, held=20),
    "dynamic, scale-down from 20 clusters": new(b.DYNAMIC, 50, held=20),
    "dynamic, no two with one affinity": new(
        lambda: b.DYNAMIC | {"clusterAffinity": PROD | {"exclude": rng.sample(NAMES, 5)}}
    ),
    "does not fit, with the message": new(b.DYNAMIC, 10**9),
    "dynamic, 10,000 replicas": new(b.DYNAMIC, 10_000),
    "Duplicated to every cluster": new(b.DUPLICATED),
    "spread: 3-5 clusters": new(b.DYNAMIC | b.spread(cluster=(3, 5))),
    "spread: 3 regions, 6-10 clusters": new(b.DYNAMIC | b.spread(region=(3, 3), cluster=(6, 10))),
    "spread: 10 racks or more": new(b.AGGREGATED | b.spread(rack=(10, 0))),
    "spread: provider, region, zone": new(
        b.DYNAMIC | b.spread(provider=(2, 2), region=(4, 6), zone=(8, 0), cluster=(8, 20))
    ),
    "spread: does not fit": new(b.DYNAMIC | b.spread(region=(3, 3), cluster=(6, 10)), 10**9),
}


def timed(make, fleet, summaries):
    """From a decoded binding to its patch: room by summaries, the decision and the state."""
    decisions, totals, info = [], [], BindingInfo()
    for one in [make(number) for number in range(ROUNDS)]:
        start = time.perf_counter()
        decision = decide(one, fleet, Room(summaries.room(fleet, one)), info, b.NOW)
        decisions.append(time.perf_counter() - start)
        spec_patch(one, decision)
        totals.append(time.perf_counter() - start)
    p99 = statistics.quantiles(decisions, n=100)[98]
    return [
        f"{t * 1000:.2f}" for t in (statistics.median(decisions), p99, statistics.median(totals))
    ]


def cached(number):
    """As a hub holds it: placed in 3 clusters, with status and state. 10 share a policy."""
    policy = random.Random(number // 10)
    names = policy.sample(NAMES, 3)
    placement = b.DYNAMIC | b.only(*names)
    name, shares = f"workload-{number}", dict.fromkeys(names, 3)
    tree = b.binding_tree(9, placement, shares, name=name, replicaRequirements=requests())
    meta = b.as_karmada_left_it(tree)["metadata"]
    meta |= {
        "uid": str(uuid.uuid4()),
        "resourceVersion": str(number),
        "creationTimestamp": timestamp(b.NOW),
    }
    meta["labels"] = {
        POLICY_ID: f"{policy.getrandbits(144):x}",
        "resourcebinding.karmada.io/permanent-id": str(uuid.uuid4()),
    }
    state = State(changes=dict.fromkeys(names, Change(b.NOW + number / 7)), rebalanced=0)
    meta["annotations"] |= {
        POLICY_NAME: f"policy-{number // 10}",
        POLICY_NAMESPACE: "default",
        STATE_ANNOTATION: write_state(state),
    }
    tree["spec"]["resource"] |= {"uid": str(uuid.uuid4()), "resourceVersion": str(number)}
    conditions = tree["status"]["conditions"]
    conditions.append(conditions[0] | {"type": "FullyApplied"})
    counts = {"replicas": 3, "readyReplicas": 3, "updatedReplicas": 3, "availableReplicas": 3}
    tree["status"]["aggregatedStatus"] = [
        {"clusterName": name, "applied": True, "health": "Healthy", "status": counts}
        for name in names
    ]
    return msgspec.json.encode(tree)


def resident_megabytes():
    gc.collect()
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmRSS")) * 1024 / 1e6


def main():
    fleet, summaries = Fleet(map(member, NAMES)), Summaries()
    rows = [(name, *timed(make, fleet, summaries)) for name, make in CASES.items()]
    for number in range(20_000):
        summaries.put(b.binding(1, name=f"held{number}"), {rng.choice(NAMES): 1})
    rows.append(("dynamic, 20,000 reservations", *timed(new(b.DYNAMIC), fleet, summaries)))
    print_table(["1,000 clusters", "median ms", "p99 ms", "with patch ms"], rows)

    before, cache, decoding = resident_megabytes(), {}, 0.0
    for raw in map(cached, range(CACHED)):
        start = time.perf_counter()
        one = decode(raw, Binding)
        decoding += time.perf_counter() - start
        cache[one.key] = one
    megabytes, each = resident_megabytes() - before, decoding / CACHED * 1e6
    print(f"\n{len(cache):,} cached bindings: {megabytes:.0f} MB, {each:.0f} µs each to decode")


if __name__ == "__main__":
    main()
