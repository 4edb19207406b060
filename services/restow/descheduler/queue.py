"""Which bindings to look at, and when. A healthy one never gets a turn."""

import asyncio
import math
import time
from collections.abc import Iterable

from restow.descheduler.cycle import Cycle, Turn
from restow.descheduling.failback import wants_failback
from restow.descheduling.patch import withdrawal
from restow.descheduling.stuck import open_gap
from restow.hub.informers import reshaped
from restow.model.binding import Binding
from restow.model.cluster import Cluster
from restow.model.meta import Key
from restow.runtime.queue import WorkQueue
from restow.runtime.tasks import running

_BATCH = 64
_BETWEEN_TRIES_FOR_ROOM = 0.5
_WHILE_HUB_IS_LOST = 0.5


class DeschedulingQueue:
    def __init__(self, cycle: Cycle, queue: WorkQueue[Key]) -> None:
        self._cycle, self._queue, self._hub = cycle, queue, cycle.hub
        self._want_room: set[Key] = set()
        self._room_changed = asyncio.Event()
        self._poll_now = asyncio.Event()
        self._busy = 0.0
        self._hub.bindings.subscribe(self._binding_changed)
        self._hub.on_change(self._consider)
        self._hub.clusters.subscribe(self._cluster_changed)

    def room_changed(self) -> None:
        self._room_changed.set()

    def poll_now(self) -> None:
        self._poll_now.set()

    def lead(self) -> None:
        self._cycle.lead()
        self._consider(binding.key for binding in self._hub.bindings)

    def _look_again(self) -> None:
        for key in self._cycle.board:
            self._queue.add(key)

    async def run(self) -> None:
        async with running(self._retry_for_room(), self._poll()):
            while True:
                await self._run_batch(await self._queue.take(_BATCH))
                await asyncio.sleep(0)

    async def _run_batch(self, keys: list[Key]) -> None:
        pauses = self._hub.pauses.watch
        while not (self._hub.live and (pauses.live or pauses.forbidden)):
            await asyncio.sleep(_WHILE_HUB_IS_LOST)
        self._want_room.difference_update(keys)
        started = time.monotonic()
        try:
            turns = {turn.case.binding.key: turn for turn in await self._cycle.run(keys)}
        except Exception as error:
            if len(keys) == 1:
                return self._queue.failed(keys[0], error)
            for key in keys:  # alone, so that one bad binding holds up no other
                await self._run_batch([key])
            return None
        self._busy += time.monotonic() - started
        for key in keys:
            self._end(key, turns.get(key))
        return None

    def _end(self, key: Key, turn: Turn | None) -> None:
        if turn and turn.error:
            return self._queue.failed(key, turn.error)
        if turn and turn.wants_room:
            self._want_room.add(key)
        if turn and math.isfinite(at := turn.next_look):
            # A timer may ring a hair early, and would then have to be set again.
            self._queue.add_after(key, max(at - self._cycle.clock(), 0) + 0.002)
        return self._queue.done(key)

    def _binding_changed(self, old: Binding | None, new: Binding | None) -> None:
        key, now = next(one for one in (new, old) if one).key, self._cycle.clock()
        self._cycle.allotter.promises.observe(key, new, now)
        self._cycle.board.observe(key, new, now)
        self._consider([key])

    def _cluster_changed(self, old: Cluster | None, new: Cluster | None) -> None:
        if reshaped(old, new):
            self.room_changed()

    def _consider(self, keys: Iterable[Key]) -> None:
        for key in keys:
            binding = self._hub.bindings.get(key)
            if key in self._cycle.board or (binding and self._concerns_us(binding)):
                self._queue.add(key)

    def _concerns_us(self, binding: Binding) -> bool:
        after = self._hub.policies.settings(binding).failback_after
        return (
            bool(self._cycle.reports.of(binding))
            or withdrawal(binding, ()) is not None
            or wants_failback(binding, self._hub.fleet, after)
            or (binding.key not in self._cycle.allotter.promises and open_gap(binding))
        )

    async def _retry_for_room(self) -> None:
        """In a busy fleet room changes all the time, so this takes a bounded part of the CPU."""
        while await self._room_changed.wait():
            self._room_changed.clear()
            self._busy = 0
            for key in self._want_room:
                self._queue.add(key, priority=-1)
            await asyncio.sleep(_BETWEEN_TRIES_FOR_ROOM)
            await asyncio.sleep(min(5 * self._busy, 30))

    async def _poll(self) -> None:
        """Karmada's estimators tell of neither stuck replicas nor room."""
        while True:
            self._poll_now.clear()
            self._look_again()
            polls = self._cycle.polls
            for binding in self._hub.bindings if polls.needed(self._hub.fleet.names) else ():
                if polls.want(binding):
                    self._queue.add(binding.key)
            try:
                await asyncio.wait_for(self._poll_now.wait(), self._cycle.options.interval)
            except TimeoutError:
                continue
            await asyncio.sleep(0.1)  # estimators connect together
