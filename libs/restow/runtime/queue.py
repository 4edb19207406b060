"""The work queue of every controller: keys, merged while they wait, one worker a key."""

import asyncio
import heapq
import itertools
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

import structlog
from prometheus_client import Counter, Gauge

from restow.model.errors import RestowError
from restow.runtime.backoff import Backoff
from restow.runtime.tasks import forever, running

K = TypeVar("K", bound=Hashable)

log = structlog.get_logger()

_DEPTH = Gauge("restow_queue_depth", "Keys that wait for a worker.", ["queue"])
_RETRIES = Counter("restow_queue_retries", "Keys that failed and were queued again.", ["queue"])
_SHOWN: WeakValueDictionary[str, object] = WeakValueDictionary()
"""The queue behind each name's series. A successor may start before its forerunner has ended."""


class StaleError(RestowError):
    """The work was based on an outdated object. Routine: it is tried again without a warning."""


class WorkQueue(Generic[K]):
    """Higher priorities come first, and equal ones in order of arrival."""

    def __init__(self, name: str, backoff: Backoff | None = None) -> None:
        self.name = name
        self._backoff = backoff or Backoff()
        self._heap: list[tuple[int, int, K]] = []
        self._arrival = itertools.count()
        self._waiting: dict[K, tuple[int, int, K]] = {}
        """Each key's entry in the heap. Its other entries there were overtaken."""
        self._taken: set[K] = set()
        self._again: dict[K, int] = {}
        self._timers: dict[K, tuple[float, asyncio.TimerHandle]] = {}
        self._failures: dict[K, int] = {}
        self._filled = asyncio.Event()
        _SHOWN[name] = self
        _DEPTH.labels(name).set_function(self.__len__)

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, key: K, priority: int = 0) -> None:
        """Of several priorities for one key, the highest counts."""
        if key in self._taken:
            self._again[key] = max(priority, self._again.get(key, priority))
        elif key not in self._waiting or -priority < self._waiting[key][0]:
            self._waiting[key] = -priority, next(self._arrival), key
            heapq.heappush(self._heap, self._waiting[key])
            self._filled.set()

    def add_after(self, key: K, delay: float, priority: int = 0) -> None:
        """Of several delays for one key, the first to end counts."""
        loop = asyncio.get_running_loop()
        due = loop.time() + delay
        if key in self._timers:
            if self._timers[key][0] <= due:
                return
            self._timers[key][1].cancel()
        self._timers[key] = due, loop.call_later(delay, self._ring, key, priority)

    def _ring(self, key: K, priority: int) -> None:
        del self._timers[key]
        self.add(key, priority)

    async def take(self, limit: int = 1) -> list[K]:
        """Wait for at least one key. Nobody gets a key again before its `done` or `failed`."""
        while not self._waiting:
            self._filled.clear()
            await self._filled.wait()
        keys: list[K] = []
        while self._heap and (len(keys) < limit or not self._waiting):
            entry = heapq.heappop(self._heap)
            if self._waiting.get(entry[2]) is entry:
                keys.append(self._waiting.pop(entry[2])[2])
        self._taken.update(keys)
        return keys

    def done(self, key: K) -> None:
        self._failures.pop(key, None)
        self._release(key)

    def failed(self, key: K, error: Exception, priority: int = 0) -> None:
        """Log the error, and bring the key back after a delay that grows."""
        if isinstance(error, StaleError):
            log.debug("outdated; will try again", queue=self.name, key=key)
        elif isinstance(error, RestowError):
            log.warning("failed; will try again", queue=self.name, key=key, error=error)
        else:
            log.error("unexpected error; will try again", queue=self.name, key=key, exc_info=error)
        _RETRIES.labels(self.name).inc()
        self._failures[key] = self._failures.get(key, 0) + 1
        self.add_after(key, self._backoff.delay(self._failures[key]), priority)
        self._release(key)

    def _release(self, key: K) -> None:
        self._taken.discard(key)
        if key in self._again:
            self.add(key, self._again.pop(key))

    async def run(self, reconcile: Callable[[K], Awaitable[object]], workers: int = 1) -> None:
        """Reconcile keys for ever. An error holds up only its own key."""

        async def work() -> None:
            while True:
                [key] = await self.take()
                try:
                    await reconcile(key)
                except Exception as error:
                    self.failed(key, error)
                else:
                    self.done(key)
                # A long run of keys that need no I/O must not starve watches and probes.
                await asyncio.sleep(0)

        try:
            async with running(*(work() for _ in range(workers))):
                await forever()
        finally:
            self._retire()

    def _retire(self) -> None:
        while self._timers:
            self._timers.popitem()[1][1].cancel()
        if _SHOWN.get(self.name) is self:
            for metric in (_DEPTH, _RETRIES):
                with suppress(KeyError):
                    metric.remove(self.name)
