"""The work queue of every controller: keys, merged while they wait, one worker a key.

The order in which waiting keys are served: by priority, and then each namespace in turn.
"""

import asyncio
import heapq
import itertools
import time
import types
from collections.abc import Awaitable, Callable, Generator, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

import structlog
from prometheus_client import Counter, Gauge

from restow.model.errors import RestowError
from restow.runtime.backoff import Backoff
from restow.runtime.tasks import cancel

K = TypeVar("K", bound=Hashable)
log = structlog.get_logger()

_DEPTH = Gauge("restow_queue_depth", "Keys that wait for a worker.", ["queue"])
_RETRIES = Counter("restow_queue_retries", "Keys that failed and were queued again.", ["queue"])
_SHOWN: WeakValueDictionary[str, object] = WeakValueDictionary()
"""The queue behind each name's series. A successor may start before its forerunner has ended."""
_LONG_STEP, _LONGEST_REST = 0.2, 10.0
_RESTING: dict[str, float] = {}
"""Until when each namespace that has held up the event loop gets no worker, in any queue."""


@dataclass(slots=True)
class _Line(Generic[K]):
    """One namespace's keys."""

    heap: list[tuple[int, int, K]] = field(default_factory=list)
    turn: tuple[int, int, str] | None = None


class Turns(Generic[K]):
    """An entry that is overtaken stays in its heap, and is skipped when it comes up."""

    def __init__(self) -> None:
        self._arrival = itertools.count()
        self._entries: dict[K, tuple[int, int, K]] = {}
        self._lines: dict[str, _Line[K]] = {}
        self._turns: list[tuple[int, int, str]] = []

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, key: K, priority: int) -> bool:
        """False if it waits already, with this priority or a higher one."""
        if (old := self._entries.get(key)) and old[0] <= -priority:
            return False
        namespace = namespace_of(key)
        line = self._lines.get(namespace) or self._lines.setdefault(namespace, _Line())
        entry = self._entries[key] = -priority, next(self._arrival), key
        heapq.heappush(line.heap, entry)
        if line.turn is None or -priority < line.turn[0]:
            self._queue_up(namespace, line)
        return True

    def pop(self, may_go: Callable[[str], bool] | None = None) -> K | None:
        """The next key. A namespace that may not go keeps its place."""
        passed, key = [], None
        while self._turns and key is None:
            turn = heapq.heappop(self._turns)
            line = self._lines.get(namespace := turn[2])
            if line is None or line.turn is not turn:
                continue
            if may_go and not may_go(namespace):
                passed.append(turn)
                continue
            key = heapq.heappop(line.heap)[2]
            del self._entries[key]
            while line.heap and self._entries.get(line.heap[0][2]) is not line.heap[0]:
                heapq.heappop(line.heap)
            if line.heap:
                self._queue_up(namespace, line)
            else:
                del self._lines[namespace]
        for turn in passed:
            heapq.heappush(self._turns, turn)
        return key

    def _queue_up(self, namespace: str, line: _Line[K]) -> None:
        line.turn = line.heap[0][0], next(self._arrival), namespace
        heapq.heappush(self._turns, line.turn)


def namespace_of(key: object) -> str:
    """Of a key, or of a reference that holds one. Keys with no namespace share one line."""
    return getattr(getattr(key, "key", key), "namespace", "")


class StaleError(RestowError):
    """The work was based on an outdated object. Routine: it is tried again without a warning."""


class WorkQueue(Generic[K]):
    """Higher priorities come first. Among equal ones the namespaces take turns, so a flood in one
    delays no other, and each one's keys come in order of arrival."""

    def __init__(self, name: str, backoff: Backoff | None = None) -> None:
        self.name = name
        self._backoff = backoff or Backoff()
        self._waiting = Turns[K]()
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
        elif self._waiting.add(key, priority):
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
        while len(keys) < limit and (key := self._waiting.pop()) is not None:
            keys.append(key)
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
        """Reconcile keys for ever. An error holds up only its own key.

        Slow keys of one namespace may occupy all `workers`. So if there are several, as many again
        are kept for the namespaces that have none, one for each.
        """
        loop, tasks = asyncio.get_running_loop(), set[asyncio.Task[None]]()
        busy: dict[str, int] = {}
        most = 2 * workers if workers > 1 else 1

        def may_go(namespace: str) -> bool:
            if _RESTING and _RESTING.get(namespace, 0) > time.monotonic():
                return False
            return len(self._taken) < workers or namespace not in busy

        def next_key() -> K | None:
            key = self._waiting.pop(may_go) if len(self._taken) < most else None
            if key is not None:
                self._taken.add(key)
                namespace = namespace_of(key)
                busy[namespace] = busy.get(namespace, 0) + 1
            return key

        async def work(key: K | None) -> None:
            while key is not None:
                namespace = namespace_of(key)
                try:
                    await _timed(reconcile(key), namespace)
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
                        rest = _shortest_rest() if _RESTING and self._waiting else None
                        while (key := next_key()) is not None:
                            tasks.add(task := group.create_task(work(key)))
                            task.add_done_callback(tasks.discard)
                        timer = loop.call_later(rest, self._filled.set) if rest else None
                        await self._filled.wait()
                        if timer:
                            timer.cancel()
                finally:
                    most = 0
                    for task in tasks:
                        cancel(task)
        finally:
            self._retire()

    def _retire(self) -> None:
        while self._timers:
            self._timers.popitem()[1][1].cancel()
        if _SHOWN.get(self.name) is self:
            for metric in (_DEPTH, _RETRIES):
                with suppress(KeyError):
                    metric.remove(self.name)


@types.coroutine
def _timed(work: Awaitable[object], namespace: str) -> Generator[Any, None, None]:
    """Await the work. Its namespace rests for as long as any long step of it has held the loop."""
    steps, error = work.__await__(), None
    while True:
        started = time.monotonic()
        try:
            awaited = steps.send(None) if error is None else steps.throw(error)
        except StopIteration:
            return
        finally:
            error = None
            if (held := (now := time.monotonic()) - started) > _LONG_STEP and namespace:
                owed = max(_RESTING.get(namespace, 0) - started, 0)
                _RESTING[namespace] = now + min(owed + held, _LONGEST_REST)
        try:
            yield awaited
        except BaseException as thrown:
            error = thrown


def _shortest_rest() -> float | None:
    """Seconds until the next namespace may work again. Rests that have ended are forgotten."""
    now = time.monotonic()
    for namespace in [each for each, until in _RESTING.items() if until <= now]:
        del _RESTING[namespace]
    return min(_RESTING.values()) - now + 0.001 if _RESTING else None
