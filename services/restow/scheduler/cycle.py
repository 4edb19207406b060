"""The scheduler's cycle: take a batch, ask for room, decide in order, hand over the writes."""

import asyncio
import time
from collections import deque
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from restow.fleet.hub import Hub
from restow.fleet.planning import Outcome, growth, outcome
from restow.fleet.rooms import Rooms
from restow.fleet.survey import Survey
from restow.fleet.workloads import Case, Workload
from restow.model.binding import Binding
from restow.model.meta import Key
from restow.placement import needs
from restow.placement.decide import decide, refused
from restow.placement.reservations import able_to_start
from restow.placement.room import Room
from restow.placement.target import Reason
from restow.scheduler.agenda import Agenda, input_of
from restow.scheduler.writer import Writer

BATCH = 128

_FEWEST_ASKED = 8
_ANSWERS_AT_ONCE = 32_000
"""Reading more would hold up the process for longer than an estimator's timeout allows."""


@dataclass(frozen=True, slots=True)
class Cycle:
    hub: Hub
    rooms: Rooms
    agenda: Agenda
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
                survey, decided = await self.rooms.survey(asked), 0
                # Each decision uses up room. Near a cluster's limit the rest ask again.
                while decided < len(asked) and not survey.outdated(cases[0]):
                    self._decide(cases.popleft(), survey, started)
                    decided += 1
                # There, most answers of a whole batch would go unused.
                most = max(2 * decided, most if decided == len(asked) else 0)

    async def _case(self, key: Key) -> Case | None:
        """None if there is nothing to decide now. That is found out without reading any room."""
        try:
            if (binding := self.agenda.ours(key)) is None:
                self.agenda.done(key, None)
                return None
            case, fleet = self._with_facts(binding, Workload()), self.hub.fleet
            if not (
                needs.cause(binding, fleet, case.facts) or self.agenda.follows_progress(binding)
            ):
                none = Room(fleet.column({}))
                self.writer.catch_up(binding, decide(binding, fleet, none, case.facts, time.time()))
                return None
            if workload := await self.hub.workloads.soon(
                binding, fleet, partial(self.agenda.again, key), progress=True
            ):
                return self._with_facts(binding, workload)
            self.agenda.postponed(key)
        except Exception as error:
            self.agenda.failed(key, error)
        return None

    def _decide(self, case: Case, survey: Survey, started: float) -> None:
        binding = case.binding
        # The members' reports may have come in meanwhile. They leave the answers good.
        newest = self.agenda.ours(binding.key)
        if newest and input_of(newest) == input_of(binding):
            binding = newest
        try:
            case = self._with_facts(binding, case.workload)
            found = self._unreadable_cluster(case, survey) or outcome(case, survey, time.time())
            more = growth(binding, found.decision.shares)
            survey.take(case, able_to_start(binding, found.decision.state, more))
            self.writer.submit(found, started)
        except Exception as error:
            self.agenda.failed(binding.key, error)

    def _with_facts(self, binding: Binding, workload: Workload) -> Case:
        facts = self.hub.facts(binding, workload)
        if binding.key in self.agenda.relabelled:
            facts = replace(facts, relabelled=True)
        return Case(binding, workload, facts)

    def _unreadable_cluster(self, case: Case, survey: Survey) -> Outcome | None:
        """An unreadable Cluster is not in the fleet, and must not pass for a deleted one."""
        for key, error in self.hub.clusters.malformed.items():
            if key.name in case.binding.shares and key.name not in survey.fleet.index:
                why = f"Cluster {key.name} cannot be read: {error}"
                return Outcome(
                    case, refused(case.binding, Reason.SCHEDULER_ERROR, why), None, survey
                )
        return None
