"""A clock that moves only when a test says so."""

import asyncio
import heapq
import itertools

from restow.runtime.clock import Clock


class FakeClock(Clock):
    def __init__(self, now=0.0):
        self.now, self._timers, self._order = now, [], itertools.count()

    def __call__(self):
        return self.now

    def monotonic(self):
        return self.now

    def call_later(self, delay, call, *args):
        loop = asyncio.get_running_loop()
        handle = asyncio.Handle(call, args, loop)
        heapq.heappush(self._timers, (self.now + delay, next(self._order), handle, call, args))
        return handle

    async def sleep(self, seconds):
        over = asyncio.Event()
        self.call_later(seconds, over.set)
        await over.wait()

    async def advance(self, seconds=0.0):
        """Fire the timers that fall due, in order, and let the tasks that each wakes run."""
        end = self.now + seconds
        await _let_tasks_run()
        while self._timers and self._timers[0][0] <= end:
            due, _, handle, call, args = heapq.heappop(self._timers)
            self.now = max(self.now, due)
            if not handle.cancelled():
                call(*args)
                await _let_tasks_run()
        self.now = max(self.now, end)


async def _let_tasks_run():
    for _ in range(3):
        await asyncio.sleep(0)
