"""The scheduler's cycle: take a batch, ask for room, decide in order, hand over the writes."""

import asyncio
import time
from collections import deque
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from restow.estimates.client import EstimatorClient
from restow.estimates.snapshot import CapacitySnapshot
from restow.hub.informers import Hub
from restow.hub.reservations import able_to_start
from restow.hub.workloads import SchedulingInput, Workload
from restow.migration.decide import decide, refused
from restow.model.binding import Binding
from restow.model.meta import Key
from restow.planner.what_if import Outcome, growth, outcome
from restow.scheduler.queue import SchedulingQueue, input_of
from restow.scheduler.writer import Writer
from restow.scheduling import triggers
from restow.scheduling.room import Room
from restow.scheduling.target import Reason

BATCH = 128

_FEWEST_ASKED = 8
_ANSWERS_AT_ONCE = 32_000
"""Reading more would hold up the process for longer than an estimator's timeout allows."""


@dataclass(frozen=True, slots=True)
class Cycle:
    hub: Hub
    estimator_client: EstimatorClient
    agenda: SchedulingQueue
    writer: Writer

    async def run(self) -> None:
        most = BATCH
        while True:
            await self.writer.vacancy()
            keys = await self.agenda.take(BATCH)
            started = time.monotonic()
            cases = deque(filter(None, await asyncio.gather(*map(self._case, keys))))
            while cases:
                widest = _ANSWERS_AT_ONCE // max(len(self.hub.fleet), 1)
                asked = list(islice(cases, max(min(most, widest), _FEWEST_ASKED)))
                snapshot, decided = await self.estimator_client.snapshot(asked), 0
                # Each decision uses up room. Near a cluster's limit the rest ask again.
                while decided < len(asked) and not snapshot.outdated(cases[0]):
                    self._decide(cases.popleft(), snapshot, started)
                    decided += 1
                # There, most answers of a whole batch would go unused.
                most = max(2 * decided, most if decided == len(asked) else 0)

    async def _case(self, key: Key) -> SchedulingInput | None:
        """None if there is nothing to decide now. That is found out without reading any room."""
        try:
            if (binding := self.agenda.ours(key)) is None:
                self.agenda.done(key, None)
                return None
            case, fleet = self._with_facts(binding, Workload()), self.hub.fleet
            if not (
                triggers.cause(binding, fleet, case.info) or self.agenda.follows_progress(binding)
            ):
                none = Room(fleet.column({}))
                self.writer.catch_up(binding, decide(binding, fleet, none, case.info, time.time()))
                return None
            if workload := await self.hub.workloads.soon(
                binding, fleet, partial(self.agenda.again, key), progress=True
            ):
                return self._with_facts(binding, workload)
            self.agenda.postponed(key)
        except Exception as error:
            self.agenda.failed(key, error)
        return None

    def _decide(self, case: SchedulingInput, snapshot: CapacitySnapshot, started: float) -> None:
        binding = case.binding
        # The members' reports may have come in meanwhile. They leave the answers good.
        newest = self.agenda.ours(binding.key)
        if newest and input_of(newest) == input_of(binding):
            binding = newest
        try:
            case = self._with_facts(binding, case.workload)
            found = self._unreadable_cluster(case, snapshot) or outcome(case, snapshot, time.time())
            more = growth(binding, found.decision.shares)
            snapshot.take(case, able_to_start(binding, found.decision.state, more))
            self.writer.submit(found, started)
        except Exception as error:
            self.agenda.failed(binding.key, error)

    def _with_facts(self, binding: Binding, workload: Workload) -> SchedulingInput:
        info = self.hub.info(binding, workload)
        if binding.key in self.agenda.relabelled:
            info = replace(info, relabelled=True)
        return SchedulingInput(binding, workload, info)

    def _unreadable_cluster(
        self, case: SchedulingInput, snapshot: CapacitySnapshot
    ) -> Outcome | None:
        """An unreadable Cluster is not in the fleet, and must not pass for a deleted one."""
        for key, error in self.hub.clusters.malformed.items():
            if key.name in case.binding.shares and key.name not in snapshot.fleet.index:
                why = f"Cluster {key.name} cannot be read: {error}"
                return Outcome(
                    case, refused(case.binding, Reason.SCHEDULER_ERROR, why), None, snapshot
                )
        return None
