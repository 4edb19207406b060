"""Which bindings the scheduler must look at, and when."""

import asyncio
import time
from collections.abc import Collection, Iterable

from prometheus_client import Counter

from restow.hub.informers import Hub, reshaped
from restow.hub.workloads import target_of
from restow.migration.decision import Decision
from restow.migration.run_once import has_open_parts
from restow.model.binding import Binding
from restow.model.cluster import Cluster
from restow.model.meta import Key
from restow.runtime.backoff import Backoff
from restow.runtime.queue import WorkQueue
from restow.runtime.tasks import running
from restow.scheduler import metrics
from restow.scheduling.target import Reason
from restow.scheduling.triggers import is_schedulable

_SHORTEST_REST = 0.05
_LONGEST_REST = 10.0
_REST_PER_WORK = 3
_SWEEP_CHUNK = 2000
_GATHER_PROGRESS = 0.5


class SchedulingQueue:
    def __init__(self, hub: Hub, name: str, backoff: Backoff) -> None:
        self.queue = WorkQueue[Key]("scheduler", backoff)
        self.relabelled: set[Key] = set()
        """Bindings with a share in a cluster whose labels or fields were seen to change."""
        self._hub, self._name = hub, name
        self._waiting: set[Key] = set()
        self._short: set[Key] = set()
        """Those of the waiting that lack room, and not only a peer's next step."""
        self._held: set[Key] = set()
        """Those that a change of a setting, a pause or their resource may set going."""
        self._moving: set[Key] = set()
        self._awaiting_status: set[Key] = set()
        """Those whose next step depends on what their members report."""
        self._deciding: set[Key] = set()
        self._overtaken: set[Key] = set()
        """Those being decided whose answers may lack room that has appeared since."""
        self._writing: set[Key] = set()
        self._relabelled_clusters: set[str] = set()
        self._relabelled_when_taken: set[Key] = set()
        self._room, self._shape = asyncio.Event(), asyncio.Event()
        metrics.WAITING.set_function(self._short.__len__)
        metrics.MOVING.set_function(self._moving.__len__)

    async def run(self) -> None:
        hub = self._hub
        hub.clusters.subscribe(self._cluster_changed)
        self._shape.clear()
        hub.bindings.subscribe(self._binding_changed)
        hub.on_change(self._facts_changed)
        hub.reservations.on_room = self.room_appeared
        async with running(self._wake_waiting()):
            await self._sweep_on_new_shapes()

    def room_appeared(self) -> None:
        self._room.set()

    def ours(self, key: Key) -> Binding | None:
        """None also while the newest version cannot be read: any write would be refused."""
        binding = self._hub.bindings.get(key)
        usable = binding and is_schedulable(binding) and not self._hub.bindings.problem(key)
        return binding if binding and usable and binding.belongs_to(self._name) else None

    def follows_progress(self, binding: Binding) -> bool:
        """Whether it is work that runs to completion, with parts that have not finished."""
        may = self._hub.interpreter.may_run_to_completion(target_of(binding))
        return may and has_open_parts(binding)

    async def take(self, limit: int) -> list[Key]:
        keys = await self.queue.take(limit)
        self._deciding.update(keys)
        self._relabelled_when_taken.update(self.relabelled.intersection(keys))
        return keys

    def decided(self, key: Key, decision: Decision) -> None:
        """Note what the binding waits for. Its write, if any, starts now."""
        if key in self._overtaken and decision.waits_for_room:
            # It alone: to wake all would overtake its next decision too, and so on for ever.
            self._add([self.ours(key)], metrics.ROOM_CHANGED, urgent=False)
        self._not_deciding(key)
        self._writing.add(key)
        _mark(self._waiting, key, decision.waits_for_room)
        _mark(self._short, key, decision.waits_for_room and decision.reason is not Reason.SUCCESS)
        is_suspended = bool(decision.state.run and decision.state.run.suspended)
        _mark(self._held, key, bool(decision.hold or decision.state.request or is_suspended))
        _mark(self._moving, key, decision.state.move is not None)
        awaits = decision.state.move is not None or decision.waits_for_status
        _mark(self._awaiting_status, key, awaits)
        if decision.wake_at is not None:
            self.queue.add_after(key, max(decision.wake_at - time.time(), 0) + 0.01)

    def done(self, key: Key, written: Binding | None) -> None:
        """`written` is the binding as the decision left it. None if it is not ours any more."""
        self._not_deciding(key)
        self._writing.discard(key)
        self.queue.done(key)
        if written is None:
            for keys in (
                self._waiting,
                self._short,
                self._held,
                self._moving,
                self._awaiting_status,
            ):
                keys.discard(key)
        if key in self._relabelled_when_taken and not (key in self._waiting or key in self._held):
            self.relabelled.discard(key)
        self._relabelled_when_taken.discard(key)
        if written:
            self._binding_changed(written, self._hub.bindings.get(key))

    def postponed(self, key: Key) -> None:
        """Until `again`."""
        self._not_deciding(key)
        self.queue.done(key)

    def again(self, key: Key) -> None:
        self._add([self._hub.bindings.get(key)], metrics.UPDATED, urgent=True)

    def failed(self, key: Key, error: Exception) -> None:
        self._not_deciding(key)
        self._writing.discard(key)
        binding = self._hub.bindings.get(key)
        metrics.FAILED.inc()
        self.queue.failed(key, error, _priority(binding, urgent=True) if binding else 0)

    def _not_deciding(self, key: Key) -> None:
        self._deciding.discard(key)
        self._overtaken.discard(key)

    def _binding_changed(self, old: Binding | None, new: Binding | None) -> None:
        binding = new or old
        assert binding
        if (key := binding.key) in self._writing:
            return  # `done` tells our own writes from those of others
        if new is None or not new.belongs_to(self._name):
            if key in self._waiting or key in self._held or key in self._awaiting_status:
                self.queue.add(key)
        elif old is None:
            behind = new.status.scheduler_observed_generation != new.metadata.generation
            self._add([new], metrics.ADDED, urgent=behind)
        elif input_of(old) != input_of(new) or (
            key in self._awaiting_status
            and old.status.aggregated_status != new.status.aggregated_status
        ):
            self._add([new], metrics.UPDATED, urgent=True)
        elif self.follows_progress(new) and _version(old) != _version(new):
            self.queue.add_after(key, _GATHER_PROGRESS)

    def _facts_changed(self, keys: Collection[Key]) -> None:
        """Settings, templates and pauses matter only to a binding that is not at rest."""
        restless = self._waiting, self._held, self._moving, self._deciding
        chosen = [key for key in keys if any(key in each for each in restless)]
        self._add(map(self.ours, chosen), metrics.POLICY_CHANGED, urgent=True)

    def _cluster_changed(self, old: Cluster | None, new: Cluster | None) -> None:
        if reshaped(old, new):
            self._shape.set()
        if old and new and _place(old) != _place(new):
            self._relabelled_clusters.add(new.name)
        if not (old and new) or old.status != new.status:
            self.room_appeared()

    async def _sweep_on_new_shapes(self) -> None:
        while await self._shape.wait():
            self._shape.clear()
            names, self._relabelled_clusters = self._relabelled_clusters, set()
            ours = [binding for binding in self._hub.bindings if binding.belongs_to(self._name)]
            for start in range(0, len(ours), _SWEEP_CHUNK):
                chunk = ours[start : start + _SWEEP_CHUNK]
                if names:
                    self.relabelled.update(one.key for one in chunk if names & one.shares.keys())
                self._add(chunk, metrics.CLUSTER_CHANGED, urgent=False)
                await asyncio.sleep(0)

    async def _wake_waiting(self) -> None:
        """Room changes all the time in a busy fleet, so this rests in step with what it costs."""
        while await self._room.wait():
            self._room.clear()
            started = time.monotonic()
            self._overtaken.update(self._deciding)
            self._add(map(self.ours, self._waiting), metrics.ROOM_CHANGED, urgent=False)
            while len(self.queue) and time.monotonic() - started < _LONGEST_REST:
                await asyncio.sleep(_SHORTEST_REST)
            worked = time.monotonic() - started
            earned = min(_REST_PER_WORK * worked, len(self._waiting) * 0.005, _LONGEST_REST)
            await asyncio.sleep(max(earned, _SHORTEST_REST))

    def _add(self, bindings: Iterable[Binding | None], count: Counter, urgent: bool) -> None:
        for binding in filter(None, bindings):
            self.queue.add(binding.key, _priority(binding, urgent))
            count.inc()


def _priority(binding: Binding, urgent: bool) -> int:
    """Within one `schedulePriority`, a binding that has changed goes before one to look over."""
    return 2 * binding.spec.schedule_priority.priority + urgent


def input_of(binding: Binding) -> object:
    """Equal for two versions of a binding that differ in their status alone."""
    meta = binding.metadata
    return meta.uid, meta.generation, meta.annotations, meta.labels


def _version(binding: Binding) -> str:
    return binding.metadata.resource_version


def _place(cluster: Cluster) -> object:
    """What a cluster affinity or a spread reads."""
    return cluster.metadata.labels, cluster.spec.provider, cluster.spec.region, cluster.zones


def _mark(keys: set[Key], key: Key, member: bool) -> None:
    (keys.add if member else keys.discard)(key)
