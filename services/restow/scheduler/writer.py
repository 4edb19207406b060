"""The write pipeline: a binding's shares, then its status, each for the version that was read."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from restow.hub.informers import Hub
from restow.kube.errors import ApiError, ConflictError, NotFoundError
from restow.migration.decide import refused
from restow.migration.decision import Decision
from restow.migration.patches import applied, spec_patch, status_patch
from restow.model.binding import Binding
from restow.model.errors import RestowError
from restow.model.meta import Key
from restow.model.view import Tree
from restow.planner.what_if import Outcome
from restow.runtime.queue import StaleError
from restow.scheduler.history import DecisionRecord, record_of
from restow.scheduler.queue import SchedulingQueue
from restow.scheduler.recorder import DecisionRecorder
from restow.scheduling.target import Reason

WRITERS = 96

_BACKLOG = 64
_STATUS_TRIES = 5
_REWORD_EVERY = 10.0

_Job = tuple[Key, Callable[[], Awaitable[Binding]]]


class Writer:
    def __init__(
        self, hub: Hub, agenda: SchedulingQueue, reports: DecisionRecorder, *, dry_run: bool
    ) -> None:
        self._hub, self._agenda, self._reports, self._dry_run = hub, agenda, reports, dry_run
        self._jobs = asyncio.Queue[_Job]()
        self._vacant = asyncio.Event()
        self._worded: set[tuple[Key, int]] = set()
        """The bindings, with their generation, whose message was reworded a moment ago."""

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for _ in range(WRITERS):
                group.create_task(self._work())

    async def vacancy(self) -> None:
        """Wait until few writes are queued, so that decisions are fresh when they are written."""
        while self._jobs.qsize() > _BACKLOG:
            self._vacant.clear()
            await self._vacant.wait()

    def submit(self, outcome: Outcome, started: float) -> None:
        binding, decision, now = outcome.case.binding, outcome.decision, time.time()
        self._agenda.decided(binding.key, decision)
        record = record_of(outcome, self._hub.reservations)
        if self._dry_run:
            self._reports.would_write(record)
            self._agenda.done(binding.key, binding)
        elif (patch := spec_patch(binding, decision)) or self._status_is_due(binding, decision):
            self._hub.reservations.assume(applied(binding, decision, now), now)
            self._jobs.put_nowait((binding.key, partial(self._write, record, patch, started)))
        else:
            self._reports.unchanged(record, started)
            self._agenda.done(binding.key, binding)

    def catch_up(self, binding: Binding, decision: Decision) -> None:
        """For a binding whose shares stay: at most its status is behind."""
        self._agenda.decided(binding.key, decision)
        if self._dry_run or status_patch(binding, decision, time.time()) is None:
            self._agenda.done(binding.key, binding)
        else:
            self._jobs.put_nowait((binding.key, partial(self._write_status, binding, decision)))

    async def _work(self) -> None:
        while True:
            key, write = await self._jobs.get()
            self._vacant.set()
            try:
                self._agenda.done(key, await write())
            except NotFoundError:
                # It may have been made anew meanwhile.
                self._agenda.failed(key, StaleError())
            except Exception as error:
                self._agenda.failed(key, error)

    async def _write(self, record: DecisionRecord, patch: Tree | None, started: float) -> Binding:
        binding, decision, bindings = record.binding, record.decision, self._hub.bindings
        try:
            if patch:
                binding = await bindings.patch(binding, patch)
        except ApiError as error:
            if isinstance(error, ConflictError | NotFoundError):
                raise
            over = error.code == 403 and error.reason == Reason.QUOTA_EXCEEDED
            reason = Reason.QUOTA_EXCEEDED if over else Reason.SCHEDULER_ERROR
            decision = refused(binding, reason, f"The hub refused the shares: {error}")
            self._reports.written(replace(record, decision=decision), started)
            await self._write_status(binding, decision)
            raise RestowError(decision.message) from None
        finally:
            self._hub.reservations.settle(binding.key, bindings.get(binding.key), time.time())
        self._reports.written(record, started)
        await bindings.echo(binding)
        await self._write_status(binding, decision)
        return binding

    async def _write_status(self, binding: Binding, decision: Decision) -> Binding:
        """The members' reports race with this write, and are no reason to decide again."""
        bindings = self._hub.bindings
        newest = bindings.get(binding.key)
        current = newest if newest and _same_spec(newest, binding) else binding
        for tries_left in reversed(range(_STATUS_TRIES)):
            try:
                if patch := status_patch(current, decision, time.time()):
                    await bindings.patch(current, patch, "status")
                break
            except ConflictError:
                current = await bindings.reread(binding.key)
                if not (_same_spec(current, binding) and tries_left):
                    raise
        return binding

    def _status_is_due(self, binding: Binding, decision: Decision) -> bool:
        """The numbers in a waiting binding's message change with every pod, so those are paced."""
        if status_patch(binding, decision, time.time()) is None:
            return False
        old, key = binding.scheduled, binding.key
        if decision.reason is Reason.SUCCESS or old is None or old.reason != decision.reason:
            return True
        if (stamp := (key, binding.metadata.generation)) in self._worded:
            self._agenda.queue.add_after(key, _REWORD_EVERY)
            return False
        self._worded.add(stamp)
        asyncio.get_running_loop().call_later(_REWORD_EVERY, self._worded.discard, stamp)
        return True


def _same_spec(one: Binding, other: Binding) -> bool:
    return one.metadata.uid == other.metadata.uid and one.spec == other.spec
