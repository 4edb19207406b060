"""A scheduler's reservations in one member, and how either kind of estimator gets them."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from typing import NamedTuple

from restow.capacity.request import Component
from restow.model.state import LAPSE
from restow.rpc.messages import batches, component_messages
from restow.rpc.v1 import estimator_pb2 as pb
from restow.runtime.clock import Clock


class Reservation(NamedTuple):
    components: tuple[Component, ...]
    """The whole share. Each question needs its owner, by which the estimator counts the pods."""
    ready: int = 0
    """Replicas that are known to run. They stand in where the pods cannot be counted."""


class Outbox:
    def __init__(self, clock: Clock = time.monotonic) -> None:
        self._clock = clock
        self.sequence = 1
        """Grows with each change that an estimator must hear of."""
        self._held: dict[str, Reservation] = {}
        self._unready: dict[str, tuple[float, int]] = {}
        self._unsent: set[str] | None = None
        self._changed = asyncio.Event()

    @property
    def holds_any(self) -> bool:
        return bool(self._held)

    def put(self, key: str, reservation: Reservation | None) -> None:
        old = self._held.pop(key, None)
        since, before = self._unready.pop(key, (0.0, 0))
        if reservation:
            self._held[key] = reservation
            missing = sum(each.replicas for each in reservation.components) - reservation.ready
            if missing > 0:
                self._unready[key] = (self._clock() if missing > before else since, missing)
        if old != reservation:
            self.sequence += 1
            if self._unsent is not None:
                self._unsent.add(key)
                self._changed.set()

    async def stream(self, first: pb.ReserveRequest) -> AsyncIterator[pb.ReserveRequest]:
        """All reservations and then their changes, in messages that start as `first` does."""
        unsent = self._unsent = set(self._held)
        sent = 0
        while True:
            keys, sequence = list(unsent), self.sequence
            unsent.clear()
            self._changed.clear()
            left = len(keys)
            for batch in batches(map(self._message, keys)):
                left -= len(batch)
                sent = sent if left else sequence
                mark = pb.Mark(session=first.mark.session, sequence=sent)
                yield pb.ReserveRequest(
                    cluster=first.cluster, source=first.source, mark=mark, reservations=batch
                )
            await self._changed.wait()

    def stream_ended(self) -> None:
        self._unsent = None

    def unready(self) -> Iterator[Component]:
        """The replicas that do not run yet, as long as they have not lapsed."""
        oldest = self._clock() - LAPSE
        for key, (since, _) in self._unready.items():
            if since > oldest:
                components, ready = self._held[key]
                for each in components:
                    if each.replicas > ready:
                        yield Component(each.question, each.replicas - ready)
                    ready = max(ready - each.replicas, 0)

    def _message(self, key: str) -> pb.Reservation:
        components, ready = self._held.get(key) or ((), 0)
        return pb.Reservation(key=key, components=component_messages(components), ready=ready)
