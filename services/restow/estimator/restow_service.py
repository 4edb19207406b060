"""Restow's own calls: batches of estimates, reservations, and the stream of changes."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress

import grpc
import structlog

from restow.capacity.request import Component
from restow.estimator import calls
from restow.estimator.calls import unary
from restow.estimator.state import State
from restow.model.errors import InputError, RestowError, blaming
from restow.rpc.limits import HEARTBEAT, MAX_ASSUMED, MAX_BATCH
from restow.rpc.messages import Answer, Workload, read_ask, read_components, write_answer
from restow.rpc.statuses import Context, RefusalError, abort, check_batch
from restow.rpc.v1 import estimator_pb2 as pb
from restow.rpc.v1.stuck_pb2 import StuckWorkload

log = structlog.get_logger()

_LONGEST_TURN = 0.003
_WAIT_FOR_RESERVATIONS = 30.0
_BETWEEN_ROOM_SIGNALS = 0.25
_BETWEEN_UPDATES = 0.02


class RestowService:
    def __init__(self, state: State) -> None:
        self._state = state
        self._reserved = asyncio.Condition()

    @unary()
    async def Estimate(self, request: pb.EstimateRequest, _context: Context) -> pb.EstimateResponse:
        self._state.check(request.cluster)
        check_batch("asks", len(request.asks))
        if request.HasField("after") and not self._state.ledger.has(request.after):
            await self._wait_for(request.after)
            self._state.check(request.cluster)
        with blaming("assumed"):
            assumed = read_components(request.assumed, MAX_ASSUMED)
        asks, response = iter(request.asks), pb.EstimateResponse()
        self._take_turn(asks, assumed, request.reasons, response)
        while len(response.answers) < len(request.asks):
            await asyncio.sleep(0)
            self._state.check(request.cluster)
            self._take_turn(asks, assumed, request.reasons, response)
        return response

    async def Reserve(
        self, requests: AsyncIterator[pb.ReserveRequest], context: Context
    ) -> pb.ReserveResponse:
        session = None
        try:
            async for request in requests:
                self._state.check_cluster(request.cluster)
                check_batch("reservations", len(request.reservations))
                if session not in (None, request.mark.session):
                    raise InputError("mark.session: must stay the same within a stream")
                session = request.mark.session
                self._state.ledger.apply(request)
                if self._state.in_step():
                    self._state.ledger.refresh()
                async with self._reserved:
                    self._reserved.notify_all()
        except RestowError as error:
            await abort(context, error)
        finally:
            if session is not None:
                self._state.ledger.end(session)
        return pb.ReserveResponse()

    async def Watch(
        self, request: pb.WatchRequest, context: Context
    ) -> AsyncIterator[pb.WatchResponse]:
        state, clock = self._state, asyncio.get_running_loop().time
        told: dict[Workload, StuckWorkload] = {}
        room, room_due, beat_due = state.room_version, 0.0, 0.0
        with state.listening() as news:
            while True:
                news.clear()
                try:
                    state.check(request.cluster)
                except RestowError as error:
                    await abort(context, error)
                updates = list(self._stuck_changes(told)) if request.stuck else []
                if request.room and room != state.room_version and clock() >= room_due:
                    room, room_due = state.room_version, clock() + _BETWEEN_ROOM_SIGNALS
                    updates.append(pb.WatchResponse(room_changed=True))
                if updates or clock() >= beat_due:
                    beat_due = clock() + HEARTBEAT * 0.9
                    for update in updates or [pb.WatchResponse()]:
                        yield update
                await asyncio.sleep(_BETWEEN_UPDATES)
                owes_room = request.room and room != state.room_version
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(room_due if owes_room else beat_due):
                        await news.wait()

    def _take_turn(
        self,
        asks: Iterator[pb.Ask],
        assumed: list[Component],
        reasons: bool,
        into: pb.EstimateResponse,
    ) -> None:
        """A long batch must not hold up the member's events and other callers."""
        started = time.perf_counter()
        with self._state.inventory.assuming(assumed):
            now = time.perf_counter()
            ends = now + max(_LONGEST_TURN, 4 * (now - started))
            for ask in asks:
                write_answer(self._answer(ask, reasons), into.answers.add())
                if time.perf_counter() > ends:
                    break

    def _answer(self, message: pb.Ask, reasons: bool) -> Answer:
        try:
            answer = self._state.answer(read_ask(message), reasons)
        except InputError as error:
            calls.INVALID.inc()
            return error
        (calls.EXACT if answer.exact else calls.INEXACT).inc()
        return answer

    async def _wait_for(self, mark: pb.Mark) -> None:
        try:
            async with asyncio.timeout(_WAIT_FOR_RESERVATIONS), self._reserved:
                await self._reserved.wait_for(lambda: self._state.ledger.has(mark))
        except TimeoutError:
            message = "after: no Reserve stream has brought these reservations"
            raise RefusalError(grpc.StatusCode.FAILED_PRECONDITION, message) from None

    def _stuck_changes(self, told: dict[Workload, StuckWorkload]) -> Iterator[pb.WatchResponse]:
        """What differs from `told`, which is brought up to date."""
        current = dict(self._state.stuck.reports())
        cleared = [workload.message() for workload in told.keys() - current.keys()]
        changed = [report for workload, report in current.items() if told.get(workload) != report]
        told.clear()
        told.update(current)
        for start in range(0, max(len(cleared), len(changed)), MAX_BATCH):
            part = slice(start, start + MAX_BATCH)
            yield pb.WatchResponse(stuck=changed[part], cleared=cleared[part])
