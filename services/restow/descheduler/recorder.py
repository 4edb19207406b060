"""What is stuck and what was decided about it, told through events, logs and metrics.

The descheduler's metrics.
"""

import collections
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import structlog
from prometheus_client import Counter, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from restow.descheduling.patch import DeschedulePatch
from restow.descheduling.stuck import Finding, StuckState, half_done
from restow.hub.bindings import record
from restow.kube.events import Recorder
from restow.model.binding import Binding
from restow.model.meta import Key
from restow.model.state import Cause
from restow.model.traits import NO_TRAITS
from restow.scheduling.messages import shares_text
from restow.scheduling.readiness import available_replicas, statuses

MOVES = Counter("restow_descheduler_moves", "Moves that the descheduler began.", ["cause"])
MOVED = Counter("restow_descheduler_moved_replicas", "Replicas in those moves.", ["cause"])
FAILED_WRITES = Counter("restow_descheduler_failed_writes", "Moves that the hub did not accept.")
RECOVERY = Histogram(
    "restow_time_to_recover_seconds",
    "From a replica getting stuck until its workload is ready again after the move.",
    buckets=(1, 2, 5, 10, 30, 60, 120, 300, 330, 360, 420, 600, 900, 1800, 3600),
)

for cause in ("Unschedulable", "QuotaExceeded", "Rollout", "Failback"):
    MOVES.labels(cause)
    MOVED.labels(cause)
log = structlog.get_logger()

_EVENTS_LAST = 3000.0


@dataclass(eq=False)
class StuckReplicas(Collector):
    """Counted at each scrape, so that every member has a series and no former one does."""

    clusters: Callable[[], Iterable[str]]
    findings: Callable[[], Iterable[Finding]]

    def collect(self) -> Iterator[GaugeMetricFamily]:
        counts = collections.Counter(
            {(name, str(StuckState.WAITING)): 0 for name in self.clusters()}
        )
        for found in self.findings():
            counts[found.cluster, str(found.verdict)] += found.report.count
        family = GaugeMetricFamily(
            "restow_stuck_replicas",
            "Replicas that cannot start where they are, by what the descheduler does about them.",
            labels=["cluster", "verdict"],
        )
        for labels, count in counts.items():
            family.add_metric(labels, count)
        yield family


@dataclass(slots=True)
class _Entry:
    binding: Binding
    findings: Sequence[Finding] = ()
    told: dict[tuple[str, str], float] = field(default_factory=dict)


class StuckRecorder:
    def __init__(self, recorder: Recorder) -> None:
        self.acting = False
        """Until then it only logs: a standby and a dry run write no events."""
        self._recorder = recorder
        self._entries: dict[Key, _Entry] = {}
        self._recovering: dict[Key, float] = {}

    def __contains__(self, key: Key) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[Key]:
        return iter(self._entries)

    def findings(self) -> Iterator[tuple[Binding, Finding]]:
        return ((one.binding, found) for one in self._entries.values() for found in one.findings)

    def lead(self) -> None:
        self.acting = True
        for entry in self._entries.values():
            entry.told.clear()

    def post(self, binding: Binding, findings: Sequence[Finding], now: float) -> None:
        entry = self._entries.setdefault(binding.key, _Entry(binding))
        entry.binding, entry.findings = binding, findings
        for found in findings:
            if found.stays:
                text = f"Left {_stuck(found, found.report.count)}, because {found.why}."
                self.tell_once(binding, (found.cluster, found.verdict), text + _said(found), now)

    def remove(self, key: Key) -> None:
        self._entries.pop(key, None)

    def tell_once(self, binding: Binding, topic: tuple[str, str], text: str, now: float) -> None:
        """A decision not to move. It is told again only when its event is about to expire."""
        told = self._entries.setdefault(binding.key, _Entry(binding)).told
        if now - told.get(topic, float("-inf")) > _EVENTS_LAST:
            told[topic] = now
            log.info("not moving", binding=binding.key, verdict=topic[1], why=text)
            if self.acting:
                record(self._recorder, binding, "DescheduleSkipped", text, warning=True)

    def moved(
        self, binding: Binding, takeout: DeschedulePatch, findings: Sequence[Finding]
    ) -> None:
        text, taken = describe(takeout, findings), _taken(takeout, findings)
        cause = "Failback"
        if taken:
            cause = "Rollout" if takeout.state.request else taken[0].report.stuck[0].cause
            self._recovering.setdefault(binding.key, taken[0].report.stuck[0].since)
        MOVES.labels(cause).inc()
        MOVED.labels(cause).inc(sum(takeout.taken.values()))
        log.info("moving", binding=binding.key, why=text)
        reason = "DescheduleBindingSucceed" if taken else "FailbackRequested"
        record(self._recorder, binding, reason, text)

    def failed(self, binding: Binding, error: Exception) -> None:
        FAILED_WRITES.inc()
        text = f"Could not write the binding: {error}"
        record(self._recorder, binding, "DescheduleBindingFailed", text, warning=True)

    def observe(self, key: Key, binding: Binding | None, now: float) -> None:
        if key not in self._recovering:
            return
        if binding is None:
            del self._recovering[key]
        elif _whole(binding):
            RECOVERY.observe(now - self._recovering.pop(key))


def describe(takeout: DeschedulePatch, findings: Sequence[Finding]) -> str:
    room = f"There is room in {shares_text(takeout.destinations)}."
    request, taken = takeout.state.request, _taken(takeout, findings)
    if request is None:
        what = " and ".join(_stuck(found, takeout.taken[found.cluster]) for found in taken)
        return f"Taking out {what}. {room}{_said(taken[0])}"
    text = f"Asking for a move out of {shares_text(takeout.taken)}, because {request.message}."
    return f"{text} {room}{_said(taken[0]) if taken else ''}"


def _taken(takeout: DeschedulePatch, findings: Sequence[Finding]) -> list[Finding]:
    if takeout.state.request and takeout.state.request.cause is Cause.FAILBACK:
        return []
    return [found for found in findings if found.cluster in takeout.taken]


def _stuck(found: Finding, count: int) -> str:
    return f"{count} stuck replica{'s' * (count != 1)} in {found.cluster}"


def _said(found: Finding) -> str:
    return f" {found.cluster} says: {found.report.message}" if found.report.message else ""


def _whole(binding: Binding) -> bool:
    if half_done(binding) or binding.state.request:
        return False
    ready = {
        name: available_replicas(one, NO_TRAITS) or 0 for name, one in statuses(binding).items()
    }
    return all(ready.get(name, 0) >= share for name, share in binding.shares.items())
