"""The work queue of every controller. As in client-go, a key is queued once and has one worker.

Higher priorities are served first. Within a priority the namespaces alternate, so that a flood in
one delays no other, and each namespace's keys come in order of arrival.
"""

import asyncio
import heapq
import itertools
import types
from collections import defaultdict
from collections.abc import Awaitable, Callable, Generator, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

import structlog
from prometheus_client import Counter, Gauge

from restow.model.errors import RestowError
from restow.runtime.backoff import Backoff
from restow.runtime.clock import Clock, wall_clock
from restow.runtime.tasks import cancel

K = TypeVar("K", bound=Hashable)
log = structlog.get_logger()

_DEPTH = Gauge("restow_queue_depth", "Keys that wait for a worker.", ["queue"])
_RETRIES = Counter("restow_queue_retries", "Keys that failed and were queued again.", ["queue"])
_SHOWN: WeakValueDictionary[str, object] = WeakValueDictionary()
"""The queue that each name's metrics show. A new queue may start before the old one has ended."""
_LONG_STEP, _LONGEST_THROTTLE = 0.2, 10.0
_THROTTLED: dict[str, float] = {}
"""A namespace whose work blocked the event loop gets no worker, in any queue, until this time."""


class StaleError(RestowError):
    """The work was based on an outdated object. Routine: it is tried again without a warning."""


class WorkQueue(Generic[K]):
    def __init__(
        self, name: str, backoff: Backoff | None = None, clock: Clock = wall_clock
    ) -> None:
        self.name, self._clock = name, clock
        self._backoff = backoff or Backoff()
        self._waiting = _FairQueue[K]()
        self._processing: set[K] = set()
        self._dirty: dict[K, int] = {}
        self._timers: dict[K, tuple[float, asyncio.Handle]] = {}
        self._failures: dict[K, int] = {}
        self._filled = asyncio.Event()
        _SHOWN[name] = self
        _DEPTH.labels(name).set_function(self.__len__)

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, key: K, priority: int = 0) -> None:
        """A key that is added several times keeps its highest priority."""
        if key in self._processing:
            self._dirty[key] = max(priority, self._dirty.get(key, priority))
        elif self._waiting.add(key, priority):
            self._filled.set()

    def add_after(self, key: K, delay: float, priority: int = 0) -> None:
        """A key has one timer: the one that ends first."""
        due = self._clock.monotonic() + delay
        if key in self._timers:
            if self._timers[key][0] <= due:
                return
            self._timers[key][1].cancel()
        self._timers[key] = due, self._clock.call_later(delay, self._timer_fired, key, priority)

    def _timer_fired(self, key: K, priority: int) -> None:
        del self._timers[key]
        self.add(key, priority)

    async def take(self, limit: int = 1) -> list[K]:
        """Wait for at least one key. A key is not given out again before `done` or `failed`."""
        while not self._waiting:
            self._filled.clear()
            await self._filled.wait()
        keys: list[K] = []
        while len(keys) < limit and (key := self._waiting.pop()) is not None:
            keys.append(key)
        self._processing.update(keys)
        return keys

    def done(self, key: K) -> None:
        self._failures.pop(key, None)
        self._release(key)

    def failed(self, key: K, error: Exception, priority: int = 0) -> None:
        """Log the error, and bring the key back after a delay that grows."""
        if isinstance(error, StaleError):
            log.debug("the object changed meanwhile; will try again", queue=self.name, key=key)
        elif isinstance(error, RestowError):
            log.warning("failed; will try again", queue=self.name, key=key, error=error)
        else:
            log.error("unexpected error; will try again", queue=self.name, key=key, exc_info=error)
        _RETRIES.labels(self.name).inc()
        self._failures[key] = self._failures.get(key, 0) + 1
        self.add_after(key, self._backoff.delay(self._failures[key]), priority)
        self._release(key)

    def _release(self, key: K) -> None:
        self._processing.discard(key)
        if key in self._dirty:
            self.add(key, self._dirty.pop(key))

    async def run(self, reconcile: Callable[[K], Awaitable[object]], workers: int = 1) -> None:
        """Reconcile keys for ever. An error holds up only its own key.

        Slow keys of one namespace may occupy all `workers`. So with more than one worker, as many
        again are held in reserve, and each namespace that has no worker may use one of those.
        """
        clock, tasks = self._clock, set[asyncio.Task[None]]()
        busy: dict[str, int] = {}
        max_workers = 2 * workers if workers > 1 else 1

        def may_go(namespace: str) -> bool:
            if _THROTTLED and _THROTTLED.get(namespace, 0) > clock.monotonic():
                return False
            return len(self._processing) < workers or namespace not in busy

        def next_key() -> K | None:
            key = self._waiting.pop(may_go) if len(self._processing) < max_workers else None
            if key is not None:
                self._processing.add(key)
                namespace = _namespace_of(key)
                busy[namespace] = busy.get(namespace, 0) + 1
            return key

        async def work(key: K | None) -> None:
            while key is not None:
                namespace = _namespace_of(key)
                try:
                    await _timed(reconcile(key), namespace, clock)
                except Exception as error:
                    self.failed(key, error)
                else:
                    self.done(key)
                if left := busy.pop(namespace) - 1:
                    busy[namespace] = left
                # A long run of keys that need no I/O must not starve watches and probes.
                await asyncio.sleep(0)
                key = next_key()
            if self._waiting:
                self._filled.set()

        try:
            async with asyncio.TaskGroup() as group:
                try:
                    while True:
                        self._filled.clear()
                        is_throttled = _THROTTLED and self._waiting
                        delay = _next_throttle_end(clock.monotonic()) if is_throttled else None
                        while (key := next_key()) is not None:
                            tasks.add(task := group.create_task(work(key)))
                            task.add_done_callback(tasks.discard)
                        timer = clock.call_later(delay, self._filled.set) if delay else None
                        await self._filled.wait()
                        if timer:
                            timer.cancel()
                finally:
                    max_workers = 0
                    for task in tasks:
                        cancel(task)
        finally:
            self._shut_down()

    def _shut_down(self) -> None:
        while self._timers:
            self._timers.popitem()[1][1].cancel()
        if _SHOWN.get(self.name) is self:
            for metric in (_DEPTH, _RETRIES):
                with suppress(KeyError):
                    metric.remove(self.name)


@dataclass(slots=True)
class _NamespaceQueue(Generic[K]):
    heap: list[tuple[int, int, K]] = field(default_factory=list)
    place: tuple[int, int, str] | None = None


class _FairQueue(Generic[K]):
    """Keys by priority, then round-robin by namespace. Outdated heap entries are skipped on pop."""

    def __init__(self) -> None:
        self._arrival = itertools.count()
        self._entries: dict[K, tuple[int, int, K]] = {}
        self._namespaces: dict[str, _NamespaceQueue[K]] = defaultdict(_NamespaceQueue)
        self._order: list[tuple[int, int, str]] = []

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, key: K, priority: int) -> bool:
        """Returns False if the key is already queued with this priority or a higher one."""
        if (old := self._entries.get(key)) and old[0] <= -priority:
            return False
        namespace = _namespace_of(key)
        queue = self._namespaces[namespace]
        entry = self._entries[key] = -priority, next(self._arrival), key
        heapq.heappush(queue.heap, entry)
        if queue.place is None or -priority < queue.place[0]:
            self._queue_up(namespace, queue)
        return True

    def pop(self, may_go: Callable[[str], bool] | None = None) -> K | None:
        """The next key. A namespace that `may_go` rejects keeps its place in the order."""
        passed, key = [], None
        while self._order and key is None:
            place = heapq.heappop(self._order)
            queue = self._namespaces.get(namespace := place[2])
            if queue is None or queue.place is not place:
                continue
            if may_go and not may_go(namespace):
                passed.append(place)
                continue
            key = heapq.heappop(queue.heap)[2]
            del self._entries[key]
            while queue.heap and self._entries.get(queue.heap[0][2]) is not queue.heap[0]:
                heapq.heappop(queue.heap)
            if queue.heap:
                self._queue_up(namespace, queue)
            else:
                del self._namespaces[namespace]
        for place in passed:
            heapq.heappush(self._order, place)
        return key

    def _queue_up(self, namespace: str, queue: _NamespaceQueue[K]) -> None:
        queue.place = queue.heap[0][0], next(self._arrival), namespace
        heapq.heappush(self._order, queue.place)


def _namespace_of(key: object) -> str:
    """Accepts a key or a reference that holds one. Anything else has the empty namespace."""
    return getattr(getattr(key, "key", key), "namespace", "")


@types.coroutine
def _timed(work: Awaitable[object], namespace: str, clock: Clock) -> Generator[Any, None, None]:
    """Await the work. If a step blocks the event loop, throttle its namespace for as long."""
    steps, error = work.__await__(), None
    while True:
        started = clock.monotonic()
        try:
            awaited = steps.send(None) if error is None else steps.throw(error)
        except StopIteration:
            return
        finally:
            error = None
            if (held := (now := clock.monotonic()) - started) > _LONG_STEP and namespace:
                owed = max(_THROTTLED.get(namespace, 0) - started, 0)
                _THROTTLED[namespace] = now + min(owed + held, _LONGEST_THROTTLE)
        try:
            yield awaited
        except BaseException as thrown:
            error = thrown


def _next_throttle_end(now: float) -> float | None:
    """Seconds until the next throttled namespace may work again. Drops throttles that ended."""
    for namespace in [each for each, until in _THROTTLED.items() if until <= now]:
        del _THROTTLED[namespace]
    return min(_THROTTLED.values()) - now + 0.001 if _THROTTLED else None
