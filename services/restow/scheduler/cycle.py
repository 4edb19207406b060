"""The scheduler's cycle: take a batch, ask for room, decide in order, hand over the writes."""

import asyncio
from collections import deque
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from restow.estimates.client import EstimatorClient
from restow.estimates.snapshot import CapacitySnapshot, Outcome, outcome
from restow.hub.informers import Hub
from restow.hub.reservations import able_to_start, growth
from restow.hub.workloads import SchedulingInput, Workload
from restow.migration.decide import decide, refused
from restow.model.binding import Binding
from restow.model.meta import Key
from restow.scheduler.queue import SchedulingQueue, same_but_for_status
from restow.scheduler.writer import Writer
from restow.scheduling import triggers
from restow.scheduling.room import Room
from restow.scheduling.target import Reason

BATCH = 128

_FEWEST_ASKED = 8
_ANSWERS_AT_ONCE = 32_000
"""Decoding more answers would block the event loop for longer than an estimator's timeout."""


@dataclass(frozen=True, slots=True)
class Cycle:
    hub: Hub
    estimator_client: EstimatorClient
    queue: SchedulingQueue
    writer: Writer

    async def run(self) -> None:
        ask_limit = BATCH
        while True:
            # 1. Take a batch, once the writer has nearly caught up.
            await self.writer.wait_for_short_backlog()
            keys = await self.queue.take(BATCH)
            started = self.hub.clock.monotonic()
            # 2. Keep the bindings that need a decision, and read their workloads.
            pending = deque(filter(None, await asyncio.gather(*map(self._prepare, keys))))
            while pending:
                # 3. Ask the estimators how much room each cluster has for them.
                affordable = _ANSWERS_AT_ONCE // max(len(self.hub.fleet), 1)
                asked = list(islice(pending, max(min(ask_limit, affordable), _FEWEST_ASKED)))
                snapshot, decided = await self.estimator_client.snapshot(asked), 0
                # 4. Decide in order, and hand each decision to the writer. Each uses up room,
                # so near a cluster's limit the remaining bindings go back to step 3.
                while decided < len(asked) and not snapshot.outdated(pending[0]):
                    self._decide(pending.popleft(), snapshot, started)
                    decided += 1
                # 5. If answers went unused, ask about fewer bindings next time.
                ask_limit = max(2 * decided, ask_limit if decided == len(asked) else 0)

    async def _prepare(self, key: Key) -> SchedulingInput | None:
        """Returns None if the binding needs no estimate now, and then deals with it here."""
        try:
            if (binding := self.queue.schedulable(key)) is None:
                self.queue.done(key, None)
                return None
            info, fleet = self._input(binding, Workload()).info, self.hub.fleet
            if not (triggers.cause(binding, fleet, info) or self.queue.follows_progress(binding)):
                decision = decide(binding, fleet, Room(fleet.column({})), info, self.hub.clock())
                self.writer.submit_status(binding, decision)
                return None
            if workload := await self.hub.workloads.soon(
                binding, fleet, partial(self.queue.requeue, key), progress=True
            ):
                return self._input(binding, workload)
            self.queue.postponed(key)
        except Exception as error:
            self.queue.failed(key, error)
        return None

    def _decide(self, item: SchedulingInput, snapshot: CapacitySnapshot, started: float) -> None:
        binding = item.binding
        # A status that arrived while the estimators answered does not outdate their answers.
        newest = self.queue.schedulable(binding.key)
        if newest and same_but_for_status(newest, binding):
            binding = newest
        try:
            item = self._input(binding, item.workload)
            refusal = self._unreadable_cluster(item, snapshot)
            found = refusal or outcome(item, snapshot, self.hub.clock())
            added = growth(binding, found.decision.shares)
            snapshot.assumed.add(item.workload, able_to_start(binding, found.decision.state, added))
            self.writer.submit(found, started)
        except Exception as error:
            self.queue.failed(binding.key, error)

    def _input(self, binding: Binding, workload: Workload) -> SchedulingInput:
        info = self.hub.info(binding, workload)
        if binding.key in self.queue.relabelled:
            info = replace(info, relabelled=True)
        return SchedulingInput(binding, workload, info)

    def _unreadable_cluster(
        self, item: SchedulingInput, snapshot: CapacitySnapshot
    ) -> Outcome | None:
        """An unreadable Cluster is not in the fleet, and must not pass for a deleted one."""
        for key, error in self.hub.clusters.malformed.items():
            if key.name in item.binding.shares and key.name not in snapshot.fleet.index:
                why = f"Cluster {key.name} cannot be read: {error}"
                decision = refused(item.binding, Reason.SCHEDULER_ERROR, why)
                return Outcome(item, decision, None, snapshot)
        return None
