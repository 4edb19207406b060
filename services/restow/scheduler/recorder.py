"""Records each decision: in events, the log, the metrics, and a history for `restow explain`."""

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass

import structlog
from prometheus_client import Counter, Histogram

from restow.estimates.snapshot import Answers, Outcome
from restow.hub import bindings
from restow.hub.reservations import Reservations
from restow.kube.events import Recorder
from restow.migration.decision import Decision
from restow.model.binding import Binding
from restow.model.meta import Key
from restow.model.state import Cause
from restow.model.traits import NO_TRAITS, Traits
from restow.runtime.clock import Clock
from restow.scheduling.fleet import Fleet
from restow.scheduling.messages import shares_text
from restow.scheduling.room import Room
from restow.scheduling.target import Reason

log = structlog.get_logger()

PER_BINDING = 5

_BUDGET = 32 << 20
_BYTES_PER_RECORD = 4000
_BYTES_PER_CLUSTER = 100
_BYTES_PER_ESTIMATE = 800

# These metrics have Karmada's names and labels where the meaning is the same.
_SECONDS = [0.001 * 2**power for power in range(15)]
_OUTCOME = ["result", "schedule_type"]
_ATTEMPTS = Counter("karmada_scheduler_schedule_attempts", "Decisions about bindings.", _OUTCOME)
_DURATION = Histogram(
    "karmada_scheduler_e2e_scheduling_duration_seconds",
    "From taking a binding off the queue until its decision is written.",
    _OUTCOME,
    buckets=_SECONDS,
)
_MOVE_EVENTS = Counter("restow_scheduler_move_events", "Events of moves, by reason.", ["reason"])
_ESTIMATE_AGE = Histogram(
    "restow_scheduler_estimate_age_seconds",
    "From asking the estimators until the decision on their answers.",
    buckets=_SECONDS,
)

for _result in ("scheduled", "error"):
    for _type in ("ReconcileSchedule", "ScaleSchedule"):
        _ATTEMPTS.labels(_result, _type)
        _DURATION.labels(_result, _type)
for _reason in ("MoveStarted", "MoveFinished", "MoveTakenBack"):
    _MOVE_EVENTS.labels(_reason)


@dataclass(frozen=True, slots=True)
class DecisionRecord:
    at: float
    binding: Binding
    """The binding as it was before the decision."""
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

    @property
    def essentials(self) -> object:
        """Equal for records that decided the same for one generation, whatever the room was."""
        binding, decision = self.binding, self.decision
        start = binding.metadata.uid, binding.metadata.generation
        return start, decision.reason, decision.shares, decision.hold, decision.events


def record_of(outcome: Outcome, reservations: Reservations, now: float) -> DecisionRecord:
    item, decision, room, snapshot = outcome
    return DecisionRecord(
        now,
        item.binding,
        decision,
        snapshot.fleet,
        room,
        snapshot.answers(item),
        snapshot.absent,
        dict(reservations.totals),
        item.workload.problem,
        item.info.traits,
    )


class DecisionRecorder:
    def __init__(self, recorder: Recorder, history: "History", clock: Clock) -> None:
        self._recorder, self._history, self._clock = recorder, history, clock

    def written(self, record: DecisionRecord, started: float) -> None:
        binding, decision = record.binding, record.decision
        self._count(record, started)
        if not self._history.add(record):
            return
        for event in decision.events:
            _MOVE_EVENTS.labels(event.reason).inc()
            bindings.record(self._recorder, binding, *event[:2], warning=event.warning)
        if decision.reason is not Reason.SUCCESS:
            reason, text = "ScheduleBindingFailed", decision.message
            bindings.record(self._recorder, binding, reason, text, warning=True)
        elif decision.shares != binding.shares:
            text = f"Shares: {shares_text(decision.shares)}."
            bindings.record(self._recorder, binding, "ScheduleBindingSucceed", text)
        _log("decided", record)

    def unchanged(self, record: DecisionRecord, started: float) -> None:
        self._count(record, started)
        self._history.add(record)

    def would_write(self, record: DecisionRecord) -> None:
        if self._history.add(record):
            _log("would decide", record)

    def _count(self, record: DecisionRecord, started: float) -> None:
        decision = record.decision
        if decision.cause:
            result = "scheduled" if decision.reason is Reason.SUCCESS else "error"
            type = "ScaleSchedule" if decision.cause is Cause.SCALE else "ReconcileSchedule"
            _ATTEMPTS.labels(result, type).inc()
            _DURATION.labels(result, type).observe(self._clock.monotonic() - started)
        if record.answers:
            _ESTIMATE_AGE.observe(record.at - record.answers.asked_at)


class History:
    """Each binding's latest decisions. When full, it drops the least recently decided binding."""

    def __init__(self, budget: int = _BUDGET) -> None:
        self._records: OrderedDict[Key, list[DecisionRecord]] = OrderedDict()
        self._free = budget

    def of(self, key: Key) -> list[DecisionRecord]:
        """The newest first."""
        return self._records.get(key, [])

    def add(self, record: DecisionRecord) -> bool:
        """Returns False if the record only repeats the binding's last one, which it replaces."""
        old = self._records.pop(record.binding.key, [])
        repeats = bool(old) and record.essentials == old[0].essentials
        new = self._records[record.binding.key] = [record, *old[repeats:]][:PER_BINDING]
        self._free += _size(old) - _size(new)
        while self._free < 0 and len(self._records) > 1:
            self._free += _size(self._records.popitem(last=False)[1])
        return not repeats


def _size(records: list[DecisionRecord]) -> int:
    return sum(record.size for record in records)


def _log(what: str, record: DecisionRecord) -> None:
    binding, decision = record.binding, record.decision
    fields = {"was": shares_text(binding.shares), "shares": shares_text(decision.shares)}
    if decision.target != decision.shares:
        fields["target"] = shares_text(decision.target)
    if decision.reason is not Reason.SUCCESS or decision.hold:
        fields["message"] = decision.message
    log.info(what, binding=binding.key, cause=decision.cause, reason=decision.reason, **fields)
