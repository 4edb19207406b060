"""Tell of each decision: in events, the log, the metrics and the history."""

import time

import structlog

from restow.hub import bindings
from restow.kube.events import Recorder
from restow.scheduler import metrics
from restow.scheduler.history import DecisionRecord, History
from restow.scheduling.messages import shares_text
from restow.scheduling.target import Reason

log = structlog.get_logger()


class DecisionRecorder:
    def __init__(self, recorder: Recorder, history: History) -> None:
        self._recorder, self._history = recorder, history

    def written(self, record: DecisionRecord, started: float) -> None:
        binding, decision = record.binding, record.decision
        self._count(record, started)
        if not self._history.add(record):
            return
        for event in decision.events:
            metrics.MOVE_EVENTS.labels(event.reason).inc()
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
            success = decision.reason is Reason.SUCCESS
            metrics.attempted(decision.cause, success, time.monotonic() - started)
        if record.answers:
            metrics.ESTIMATE_AGE.observe(record.at - record.answers.asked_at)


def _log(what: str, record: DecisionRecord) -> None:
    binding, decision = record.binding, record.decision
    fields = {"was": shares_text(binding.shares), "shares": shares_text(decision.shares)}
    if decision.target != decision.shares:
        fields["target"] = shares_text(decision.target)
    if decision.reason is not Reason.SUCCESS or decision.hold:
        fields["message"] = decision.message
    log.info(what, binding=binding.key, cause=decision.cause, reason=decision.reason, **fields)
