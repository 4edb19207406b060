"""A hub and its members on a virtual clock, run by the real decisions of Restow's services."""

import math
from collections import deque
from dataclasses import dataclass, field
from random import Random

from msgspec.structs import replace

from restow.descheduling.failback import decide_failback, wants_failback
from restow.descheduling.stuck import StuckState, judge, take_out
from restow.estimator.stuck.report import report
from restow.migration.decide import decide
from restow.migration.decision import applied
from restow.model.binding import Binding, Counts, MemberStatus
from restow.model.pause import NO_PAUSE
from restow.model.settings import Settings
from restow.scheduling.binding_info import BindingInfo, SchedulerOptions
from restow.scheduling.room import Room
from tests.descheduler.builders import fleet_of, written
from tests.scheduling.builders import with_traits
from tests.simulation.member import Member
from tests.simulation.scheduler import Scheduler
from tests.simulation.workloads import Deployment, Revision, StatefulSet

THRESHOLD = 12
OPTIONS = SchedulerOptions(move_timeout=90, status_lag=12, reservation_ttl=60)
LONGEST_DISPATCH, LONGEST_STATUS = 2, 6


class BrokenPromiseError(AssertionError):
    pass


class Delayed:
    """Delivers in order, and late."""

    def __init__(self, value):
        self.value, self._sent, self._coming = value, value, deque()

    def send(self, value, arrives_at):
        if value != self._sent:
            self._sent = value
            self._coming.append((arrives_at, value))

    def receive(self, now):
        while self._coming and self._coming[0][0] <= now:
            self.value = self._coming.popleft()[1]
        return self.value

    @property
    def busy(self):
        return bool(self._coming)


@dataclass
class Workload:
    name: str
    binding: Binding
    revision: Revision
    settings: Settings
    one_by_one: bool = True
    dispatch: dict[str, Delayed] = field(default_factory=dict)
    status: dict[str, Delayed] = field(default_factory=dict)
    reports: dict[str, Delayed] = field(default_factory=dict)
    home_since: float | None = None
    told_settings: tuple | None = None
    wanted: list[tuple[float, int]] = field(default_factory=lambda: [(0, 0)])
    """When its replicas changed, and to what. Growth counts once it has been placed."""
    losses: list[tuple[float, int]] = field(default_factory=list)
    """Ready pods that a fault or a rollout took, of which the hub hears late."""

    @property
    def stateful(self):
        return self.binding.spec.resource.kind == "StatefulSet"


class World:
    def __init__(self, random: Random, members: dict[str, Member], workloads: list[Workload]):
        self.random, self.members, self.workloads = random, members, workloads
        self.fleet, self.now, self.pause = fleet_of(*members), 1000.0, NO_PAUSE
        self.down_until = {"scheduler": 0, "descheduler": 0}
        self.log, self.last_write, self.takeouts = [], self.now, 0
        self.scheduler, self._told_capacity = Scheduler(self._decide, self.now), None
        for workload in workloads:
            for name, member in members.items():
                copy = Deployment(workload.revision)
                if workload.stateful:
                    copy = StatefulSet(workload.revision, one_by_one=workload.one_by_one)
                member.copies[workload.name] = copy
                workload.dispatch[name] = Delayed((0, workload.revision))
                workload.status[name], workload.reports[name] = Delayed(None), Delayed(None)

    def note(self, text):
        self.log.append(f"{self.now:.0f} {text}")

    def fail(self, workload, text):
        raise BrokenPromiseError(
            "\n".join([*self.log[:80], f"{self.now:.0f} {workload.name}: {text}"])
        )

    def ready(self, workload):
        return sum(each.copies[workload.name].ready(self.now) for each in self.members.values())

    def tick(self, seconds=1):
        self.now += seconds
        for workload in self.workloads:
            self._dispatch(workload)
        self.losing(lambda: [member.tick(self.now) for member in self.members.values()])
        for workload in self.workloads:
            self._collect(workload)
        services = [("scheduler", self._schedule), ("descheduler", self._deschedule)]
        self.random.shuffle(services)
        for name, decide_all in services:
            if self.now >= self.down_until[name]:
                decide_all()

    def losing(self, act):
        before = [self.ready(workload) for workload in self.workloads]
        act()
        for workload, ready in zip(self.workloads, before, strict=True):
            if (lost := ready - self.ready(workload)) > 0:
                workload.losses.append((self.now, lost))

    @property
    def busy(self):
        """Whether anything is on its way, so that the clock may not jump."""
        lines = (w.dispatch for w in self.workloads), (w.status for w in self.workloads)
        pods = (pod for member in self.members.values() for pod in member.pods)
        return any(line.busy for each in lines for one in each for line in one.values()) or any(
            self.now - 2 <= pod.ready_at < math.inf for pod in pods
        )

    def room(self, workload, promised=()):
        """As the estimators tell it, with the scheduler's reservations."""
        room = {}
        for name, member in self.members.items():
            reserved = [cpu for cluster, cpu in promised if cluster == name]
            for other in self.workloads:
                missing = other.binding.shares.get(name, 0) - len(member.copies[other.name].pods)
                reserved += [other.revision.cpu] * missing
            if self.now >= member.estimator_down_until:
                room[name] = member.room(workload.revision.cpu, reserved)
        return Room(self.fleet.column(room))

    def info(self, workload):
        return with_traits(
            BindingInfo(workload.settings, pause=self.pause, options=OPTIONS), workload.binding
        )

    def _dispatch(self, workload):
        for name, line in workload.dispatch.items():
            wanted = workload.binding.shares.get(name, 0), workload.revision
            line.send(wanted, self.now + self.random.randint(0, LONGEST_DISPATCH))
            copy = self.members[name].copies[workload.name]
            share, copy.revision = line.receive(self.now)
            if share != copy.asked:
                before = self.ready(workload)
                copy.scale(share, self.now)
                self._check_removal(workload, before)

    def _check_removal(self, workload, before):
        after, horizon = self.ready(workload), self.now - LONGEST_STATUS - 2 * LONGEST_DISPATCH - 2
        if after >= before:
            return
        earlier = [replicas for at, replicas in workload.wanted if at < horizon][-1:]
        asks = min(earlier + [replicas for at, replicas in workload.wanted if at >= horizon])
        unheard = sum(count for at, count in workload.losses if at >= horizon)
        if after + unheard < asks - self._allowance(workload):
            self.fail(workload, f"a new share took ready replicas from {before} to {after}")

    def _allowance(self, workload):
        """What the workload's own kind gives up."""
        copies = [member.copies[workload.name] for member in self.members.values()]
        if workload.stateful:
            # Its successor starts only after a replica has stopped, and scaling goes by ordinal.
            return 1 + sum(copy.asked - copy.ready(self.now) for copy in copies)
        return sum(len(c.pods) - c.ready(self.now) for c in copies if len(c.sets) > 1)

    def _collect(self, workload):
        statuses = []
        for name, member in self.members.items():
            copy, status = member.copies[workload.name], None
            if copy.asked or copy.pods:
                ready = copy.ready(self.now)
                counts = Counts(len(copy.pods), ready, ready, copy.updated())
                status = MemberStatus(name, True, "", counts)
            line = workload.status[name]
            line.send(status, self.now + self.random.randint(0, LONGEST_STATUS))
            statuses.append(line.receive(self.now))
            stalled = copy.refused or any(not pod.node for pod in copy.pods)
            found = report(copy.workload_pods()) if stalled else None
            workload.reports[name].send(found, self.now + self.random.randint(0, 1))
        binding = workload.binding
        if (aggregated := tuple(filter(None, statuses))) != binding.status.aggregated_status:
            status = replace(binding.status, aggregated_status=aggregated)
            workload.binding = replace(binding, status=status)

    def restart_scheduler(self):
        self.scheduler.close()
        self.scheduler = Scheduler(self._decide, self.now)

    def _schedule(self):
        if (capacity := self._capacity()) != self._told_capacity:
            self._told_capacity = capacity
            self.scheduler.room_appeared()
        for workload in self.workloads:
            if (settings := (self.pause, workload.revision)) != workload.told_settings:
                workload.told_settings = settings
                self.scheduler.settings_changed(workload.binding.key)
        self.scheduler.run(self.now, self.fleet, [each.binding for each in self.workloads])

    def _capacity(self):
        """Everything that the estimators' answers depend on. They announce each change."""
        return [each.binding.shares for each in self.workloads], [
            (self.now < one.estimator_down_until, one.quota, dict(one.nodes), _placed(one))
            for one in self.members.values()
        ]

    def _decide(self, key):
        workload = next(each for each in self.workloads if each.binding.key == key)
        binding = workload.binding
        decision = decide(binding, self.fleet, self.room(workload), self.info(workload), self.now)
        why = " ".join([str(decision.cause), *(event.reason for event in decision.events)])
        self._write(workload, applied(binding, decision, self.now), f"scheduler ({why})")
        replicas = binding.spec.replicas
        placed = min(sum(decision.shares.values()), sum(decision.target.values()))
        if placed >= replicas > workload.wanted[-1][1]:
            workload.wanted.append((self.now, replicas))
        return decision, workload.binding

    def _deschedule(self):
        promised = []
        for workload in self.workloads:
            takeout = self._take_out(workload, promised) or self._go_home(workload, promised)
            if takeout:
                self.takeouts += 1
                binding = written(workload.binding, takeout)
                self._write(workload, binding, f"descheduler ({takeout.state.request})")
                cpu = workload.revision.cpu
                promised += [(c, cpu) for c, n in takeout.destinations.items() for _ in range(n)]

    def _take_out(self, workload, promised):
        binding, info = workload.binding, self.info(workload)
        findings = [
            judge(binding, info, name, found, THRESHOLD, self.now)
            for name, line in workload.reports.items()
            if (found := line.receive(self.now))
            and self.now >= self.members[name].estimator_down_until
        ]
        if not any(found.verdict is StuckState.DUE for found in findings):
            return None
        room = self.room(workload, promised)
        takeout = take_out(binding, self.fleet, room, info, findings, THRESHOLD, self.now)
        if takeout:
            self._check_takeout(workload, takeout)
        return takeout

    def _check_takeout(self, workload, takeout):
        if self.pause.fleet or self.pause.clusters & {*takeout.taken, *takeout.destinations}:
            self.fail(workload, "moved while paused")
        for name, share in takeout.shares.items():
            copy = self.members[name].copies[workload.name]
            lowered = share < workload.binding.shares[name]
            if share > workload.binding.shares[name]:
                self.fail(workload, "the descheduler raised a share")
            if lowered and not workload.reports[name].busy and copy.asked > share:
                placed = [pod for pod in copy.pods if pod.node]
                if len(placed) > share or any(pod.slot >= share for pod in placed):
                    self.fail(workload, f"the descheduler took a pod with a node out of {name}")
                if len({pod.revision for pod in copy.pods}) > 1 and copy.runs_old_pods():
                    self.fail(workload, f"the descheduler lowered {name} during a rollout")

    def _go_home(self, workload, promised):
        binding, since, workload.home_since = workload.binding, workload.home_since, None
        if not wants_failback(binding, self.fleet, workload.settings.failback_after):
            return None
        room, info = self.room(workload, promised), self.info(workload)
        found = decide_failback(binding, self.fleet, room, info, since, self.now)
        workload.home_since = None if found.request else found.since
        return found.request

    def _write(self, workload, binding, who):
        old, workload.binding = workload.binding, binding
        moves = (
            (old.state.move is None, old.state.request),
            (
                binding.state.move is None,
                binding.state.request,
            ),
        )
        if old.shares != binding.shares or moves[0] != moves[1]:
            self.last_write = self.now
            members = self.members.items()
            ready = {name: each.copies[workload.name].ready(self.now) for name, each in members}
            self.note(f"{workload.name}: {who} wrote {binding.shares}; ready {ready}")


def _placed(member):
    return [(pod.node, pod.revision) for pod in member.pods]
