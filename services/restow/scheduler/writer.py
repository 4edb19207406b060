"""Writes decisions to the hub: the shares, then the status, each for the version that was read."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from restow.estimates.snapshot import Outcome
from restow.hub.informers import Hub
from restow.kube.errors import ApiError, ConflictError, NotFoundError
from restow.migration.decide import refused
from restow.migration.decision import Decision, applied, spec_patch, status_patch
from restow.model.binding import Binding
from restow.model.errors import RestowError
from restow.model.meta import Key
from restow.model.view import Tree
from restow.runtime.queue import StaleError
from restow.scheduler.queue import SchedulingQueue
from restow.scheduler.recorder import DecisionRecord, DecisionRecorder, record_of
from restow.scheduling.target import Reason

WRITERS = 96

_BACKLOG = 64
_STATUS_TRIES = 5
_REWORD_EVERY = 10.0

_Job = tuple[Key, Callable[[], Awaitable[Binding]]]


class Writer:
    def __init__(
        self, hub: Hub, queue: SchedulingQueue, recorder: DecisionRecorder, dry_run: bool
    ) -> None:
        self._hub, self._queue, self._recorder = hub, queue, recorder
        self._clock, self._dry_run = hub.clock, dry_run
        self._jobs = asyncio.Queue[_Job]()
        self._job_taken = asyncio.Event()
        self._reworded: set[tuple[Key, int]] = set()
        """The bindings, with their generation, whose message was reworded a moment ago."""

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for _ in range(WRITERS):
                group.create_task(self._work())

    async def wait_for_short_backlog(self) -> None:
        """Wait until few writes are queued, so that decisions are fresh when they are written."""
        while self._jobs.qsize() > _BACKLOG:
            self._job_taken.clear()
            await self._job_taken.wait()

    def submit(self, outcome: Outcome, started: float) -> None:
        binding, decision, now = outcome.input.binding, outcome.decision, self._clock()
        self._queue.decided(binding.key, decision)
        record = record_of(outcome, self._hub.reservations, now)
        if self._dry_run:
            self._recorder.would_write(record)
            self._queue.done(binding.key, binding)
        elif (patch := spec_patch(binding, decision)) or self._status_is_due(binding, decision):
            self._hub.reservations.assume(applied(binding, decision, now), now)
            self._jobs.put_nowait((binding.key, partial(self._write, record, patch, started)))
        else:
            self._recorder.unchanged(record, started)
            self._queue.done(binding.key, binding)

    def submit_status(self, binding: Binding, decision: Decision) -> None:
        """Update the status, if it is behind, of a binding whose shares stay as they are."""
        self._queue.decided(binding.key, decision)
        if self._dry_run or status_patch(binding, decision, self._clock()) is None:
            self._queue.done(binding.key, binding)
        else:
            self._jobs.put_nowait((binding.key, partial(self._write_status, binding, decision)))

    async def _work(self) -> None:
        while True:
            key, write = await self._jobs.get()
            self._job_taken.set()
            try:
                self._queue.done(key, await write())
            except NotFoundError:
                # The binding may have been deleted and created again meanwhile.
                self._queue.failed(key, StaleError())
            except Exception as error:
                self._queue.failed(key, error)

    async def _write(self, record: DecisionRecord, patch: Tree | None, started: float) -> Binding:
        binding, decision, bindings = record.binding, record.decision, self._hub.bindings
        try:
            if patch:
                binding = await bindings.patch(binding, patch)
        except ApiError as error:
            if isinstance(error, ConflictError | NotFoundError):
                raise
            over_quota = error.code == 403 and error.reason == Reason.QUOTA_EXCEEDED
            reason = Reason.QUOTA_EXCEEDED if over_quota else Reason.SCHEDULER_ERROR
            decision = refused(binding, reason, f"The hub refused the shares: {error}")
            self._recorder.written(replace(record, decision=decision), started)
            await self._write_status(binding, decision)
            raise RestowError(decision.message) from None
        finally:
            self._hub.reservations.settle(binding.key, bindings.get(binding.key), self._clock())
        self._recorder.written(record, started)
        await bindings.echo(binding)
        await self._write_status(binding, decision)
        return binding

    async def _write_status(self, binding: Binding, decision: Decision) -> Binding:
        """Retries a conflict with a member's status report, which does not change the decision."""
        bindings = self._hub.bindings
        newest = bindings.get(binding.key)
        current = newest if newest and _same_spec(newest, binding) else binding
        for tries_left in reversed(range(_STATUS_TRIES)):
            try:
                if patch := status_patch(current, decision, self._clock()):
                    await bindings.patch(current, patch, "status")
                break
            except ConflictError:
                current = await bindings.reread(binding.key)
                if not (_same_spec(current, binding) and tries_left):
                    raise
        return binding

    def _status_is_due(self, binding: Binding, decision: Decision) -> bool:
        """Limits how often an unschedulable binding's message is rewritten with new numbers."""
        if status_patch(binding, decision, self._clock()) is None:
            return False
        old, key = binding.scheduled, binding.key
        if decision.reason is Reason.SUCCESS or old is None or old.reason != decision.reason:
            return True
        if (stamp := (key, binding.metadata.generation)) in self._reworded:
            self._queue.active.add_after(key, _REWORD_EVERY)
            return False
        self._reworded.add(stamp)
        self._clock.call_later(_REWORD_EVERY, self._reworded.discard, stamp)
        return True


def _same_spec(one: Binding, other: Binding) -> bool:
    return one.metadata.uid == other.metadata.uid and one.spec == other.spec
