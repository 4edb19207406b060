"""Play random histories of one workload on a hub that is edited, restored, unjoined and rejoined.

Two promises are checked: no available replica goes before its replacement is available, and work
that runs to completion runs exactly once.

python -m tests.simulation.hub_histories [COUNT [FIRST_SEED]]
"""

import sys
from contextlib import closing, contextmanager
from copy import deepcopy
from itertools import count
from random import Random

from restow.migration.decide import decide
from restow.migration.decision import spec_patch, status_patch
from restow.model.binding import Binding
from restow.model.cluster import Cluster
from restow.model.meta import timestamp
from restow.model.placement import Strategy
from restow.model.traits import Progress, Traits
from restow.model.view import convert
from restow.policy.parts import JobLedger
from restow.scheduling.binding_info import BindingInfo, SchedulerOptions
from restow.scheduling.fleet import Fleet
from tests.scheduling import builders
from tests.scheduling.builders import binding_tree, cluster_tree, merged, only, room_of, spread
from tests.simulation import histories, propagator
from tests.simulation.scheduler import Scheduler
from tests.simulation.world import BrokenPromiseError

NAMES = "abcd"
OPTIONS = SchedulerOptions(move_timeout=90, status_lag=12, reservation_ttl=60)
STRATEGIES = [builders.DYNAMIC, builders.AGGREGATED, builders.EQUAL, builders.DUPLICATED]
KINDS = {
    "server": Traits(counts_available=True, counts_updated=True),
    "job": Traits(runs_to_completion=True),
    "indexed job": Traits(runs_to_completion=True, indivisible=True),
    "gang": Traits(runs_to_completion=True, indivisible=True),
}

_TICK = 2
_HEARD_WITHIN = 16
_SETTLES_WITHIN = 6000
_GANG = [{"name": "head", "replicas": 1}, {"name": "workers", "replicas": 3}]


class World:
    def __init__(self, random):
        self.random, self.now, self.log, self._uids = random, builders.NOW, [], count()
        self.kind = random.choice(
            ["server", "server", "server", "job", "job", "indexed job", "gang"]
        )
        self.traits, self.min_ready_seconds = KINDS[self.kind], random.choice([0, 8])
        self.completions = 1 if self.kind == "gang" else random.randint(6, 12)
        self.strategy = random.choice(STRATEGIES)
        self.joined, self.copies, self.failing = {}, {}, set()
        self.ledger, self.deleted, self.runs = JobLedger(), {}, []
        self.backup, self.was_restored = None, False
        self.scheduler = Scheduler(self._decide, self.now, self.traits.runs_to_completion)
        self.asked_before = []
        """Until when it had each earlier number of replicas."""
        self.relies_on_propagator = False
        """Until the hub's word may be wrong, the scheduler must keep the replicas by itself."""
        for name in NAMES:
            self.join(name)
        spec = {"components": _GANG} if self.kind == "gang" else {"replicas": random.randint(1, 6)}
        self.bind({"placement": _placement(self)} | spec)

    @property
    def serves(self):
        return self.kind == "server"

    @property
    def joined_copies(self):
        return {name: copy for name, copy in self.copies.items() if name in self.joined}

    @property
    def available(self):
        return sum(copy.available for copy in self.copies.values())

    def new_uid(self):
        return f"{next(self._uids):08}"

    def cluster(self, name):
        return self.fleet.clusters[self.fleet.index[name]]

    def join(self, name):
        self.joined[name] = merged(cluster_tree(name), {"metadata": {"uid": self.new_uid()}})
        self.change(name, {})

    def change(self, name, patch):
        """None deletes the Cluster."""
        self.joined[name] = patch is not None and merged(self.joined[name], patch)
        self.joined = {name: tree for name, tree in self.joined.items() if tree}
        self.fleet = Fleet(convert(tree, Cluster) for tree in self.joined.values())

    def bind(self, spec):
        more = {"components": spec["components"]} if "components" in spec else {}
        tree = binding_tree(spec.get("replicas"), spec["placement"], kind="Flow", **more)
        self.store(merged(tree, {"metadata": {"uid": self.new_uid()}}))
        self.note(f"a new binding of a {self.kind} of {self.completions}: {spec}")
        propagator.adopt_unknown_copies(self)

    def store(self, tree):
        self.tree, self.binding = tree, convert(tree, Binding)

    def write(self, who, tree):
        shares, changed = self.binding.shares, tree["spec"] != self.tree["spec"]
        generation = self.tree["metadata"]["generation"] + changed
        self.store(merged(tree, {"metadata": {"generation": generation}}))
        if shares != self.binding.shares:
            self.note(f"{who} wrote {self.binding.shares}")

    def note(self, text):
        running = {name: copy.status for name, copy in self.copies.items()}
        self.log.append(f"{self.now - builders.NOW:.0f} {text}    {running}")

    def fail(self, text):
        self.note(text)
        raise BrokenPromiseError("\n".join(self.log[-60:]))

    @contextmanager
    def keeping_replicas(self, name):
        lag = 0 if self.relies_on_propagator else _HEARD_WITHIN  # the scheduler hears late
        before = [0, *(copy.available_for(lag) for copy in self.copies.values())]
        yield
        after = [0, *(copy.available for copy in self.copies.values())]
        asked = [n for until, n in self.asked_before if self.now < until + _HEARD_WITHIN]
        # A whole copy has been replaced once the others serve as well as the best one did.
        are_copies = self.binding.spec.placement.strategy is Strategy.DUPLICATED
        owed = min(max(before) if are_copies else sum(before), self.binding.spec.replicas, *asked)
        if sum(after) < owed:
            self.fail(f"{name} took available replicas from {sum(before)} to {sum(after)}")

    def starting(self, name, copy):
        self.copies[name] = copy
        self.runs.append((name, copy))

    def removing(self, name):
        progress = self.copies.pop(name).progress
        if progress is Progress.STARTED:
            self.fail(f"unfinished work was removed from {name}")
        if progress is Progress.FINISHED:
            self.backup = None  # nothing could tell a hub from before this that it had run

    def run(self, seconds):
        for _ in range(0, seconds, _TICK):
            self.now += _TICK
            for name, copy in self.copies.items():
                copy.tick(_TICK, name in self.failing)
            turns = [self._propagate, self._report, self._schedule]
            for turn in self.random.sample(turns, 3):
                if self.random.random() < 0.7:
                    turn()
            if not self.serves:
                self._check_runs()

    def _propagate(self):
        propagator.adopt_unknown_copies(self)
        if self.serves:
            propagator.follow_taints(self)
        for name in [name for name in self.joined if self.random.random() < 0.7]:
            (propagator.dispatch_server if self.serves else propagator.dispatch_batch)(self, name)
            used = name in self.copies or name in self.deleted or name in self.binding.shares
            if self.cluster(name).deleting and not used:
                self.change(name, None)

    def _report(self):
        entries = [
            {"clusterName": name, "applied": True, "status": copy.status}
            for name, copy in sorted(self.joined_copies.items())
        ]
        if entries != self.tree["status"].get("aggregatedStatus"):
            self.store(merged(self.tree, {"status": {"aggregatedStatus": entries}}))

    def _schedule(self):
        self.scheduler.run(self.now, self.fleet, [self.binding])

    def _decide(self, _key):
        entries = self.tree["status"].get("aggregatedStatus", ())
        progress = (
            None if self.serves else {e["clusterName"]: e["status"]["progress"] for e in entries}
        )
        info = BindingInfo(
            options=OPTIONS, traits=self.traits, progress=progress, finished=self.ledger.finished
        )
        room = room_of(self.fleet, {name: 8 - self.binding.shares.get(name, 0) for name in NAMES})
        decision = decide(self.binding, self.fleet, room, info, self.now)
        if patch := spec_patch(self.binding, decision):
            self.write(f"the scheduler ({decision.cause})", merged(self.tree, patch))
        if patch := status_patch(self.binding, decision, self.now):
            self.store(merged(self.tree, patch))
        return decision, self.binding

    def _check_runs(self):
        begun = [(name, copy) for name, copy in self.runs if copy.tenths]
        if self.strategy is builders.DUPLICATED:
            if len({name for name, _ in begun}) < len(begun):
                self.fail("work ran twice in one member")
        elif sum(copy.completions for _, copy in begun) > self.completions:
            self.fail("work ran twice")
        if self.traits.indivisible and any(c.completions < self.completions for _, c in begun):
            self.fail("what is indivisible was divided")
        if self.ledger.finished and self.work_left() > 0:
            self.fail("it counts as finished with work undone")

    def work_left(self):
        return 10 * self.completions - sum(copy.tenths for _, copy in self.runs)

    def unsettled(self):
        binding = self.binding
        if not self.serves:
            is_done = self.ledger.finished and self.work_left() <= 0
            return None if is_done else f"its work is never done: {binding.state.run} {self.ledger}"
        running = {name: copy.available for name, copy in self.copies.items()}
        if running != binding.shares or not binding.state.settled or binding.state.spread_unmet:
            return f"it does not come to rest: {binding.state}"
        short = self.available < binding.spec.replicas
        if short or binding.scheduled is None or binding.scheduled.status != "True":
            return f"it is not placed: {binding.scheduled}"
        return None


def _placement(world):
    random = world.random
    names = random.sample(NAMES, random.randint(1, 4))
    bounds = [{}, {}, spread(cluster=(1, 1)), *([spread(cluster=(2, 2))] if len(names) > 1 else [])]
    return world.strategy | only(*names) | random.choice(bounds)


def _edit(world, **spec):
    world.asked_before.append((world.now, world.binding.spec.replicas))
    world.write("an edit", world.tree | {"spec": world.tree["spec"] | spec})
    world.note(f"edited: {spec}")


def _edit_policy(world, _name):
    if world.serves:
        world.strategy = world.random.choice(STRATEGIES)
    _edit(world, placement=_placement(world))


def _scale(world, _name):
    if world.kind != "gang":
        _edit(world, replicas=world.random.randint(0, 6))


def _rebalance(world, _name):
    _edit(world, rescheduleTriggeredAt=timestamp(world.now))


def _fail_new_pods(world, name):
    world.failing ^= {name}
    world.note(f"new pods fail in {sorted(world.failing)}")


def _taint(world, name):
    if name in world.joined:
        taint = {"key": "down", "effect": "NoExecute", "timeAdded": timestamp(world.now)}
        world.change(
            name, {"spec": {"taints": None if world.cluster(name).spec.taints else [taint]}}
        )
        world.note(f"{name} has the taints {world.cluster(name).spec.taints}")


def _unjoin(world, name):
    if name in world.joined:
        world.change(name, {"metadata": {"deletionTimestamp": timestamp(world.now)}})
        world.note(f"{name} is unjoined")


def _force_unjoin_and_join(world, name):
    if name in world.joined:
        world.note(f"{name} is unjoined by force")
        world.relies_on_propagator = True
        world.change(name, None)
        world.run(world.random.choice([0, 4, 30]))
    world.join(name)
    world.note(f"{name} joins")


def _delete_binding(world, _name):
    world.relies_on_propagator = True
    world.bind(world.tree["spec"])


def _back_up(world, _name):
    world.backup = deepcopy(world.tree), world.ledger
    world.note("the hub is backed up")


def _restore(world, _name):
    if world.backup:
        tree, world.ledger = world.backup
        world.relies_on_propagator, world.was_restored, world.deleted = True, True, {}
        world.store(tree)
        world.note(f"the hub is restored to {world.binding.shares}")


_HAPPENINGS = {
    _edit_policy: 5,
    _scale: 3,
    _rebalance: 1,
    _fail_new_pods: 3,
    _taint: 2,
    _unjoin: 2,
    _force_unjoin_and_join: 2,
    _delete_binding: 2,
    _back_up: 1,
    _restore: 2,
}


def play(seed):
    random = Random(seed)
    world = World(random)
    with closing(world.scheduler):
        _play(world, random)
    return world


def _play(world, random):
    world.failing = set(random.sample(NAMES, random.choice([0, 0, 2, 4])))
    world.run(random.choice([4, 10, 30]))
    _back_up(world, "")
    for _ in range(random.randint(2, 8)):
        happening = random.choices(list(_HAPPENINGS), _HAPPENINGS.values())[0]
        happening(world, random.choice(NAMES))
        world.run(random.choice([0, 2, 4, 10, 30, 120] if world.serves else [0, 2, 4, 10]))
    _mend(world)
    ended = world.now
    while why := world.unsettled():
        if world.now > ended + _SETTLES_WITHIN:
            world.fail(why)
        world.run(20)
        if world.was_restored:
            propagator.run_lost_parts_again(world)
    world.run(20)


def _mend(world):
    world.failing = set()
    for name in NAMES:
        if name not in world.joined or world.cluster(name).deleting:
            _force_unjoin_and_join(world, name)
        world.change(name, {"spec": {"taints": None}})
    if world.kind != "gang" and not world.binding.spec.replicas:
        _edit(world, replicas=2)
    world.note("all is mended")


if __name__ == "__main__":
    sys.exit(histories.main(*map(int, sys.argv[1:]), play=play))
