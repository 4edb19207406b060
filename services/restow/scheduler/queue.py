"""The scheduling queue: which bindings the scheduler decides, and what wakes each of them.

A binding is queued when it changes, or when a cluster changes in more than its room. The cycle
takes it, and it passes through the `InFlight` states. Its decision then leaves it with a set of
`Wait` states, which name the other events that queue it again.
"""

import asyncio
from collections.abc import Collection, Iterable
from enum import Enum, Flag, auto

from prometheus_client import Counter, Gauge

from restow.hub.informers import Hub, reshaped
from restow.hub.workloads import target_of
from restow.migration.decision import Decision
from restow.migration.run_once import has_open_parts
from restow.model.binding import Binding
from restow.model.cluster import Cluster
from restow.model.meta import Key
from restow.runtime.backoff import Backoff
from restow.runtime.clock import Clock
from restow.runtime.queue import WorkQueue
from restow.runtime.tasks import running
from restow.scheduling.target import Reason
from restow.scheduling.triggers import is_schedulable

_SHORTEST_INTERVAL, _LONGEST_INTERVAL = 0.05, 10.0
_INTERVAL_PER_SECOND_OF_WORK, _INTERVAL_PER_BINDING = 3, 0.005
_SWEEP_CHUNK = 2000
_GATHER_PROGRESS = 0.5

_WAITING = Gauge("restow_scheduler_waiting_bindings", "Bindings that wait for room or a cluster.")
_MOVING = Gauge("restow_scheduler_moving_bindings", "Bindings with a move under way.")
_INCOMING = Counter(
    "karmada_scheduler_queue_incoming_bindings", "Bindings queued, by what queued them.", ["event"]
)
_ADDED = _INCOMING.labels("BindingAdd")
_UPDATED = _INCOMING.labels("BindingUpdate")
_FAILED = _INCOMING.labels("ScheduleAttemptFailure")
_POLICY_CHANGED = _INCOMING.labels("PolicyChanged")
_CLUSTER_CHANGED = _INCOMING.labels("ClusterChanged")
_ROOM_CHANGED = _INCOMING.labels("RoomChanged")


class InFlight(Enum):
    DECIDING = auto()
    DECIDING_ON_STALE_ROOM = auto()  # room has appeared that its estimates may not include
    WRITING = auto()


class Wait(Flag):
    NOTHING = 0
    ROOM = auto()  # for more room, or for the next step of a related binding
    UNSCHEDULABLE = auto()  # goes with ROOM if the decision failed; only a metric reads it
    BLOCKED = auto()  # a requested move has not begun, or a Job is suspended
    MOVING = auto()
    STATUS = auto()  # for a member's report, although no move is under way


_WOKEN_BY_STATUS = Wait.MOVING | Wait.STATUS
_WOKEN_BY_SETTINGS = Wait.ROOM | Wait.BLOCKED | Wait.MOVING


class Relabel(Enum):
    """A cluster that holds a share of the binding has changed its labels, region or zones."""

    PENDING = auto()
    TAKEN = auto()  # a decision has been told of it


class SchedulingQueue:
    def __init__(self, hub: Hub, name: str, backoff: Backoff, clock: Clock) -> None:
        self._hub, self._name, self._clock = hub, name, clock
        self.active = WorkQueue[Key]("scheduler", backoff, clock)
        self.relabelled: dict[Key, Relabel] = {}
        self._in_flight: dict[Key, InFlight] = {}
        self._waits: dict[Key, Wait] = {}
        self._relabelled_clusters: set[str] = set()
        self._room_appeared, self._fleet_reshaped = asyncio.Event(), asyncio.Event()
        _WAITING.set_function(lambda: len(self._waiting_for(Wait.UNSCHEDULABLE)))
        _MOVING.set_function(lambda: len(self._waiting_for(Wait.MOVING)))

    async def run(self) -> None:
        hub = self._hub
        hub.clusters.subscribe(self._cluster_changed)
        self._fleet_reshaped.clear()
        hub.bindings.subscribe(self._binding_changed)
        hub.on_change(self._settings_changed)
        hub.reservations.on_room = self.room_appeared
        async with running(self._requeue_when_room_appears()):
            await self._requeue_when_fleet_is_reshaped()

    def room_appeared(self) -> None:
        self._room_appeared.set()

    def schedulable(self, key: Key) -> Binding | None:
        """The binding, if it is ours to decide and its newest version can be read."""
        binding = self._hub.bindings.get(key)
        usable = binding and is_schedulable(binding) and not self._hub.bindings.problem(key)
        return binding if binding and usable and binding.belongs_to(self._name) else None

    def follows_progress(self, binding: Binding) -> bool:
        """Whether the workload runs to completion, and has parts that have not finished."""
        may = self._hub.interpreter.may_run_to_completion(target_of(binding))
        return may and has_open_parts(binding)

    async def take(self, limit: int) -> list[Key]:
        """Wait for queued bindings. Each must end in `done`, `postponed` or `failed`."""
        keys = await self.active.take(limit)
        self._in_flight.update(dict.fromkeys(keys, InFlight.DECIDING))
        self.relabelled.update(dict.fromkeys(self.relabelled.keys() & keys, Relabel.TAKEN))
        return keys

    def decided(self, key: Key, decision: Decision) -> None:
        """Record what the binding waits for. Its write, if any, starts now."""
        if decision.waits_for_room and self._in_flight.get(key) is InFlight.DECIDING_ON_STALE_ROOM:
            # Calling room_appeared instead would make its next decision stale too, for ever.
            self._add([self.schedulable(key)], _ROOM_CHANGED, urgent=False)
        self._in_flight[key] = InFlight.WRITING
        self._waits.pop(key, None)
        if waits := _waits_after(decision):
            self._waits[key] = waits
        if decision.wake_at is not None:
            self.active.add_after(key, max(decision.wake_at - self._clock(), 0) + 0.01)

    def done(self, key: Key, written: Binding | None) -> None:
        """`written` is the binding as the decision left it, or None if it is no longer ours."""
        self._in_flight.pop(key, None)
        self.active.done(key)
        if written is None:
            self._waits.pop(key, None)
        is_told = self.relabelled.get(key) is Relabel.TAKEN
        if is_told and self._waits_for(key, Wait.ROOM | Wait.BLOCKED):
            self.relabelled[key] = Relabel.PENDING
        elif is_told:
            del self.relabelled[key]
        if written:
            self._binding_changed(written, self._hub.bindings.get(key))

    def postponed(self, key: Key) -> None:
        """Release a binding whose workload is still being read. `requeue` brings it back."""
        self._in_flight.pop(key, None)
        self.active.done(key)

    def requeue(self, key: Key) -> None:
        self._add([self._hub.bindings.get(key)], _UPDATED, urgent=True)

    def failed(self, key: Key, error: Exception) -> None:
        self._in_flight.pop(key, None)
        binding = self._hub.bindings.get(key)
        _FAILED.inc()
        self.active.failed(key, error, _priority(binding, urgent=True) if binding else 0)

    def _binding_changed(self, old: Binding | None, new: Binding | None) -> None:
        binding = new or old
        assert binding
        if self._in_flight.get(key := binding.key) is InFlight.WRITING:
            return  # `done` tells our own write from the writes of others
        if new is None or not new.belongs_to(self._name):
            if key in self._waits:
                self.active.add(key)
        elif old is None:
            behind = new.status.scheduler_observed_generation != new.metadata.generation
            self._add([new], _ADDED, urgent=behind)
        elif not same_but_for_status(old, new) or (
            self._waits_for(key, _WOKEN_BY_STATUS)
            and old.status.aggregated_status != new.status.aggregated_status
        ):
            self._add([new], _UPDATED, urgent=True)
        elif self.follows_progress(new) and (
            old.metadata.resource_version != new.metadata.resource_version
        ):
            self.active.add_after(key, _GATHER_PROGRESS)

    def _settings_changed(self, keys: Collection[Key]) -> None:
        """A policy's settings, the pause or the workload changed. Stable bindings ignore that."""
        affected = [
            key
            for key in keys
            if self._waits_for(key, _WOKEN_BY_SETTINGS)
            or self._in_flight.get(key) not in (None, InFlight.WRITING)
        ]
        self._add(map(self.schedulable, affected), _POLICY_CHANGED, urgent=True)

    def _cluster_changed(self, old: Cluster | None, new: Cluster | None) -> None:
        if reshaped(old, new):
            self._fleet_reshaped.set()
        if old and new and _selectable_fields(old) != _selectable_fields(new):
            self._relabelled_clusters.add(new.name)
        if not (old and new) or old.status != new.status:
            self.room_appeared()

    async def _requeue_when_fleet_is_reshaped(self) -> None:
        while await self._fleet_reshaped.wait():
            self._fleet_reshaped.clear()
            names, self._relabelled_clusters = self._relabelled_clusters, set()
            ours = [binding for binding in self._hub.bindings if binding.belongs_to(self._name)]
            for start in range(0, len(ours), _SWEEP_CHUNK):
                chunk = ours[start : start + _SWEEP_CHUNK]
                for binding in chunk if names else ():
                    if names & binding.shares.keys():
                        self.relabelled.setdefault(binding.key, Relabel.PENDING)
                self._add(chunk, _CLUSTER_CHANGED, urgent=False)
                await asyncio.sleep(0)

    async def _requeue_when_room_appears(self) -> None:
        """Room changes all the time in a busy fleet, so each round backs off by what it cost."""
        clock = self._clock
        while await self._room_appeared.wait():
            self._room_appeared.clear()
            started = clock.monotonic()
            for key, state in self._in_flight.items():
                if state is InFlight.DECIDING:
                    self._in_flight[key] = InFlight.DECIDING_ON_STALE_ROOM
            waiting = map(self.schedulable, self._waiting_for(Wait.ROOM))
            self._add(waiting, _ROOM_CHANGED, urgent=False)
            while len(self.active) and clock.monotonic() - started < _LONGEST_INTERVAL:
                await clock.sleep(_SHORTEST_INTERVAL)
            by_work = _INTERVAL_PER_SECOND_OF_WORK * (clock.monotonic() - started)
            by_count = _INTERVAL_PER_BINDING * len(self._waiting_for(Wait.ROOM))
            await clock.sleep(max(min(by_work, by_count, _LONGEST_INTERVAL), _SHORTEST_INTERVAL))

    def _waits_for(self, key: Key, any_of: Wait) -> bool:
        return key in self._waits and bool(self._waits[key] & any_of)

    def _waiting_for(self, wait: Wait) -> list[Key]:
        return [key for key, waits in self._waits.items() if wait in waits]

    def _add(self, bindings: Iterable[Binding | None], count: Counter, urgent: bool) -> None:
        for binding in filter(None, bindings):
            self.active.add(binding.key, _priority(binding, urgent))
            count.inc()


def same_but_for_status(one: Binding, other: Binding) -> bool:
    a, b = one.metadata, other.metadata
    same_spec = a.uid == b.uid and a.generation == b.generation
    return same_spec and a.annotations == b.annotations and a.labels == b.labels


def _waits_after(decision: Decision) -> Wait:
    state, waits = decision.state, Wait.NOTHING
    if decision.waits_for_room:
        waits |= Wait.ROOM if decision.reason is Reason.SUCCESS else Wait.ROOM | Wait.UNSCHEDULABLE
    if decision.hold or state.request or (state.run and state.run.suspended):
        waits |= Wait.BLOCKED
    if state.move is not None:
        waits |= Wait.MOVING
    if decision.waits_for_status:
        waits |= Wait.STATUS
    return waits


def _priority(binding: Binding, urgent: bool) -> int:
    """Within one `schedulePriority`, a binding that has changed goes before one to recheck."""
    return 2 * binding.spec.schedule_priority.priority + urgent


def _selectable_fields(cluster: Cluster) -> object:
    """The fields that a cluster affinity or a spread constraint reads."""
    return cluster.metadata.labels, cluster.spec.provider, cluster.spec.region, cluster.zones
