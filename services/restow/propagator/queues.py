"""The propagator's work queues, and the wait for each member's first list of copies."""

import asyncio
from collections.abc import Awaitable, Callable

from restow.propagator.objects import Kind, Ref
from restow.runtime.queue import WorkQueue

_WORKERS = 8


class QueuesByKind:
    """A work queue for each kind, so that a slow script or webhook delays only its own kind."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._queues: dict[Kind, WorkQueue[Ref]] = {}
        self._starting: asyncio.Queue[WorkQueue[Ref]] = asyncio.Queue()

    def add(self, ref: Ref, priority: int = 0) -> None:
        self._queue_of(ref.kind).add(ref, priority)

    def add_after(self, ref: Ref, delay: float) -> None:
        self._queue_of(ref.kind).add_after(ref, delay)

    def _queue_of(self, kind: Kind) -> WorkQueue[Ref]:
        if kind not in self._queues:
            self._queues[kind] = WorkQueue(f"{self._name}: {kind}")
            self._starting.put_nowait(self._queues[kind])
        return self._queues[kind]

    async def run(self, reconcile: Callable[[Ref], Awaitable[object]]) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                group.create_task((await self._starting.get()).run(reconcile, _WORKERS))


class MemberQueue(QueuesByKind):
    """Most of a member's work is a copy's new status, for which nothing is rendered again."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.in_sync: set[Ref] = set()
        """The copies for which nothing on the hub has changed since they were last sent."""

    def add(self, ref: Ref, priority: int = 0) -> None:
        self.in_sync.discard(ref)
        super().add(ref, priority)

    def add_after(self, ref: Ref, delay: float) -> None:
        self.in_sync.discard(ref)
        super().add_after(ref, delay)

    def add_changed_copy(self, ref: Ref) -> None:
        super().add(ref)


class InitialSync:
    """Holds work back until every connecting member has been listed or has failed a probe."""

    def __init__(self) -> None:
        self._awaited: set[str] = set()
        self._parked: set[tuple[QueuesByKind, Ref]] = set()

    def begin(self, member: str) -> None:
        self._awaited.add(member)

    def end(self, member: str) -> None:
        self._awaited.discard(member)
        while self._parked and not self._awaited:
            queue, ref = self._parked.pop()
            queue.add(ref)

    def check_done(self, ref: Ref, queue: QueuesByKind) -> bool:
        """Whether no member is awaited. Otherwise `ref` is queued again once none is."""
        if self._awaited:
            self._parked.add((queue, ref))
        return not self._awaited
