"""The latest decisions, with what they were made on, in a bounded amount of memory."""

import time
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass

from restow.estimates.snapshot import Answers
from restow.hub.reservations import Reservations
from restow.migration.decision import Decision
from restow.model.binding import Binding
from restow.model.meta import Key
from restow.model.traits import NO_TRAITS, Traits
from restow.planner.what_if import Outcome
from restow.scheduling.fleet import Fleet
from restow.scheduling.room import Room

PER_BINDING = 5

_BUDGET = 32 << 20
_BYTES_PER_RECORD = 4000
_BYTES_PER_CLUSTER = 100
_BYTES_PER_ESTIMATE = 800


@dataclass(frozen=True, slots=True)
class DecisionRecord:
    at: float
    binding: Binding
    """As it was before the decision."""
    decision: Decision
    fleet: Fleet
    room: Room | None
    answers: Answers | None
    absent: Mapping[str, str]
    reserved: Mapping[str, int]
    template_problem: str
    traits: Traits = NO_TRAITS

    @property
    def size(self) -> int:
        estimates = len(self.answers.estimates) if self.answers else 0
        clusters = len(self.fleet) * _BYTES_PER_CLUSTER
        return _BYTES_PER_RECORD + clusters + estimates * _BYTES_PER_ESTIMATE

    def repeats(self, other: "DecisionRecord") -> bool:
        """Whether the two came to the same end from the same start, whatever the room was."""
        return self._gist() == other._gist()

    def _gist(self) -> object:
        binding, decision = self.binding, self.decision
        start = binding.metadata.uid, binding.metadata.generation
        return start, decision.reason, decision.shares, decision.hold, decision.events


def record_of(outcome: Outcome, reservations: Reservations) -> DecisionRecord:
    case, decision, room, snapshot = outcome
    return DecisionRecord(
        time.time(),
        case.binding,
        decision,
        snapshot.fleet,
        room,
        snapshot.answers(case),
        snapshot.absent,
        dict(reservations.totals),
        case.workload.problem,
        case.info.traits,
    )


class History:
    """Forgets first the bindings that were decided longest ago."""

    def __init__(self, budget: int = _BUDGET) -> None:
        self._records: OrderedDict[Key, list[DecisionRecord]] = OrderedDict()
        self._free = budget

    def of(self, key: Key) -> list[DecisionRecord]:
        """The newest first."""
        return self._records.get(key, [])

    def add(self, record: DecisionRecord) -> bool:
        """False if it only repeats the last one, which it then replaces."""
        old = self._records.pop(record.binding.key, [])
        repeats = bool(old) and record.repeats(old[0])
        new = self._records[record.binding.key] = [record, *old[repeats:]][:PER_BINDING]
        self._free += _size(old) - _size(new)
        while self._free < 0 and len(self._records) > 1:
            self._free += _size(self._records.popitem(last=False)[1])
        return not repeats


def _size(records: list[DecisionRecord]) -> int:
    return sum(record.size for record in records)
