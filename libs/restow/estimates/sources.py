"""Where estimates come from: the members' live estimators, or saved snapshots of the members."""

import asyncio
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol

import structlog

from restow.capacity.inventory import Inventory
from restow.capacity.request import Component, Estimate
from restow.hub.workloads import WorkloadRequest
from restow.member.offline import answer
from restow.model.errors import InputError
from restow.rpc.limits import CallError
from restow.runtime.clock import PassiveClock

if TYPE_CHECKING:  # a plan from files starts faster without gRPC
    from restow.rpc.link import Link
    from restow.rpc.pool import Pool

log = structlog.get_logger()

Estimates = Sequence[Estimate | InputError]

_SLOW = 1.0
_SLOW_PER_REQUEST = 0.03
_STRIKES = 2
_WAIT_FOR_SLOW = 0.1


class Estimators(Protocol):
    def absence(self, cluster: str) -> str:
        """Why the cluster's estimator cannot be asked. Empty if it can."""

    async def estimate(
        self, cluster: str, requests: Sequence[WorkloadRequest], assumed: Sequence[Component]
    ) -> Estimates:
        """Estimate as if the `assumed` pods were in the cluster. Raises CallError."""


class OfflineEstimators:
    """Estimates in this process. With no inventories, it stands for a fleet without estimators."""

    def __init__(self, inventories: Mapping[str, Inventory] | None = None) -> None:
        self._inventories = inventories or {}
        self._reserved: dict[str, list[Component]] = {}

    def absence(self, cluster: str) -> str:
        return "" if cluster in self._inventories else "no estimator is in use"

    async def estimate(
        self, cluster: str, requests: Sequence[WorkloadRequest], assumed: Sequence[Component]
    ) -> Estimates:
        # `assumed` usually extends that of the last call, so only the new part is reserved.
        inventory, before = self._inventories[cluster], self._reserved.get(cluster, [])
        kept = len(before) if list(assumed[: len(before)]) == before else 0
        for number in range(kept, len(before)):
            inventory.release(number)
        for number, part in enumerate(assumed[kept:], kept):
            with suppress(InputError):  # The member would refuse its pods, so they take no room.
                inventory.reserve(number, part.request, part.replicas)
        self._reserved[cluster] = list(assumed)
        return [answer(inventory, request) for request in requests]


class LiveEstimators:
    """Calls the pool's estimators, and stops waiting for one that is repeatedly slow."""

    def __init__(self, pool: "Pool", clock: PassiveClock = time.monotonic) -> None:
        self._pool, self._clock = pool, clock
        self._strikes: Counter[str] = Counter()
        self._trials: dict[str, asyncio.Task[Estimates | CallError]] = {}

    def absence(self, cluster: str) -> str:
        link = self._pool.get(cluster)
        if link is None:
            return "no estimator is in use"
        if link.dialect is None and link.tried.is_set():
            return link.failure or "reconnecting"
        return "its estimator is slow" if cluster in self._trials else ""

    async def estimate(
        self, cluster: str, requests: Sequence[WorkloadRequest], assumed: Sequence[Component]
    ) -> Estimates:
        if cause := self.absence(cluster):
            raise CallError(cause)
        link = self._pool.get(cluster)
        assert link
        if self._strikes[cluster] < _STRIKES:
            answers = await self._timed(link, requests, assumed)
        else:
            # The call continues in the background, to learn when the estimator is quick again.
            trial = asyncio.create_task(self._timed(link, requests, assumed))
            self._trials[cluster] = trial
            trial.add_done_callback(lambda _: self._trials.pop(cluster))
            await asyncio.wait([trial], timeout=_WAIT_FOR_SLOW)
            answers = trial.result() if trial.done() else CallError("its estimator is slow")
        if isinstance(answers, CallError):
            raise answers
        return answers

    async def _timed(
        self, link: "Link", requests: Sequence[WorkloadRequest], assumed: Sequence[Component]
    ) -> Estimates | CallError:
        started = self._clock()
        answers: Estimates | CallError
        try:
            answers = await link.estimate(requests, reasons=True, assumed=assumed)
        except CallError as error:
            answers = error
        if self._clock() - started < _SLOW + _SLOW_PER_REQUEST * len(requests):
            self._strikes.pop(link.cluster, None)
            return answers
        self._strikes[link.cluster] += 1
        if self._strikes[link.cluster] == _STRIKES:
            log.warning("estimator is slow; using the cluster's summary", cluster=link.cluster)
        return answers
