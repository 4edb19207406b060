"""Play random histories of a fleet, and check what Restow promises of each.

python -m tests.simulation.histories [COUNT [FIRST_SEED]]
"""

import math
import sys
from datetime import UTC, datetime
from random import Random

from msgspec.structs import replace

from restow.descheduling.stuck import move_or_gap_open
from restow.model.pause import NO_PAUSE, Pause
from restow.model.settings import Settings
from tests.descheduler.builders import AGGREGATED, DYNAMIC, binding_of, groups, overflow
from tests.simulation.member import Member
from tests.simulation.workloads import Revision
from tests.simulation.world import OPTIONS, BrokenPromiseError, Workload, World

_QUIET_FOR = 2 * OPTIONS.move_timeout
_SETTLES_WITHIN = 12_000


def play(seed):
    random = Random(seed)
    world = _world(random)
    try:
        _play(world, random)
    finally:
        world.scheduler.close()
    return world


def _play(world, random):
    _run(world, 40)
    for _ in range(random.randint(2, 9)):
        random.choices(list(_HAPPENINGS), _HAPPENINGS.values())[0](world, random)
        _run(world, random.choice([0, 1, 3, 8, 14, 20, 45]))
    world.pause = NO_PAUSE
    world.note("nothing more happens")
    ended = world.last_write = world.now
    while (unsettled := _unsettled(world)) or world.now < world.last_write + _QUIET_FOR:
        if world.now > ended + _SETTLES_WITHIN:
            world.fail(*unsettled or (world.workloads[0], "the writes never end"))
        _run(world, 30)


def _run(world, seconds):
    end = world.now + seconds
    while world.now < end:
        quiet = world.now - world.last_write
        calm = quiet > 8 and not world.busy
        world.tick(min(quiet // 4, end - world.now) if calm else 1)


def _world(random):
    names = [f"m{number}" for number in range(1, random.randint(2, 4) + 1)]
    members = {
        name: Member({f"n{n}": random.choice([2, 4, 4, 8]) for n in range(random.randint(1, 4))})
        for name in names
    }
    workloads = []
    for name in ["web", "api", "db"][: random.randint(1, 3)]:
        where = random.choice([{}, {}, {}, {}, groups(*names), overflow(*names)])
        placement = random.choice([DYNAMIC, DYNAMIC, AGGREGATED]) | where
        kind = random.choice(["Deployment", "Deployment", "StatefulSet"])
        replicas = random.randint(1, 10)
        binding = binding_of({}, placement, kind=kind, name=name, replicas=replicas)
        settings = Settings(failback_after=random.choice([20, math.inf]))
        revision = Revision(1, random.choice([1, 1, 2]), random.randint(5, 9))
        workload = Workload(name, binding, revision, settings, random.random() < 0.5)
        workloads.append(workload)
    world = World(random, members, workloads)
    world.note({name: member.nodes for name, member in members.items()})
    for each in workloads:
        spec = each.binding.spec
        world.note(f"{each.name}: {spec.resource.kind} of {spec.replicas}, {each.revision}")
        world.note(f"  {spec.placement.strategy} {spec.placement.cluster_affinities}")
    return world


def _member(world, random):
    world.last_write = world.now
    return random.choice(list(world.members.items()))


def _workload(world, random):
    world.last_write = world.now
    return random.choice(world.workloads)


def _lose_node(world, random):
    world.last_write = world.now
    used = [(name, p.node) for name, one in world.members.items() for p in one.pods if p.node]
    if used:
        name, node = random.choice(used)
        member = world.members[name]
        world.note(f"{name} loses {node}")
        world.losing(lambda: member.lose(node))


def _add_node(world, random):
    name, member = _member(world, random)
    member.nodes[f"n{len(world.log)}+"] = cpu = random.choice([2, 4, 8, 16])
    world.note(f"{name} gains a node of {cpu}")


def _set_quota(world, random):
    name, member = _member(world, random)
    member.quota = random.choice([2, 4, 6, math.inf])
    world.note(f"{name} allows {member.quota} pods")


def _scale(world, random):
    workload, replicas = _workload(world, random), random.randint(0, 12)
    _edit(workload, replicas=replicas)
    workload.wanted.append((world.now, min(replicas, workload.wanted[-1][1])))
    world.note(f"{workload.name} scales to {replicas}")


def _roll_out(world, random):
    workload = _workload(world, random)
    cpu, starts_in = random.choice([1, 2, 3, 5, 100]), random.randint(5, 9)
    workload.revision = Revision(workload.revision.number + 1, cpu, starts_in)
    world.note(f"{workload.name} rolls out {workload.revision}")


def _rebalance(world, random):
    workload = _workload(world, random)
    _edit(workload, reschedule_triggered_at=datetime.fromtimestamp(world.now, UTC))
    world.note(f"{workload.name} is rebalanced")


def _restart(world, random):
    service = random.choice(list(world.down_until))
    world.down_until[service] = until = world.now + random.choice([1, 5, 30])
    if service == "scheduler":
        world.restart_scheduler()
    else:
        for workload in world.workloads:
            workload.home_since = None
    world.note(f"the {service} is down until {until}")


def _lose_estimator(world, random):
    name, member = _member(world, random)
    member.estimator_down_until = world.now + random.choice([5, 30])
    world.note(f"the estimator of {name} is down until {member.estimator_down_until}")


def _pause(world, random):
    cluster = Pause(clusters=frozenset([_member(world, random)[0]]))
    world.pause = random.choice([Pause(fleet=True), cluster, NO_PAUSE])
    world.note(world.pause)


def _edit(workload, **spec):
    binding = workload.binding
    metadata = replace(binding.metadata, generation=binding.metadata.generation + 1)
    workload.binding = replace(binding, metadata=metadata, spec=replace(binding.spec, **spec))


_HAPPENINGS = {
    _lose_node: 6,
    _add_node: 3,
    _scale: 3,
    _roll_out: 2,
    _set_quota: 1,
    _rebalance: 1,
    _restart: 2,
    _lose_estimator: 1,
    _pause: 1,
}


def _unsettled(world):
    for workload in world.workloads:
        binding = workload.binding
        missing = binding.spec.replicas - sum(binding.shares.values())
        if move_or_gap_open(binding) or binding.state.request:
            return workload, f"a move never ends: {binding.state}"
        if missing < 0 or (missing and binding.scheduled.status == "True"):
            return workload, f"{binding.shares} is not {binding.spec.replicas} replicas"
        if way := _way_out(world, workload):
            return workload, f"replicas stay stuck in {way[0]}, and {way[1]} has room"
    return None


def _way_out(world, workload):
    """Judged from the members themselves, not from their reports."""
    copies = {name: member.copies[workload.name] for name, member in world.members.items()}
    stuck = {n: c for n, c in copies.items() if c.refused or any(not p.node for p in c.pods)}
    affinities = workload.binding.spec.placement.cluster_affinities
    if len(affinities) > 1:
        return None  # each of these groups has one cluster, and leaving it would lower its share
    room = world.fleet.shares(world.room(workload).now) if stuck else {}
    for name, copy in stuck.items():
        top_runs = any(pod.node and pod.slot == copy.asked - 1 for pod in copy.pods)
        if workload.stateful and (top_runs or copy.runs_old_pods()):
            continue
        others = sorted(room.keys() - stuck.keys())
        rolling = not workload.stateful and copy.updated() < len(copy.pods)
        if others and sum(map(room.get, others)) >= (copy.asked if rolling else 1):
            return name, others[0]
    return None


def main(count=5000, first=0, play=play):
    failures = 0
    for seed in range(first, first + count):
        try:
            play(seed)
        except BrokenPromiseError as broken:
            failures += 1
            print(f"seed {seed}:", broken if count == 1 else str(broken).splitlines()[-1])
    print(f"{count} histories, {failures} failures")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
