"""The memory of a scheduler's cache of bindings, filled as a list would, with no API server.

python -m tests.benchmarks.scheduler_memory [--bindings 100000] [--unready]
"""

import argparse
import json
import re
import time
import uuid
from pathlib import Path

import restow.cli.service
import restow.scheduler.service  # noqa: F401  # so that the total has all that the service loads
from restow.hub.informers import Hub
from restow.interpreter.interpreter import Interpreter
from restow.kube.wire import views
from restow.migration.decision import PLACED
from restow.model.binding import APPLIED_PLACEMENT, POLICY_ID, Binding
from restow.model.meta import timestamp
from restow.model.state import STATE_ANNOTATION, Change, State, write_state
from restow.scheduling.binding_info import SchedulerOptions
from tests.scheduler import stage


def binding(number, unready):
    """In three clusters, with a policy and requests of its own."""
    now, name = time.time(), f"app-{number}"
    clusters = [f"m{(number + step) % 100}" for step in (0, 7, 31)]
    tree = stage.binding(f"team-{number % 500}", name, 9, cpu=f"{100 + number}m")
    state = State(changes=dict.fromkeys(clusters, Change(now)), rebalanced=0)
    tree["metadata"] |= {
        "uid": str(uuid.uuid4()),
        "resourceVersion": str(10**7 + number),
        "generation": 2,
        "creationTimestamp": timestamp(now),
        "labels": {POLICY_ID: str(uuid.uuid4())},
    }
    tree["metadata"]["annotations"] |= {
        APPLIED_PLACEMENT: json.dumps(stage.DYNAMIC),
        STATE_ANNOTATION: write_state(state),
    }
    tree["spec"]["resource"] |= {"uid": str(uuid.uuid4()), "resourceVersion": str(10**6 + number)}
    tree["spec"]["clusters"] = [{"name": cluster, "replicas": 3} for cluster in clusters]
    counts = {"replicas": 3, "readyReplicas": 0 if unready else 3, "updatedReplicas": 3}
    counts["availableReplicas"] = counts["readyReplicas"]
    member = {"applied": True, "health": "Unhealthy" if unready else "Healthy", "status": counts}
    true = {"status": "True", "lastTransitionTime": timestamp(now)}
    tree["status"] = {
        "schedulerObservedGeneration": 2,
        "lastScheduledTime": timestamp(now),
        "conditions": [
            true | {"type": "Scheduled", "reason": "Success", "message": PLACED},
            true | {"type": "FullyApplied", "reason": "FullyAppliedSuccess", "message": "Applied."},
        ],
        "aggregatedStatus": [member | {"clusterName": cluster} for cluster in clusters],
    }
    return tree


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def main(options):
    hub, wire, before = (
        Hub(None, Interpreter(), SchedulerOptions(), ""),
        views(Binding),
        megabytes("VmRSS"),
    )
    cache, seconds = hub.bindings.namespaced, 0
    cache.begin_list()
    for start in range(0, options.bindings, 2000):
        numbers = range(start, min(start + 2000, options.bindings))
        items = ",".join(json.dumps(binding(number, options.unready)) for number in numbers)
        started = time.process_time()
        cache.listed(wire.page(f'{{"items":[{items}]}}'.encode()).items)
        seconds += time.process_time() - started
    started = time.process_time()
    cache.end_list()
    seconds += time.process_time() - started
    print(f"{len(cache)} bindings, {hub.reservations.totals.total()} replicas reserved")
    print(f"they take {megabytes('VmRSS') - before:.0f} MB, and {seconds:.1f} s of CPU to read")
    print(f"the whole process took {megabytes('VmHWM'):.0f} MB at its peak")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bindings", type=int, default=100_000)
    parser.add_argument("--unready", action="store_true", help="every replica is reserved for")
    main(parser.parse_args())
