"""The scheduler of both simulations: the real scheduling queue, on the simulation's clock."""

import asyncio

from msgspec.structs import replace

from restow.scheduler.cycle import BATCH
from tests.runtime.fake_clock import FakeClock
from tests.scheduler.fake_hub import FakeHub

_AFTER_THE_TICK = 0.02
"""The queue sets its timers a little late, and they should still fire in their own tick."""


class Scheduler:
    """One process. `decide(key)` decides and writes, and returns the decision and the binding."""

    def __init__(self, decide, now, runs_to_completion=False):
        self._decide, self._clock = decide, FakeClock(now)
        self._hub, self._seen = FakeHub(runs_to_completion), {}
        self._queue = self._hub.scheduling_queue(self._clock)
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._queue.run())

    def close(self):
        self._task.cancel()
        self._loop.run_until_complete(asyncio.wait([self._task]))
        self._loop.close()

    def settings_changed(self, key):
        self._hub.settings_changed([key])

    def room_appeared(self):
        self._queue.room_appeared()

    def run(self, now, fleet, bindings):
        """Show the informers the hub as it is now, and decide the bindings that the queue gives."""
        self._loop.run_until_complete(self._cycle(now, fleet, bindings))
        if self._task.done():
            self._task.result()

    async def _cycle(self, now, fleet, bindings):
        for gone in [each for each in self._hub.clusters if each.name not in fleet.index]:
            self._hub.clusters.delete(gone.metadata.key)
        for cluster in fleet.clusters:
            self._hub.clusters.put(cluster)
        for binding in bindings:
            self._observe(binding)
        await self._clock.advance(now + _AFTER_THE_TICK - self._clock.now)
        for key in await self._queue.take(BATCH) if len(self._queue.active) else ():
            decision, written = self._decide(key)
            self._queue.decided(key, decision)
            self._observe(written)
            self._queue.done(key, self._hub.bindings.get(key))

    def _observe(self, binding):
        """As an API server does, it gives each change a new resourceVersion."""
        version, before = self._seen.get(binding.key, (0, None))
        if binding != before:
            self._seen[binding.key] = version + 1, binding
            metadata = replace(binding.metadata, resource_version=str(version + 1))
            self._hub.bindings.put(replace(binding, metadata=metadata))
