"""Judge one cluster's report of stuck replicas: may they leave now, and how many?"""

import math
from dataclasses import dataclass, replace
from enum import StrEnum

from restow.migration.blockers import Hold, hold
from restow.migration.rollback import retry_at
from restow.model.binding import DEFAULT_SCHEDULER, Binding
from restow.model.duration import format_duration
from restow.model.settings import UNSCHEDULABLE_THRESHOLD
from restow.model.state import Cause
from restow.model.stuck import StuckReport
from restow.scheduling.binding_info import BindingInfo
from restow.scheduling.context import is_divided
from restow.scheduling.filters import placement_of
from restow.scheduling.triggers import is_schedulable


class StuckState(StrEnum):
    WAITING = "Waiting"
    DUE = "Due"
    MOVABLE = "Movable"
    MOVING = "Moving"
    NO_ROOM = "NoRoom"
    RATE_LIMITED = "RateLimited"
    NEVER = "Never"
    STRATEGY = "Strategy"
    UNSCHEDULED = "NotScheduled"
    RUNNING_ORDINAL = "RunningOrdinal"


@dataclass(frozen=True, slots=True)
class Finding:
    cluster: str
    report: StuckReport
    verdict: StuckState | Hold
    why: str = ""
    count: int = 0
    """The replicas that may leave. Only if it is DUE."""
    wake_at: float = math.inf
    """When time alone changes the verdict."""
    early: bool = False
    """They may yet start in time, so there is nothing to tell."""

    @property
    def stays(self) -> bool:
        """Whether this is a decision not to move, rather than a step on the way."""
        passing = StuckState.WAITING, StuckState.DUE, StuckState.MOVING
        return not (self.early or self.verdict in passing)


def cooldown(threshold: float) -> float:
    """How long a cluster that replicas left gets none back. It outlasts their next threshold."""
    return max(3 * threshold, 30)


def last_taken_at(binding: Binding, threshold: float) -> float:
    """When replicas were last taken out, as their cool-down shows. 0 if there is none."""
    ends = binding.state.cooldowns.values()
    return max((until - cooldown(threshold) for until in ends), default=0)


def open_gap(binding: Binding) -> bool:
    """Karmada's scheduler fills a gap without clearing its record, so the shares must show it."""
    placed = sum(cluster.replicas for cluster in binding.spec.clusters)
    if placed >= binding.spec.replicas or not (state := binding.state).gaps:
        return False
    return not state.aim or placed < sum(state.aim.values())


def half_done(binding: Binding) -> bool:
    return binding.state.move is not None or open_gap(binding)


def judge(
    binding: Binding,
    info: BindingInfo,
    cluster: str,
    report: StuckReport,
    threshold: float,
    now: float,
) -> Finding:
    """`threshold` is the workload's own, if it has one."""
    found = Finding(cluster, report, StuckState.WAITING)
    if math.isinf(threshold):
        why = "; ".join(info.settings.problems) or f"its {UNSCHEDULABLE_THRESHOLD} is never"
        return replace(found, verdict=StuckState.NEVER, why=why)
    if now < (due := due_at(report, threshold)):
        why = f"the threshold of {format_duration(threshold)} has not passed"
        return replace(found, why=why, wake_at=due)
    later = (each.since + threshold for each in report.stuck)
    found = replace(found, wake_at=min((at for at in later if at > now), default=math.inf))
    if stop := _standing_rule(binding, info, cluster, report) or _busy(binding):
        return replace(found, verdict=stop[0], why=stop[1])
    share = binding.shares.get(cluster, 0)
    if report.changing or report.asked < share:
        return replace(found, why="the member has not caught up yet")
    if report.rolling and now < (rested := retry_at(binding.state, info.options)):
        return replace(found, verdict=Hold.TAKEN_BACK, why=Hold.TAKEN_BACK.message, wake_at=rested)
    if now < (again := _not_again_before(binding, cluster, report, threshold)):
        return replace(found, why="they were taken out a moment ago", wake_at=again)

    keep = report.asked - sum(each.count for each in report.stuck if each.since + threshold <= now)
    # In a rollout any lower share costs more ready pods than it removes, so all of it must move.
    safe = 0 if report.rolling else max(keep, report.floor)
    if safe < share:
        return replace(
            found, verdict=StuckState.DUE, why="they are due to move", count=share - safe
        )
    if report.asked > share:
        return replace(found, verdict=StuckState.MOVING, why="their share has been lowered")
    if report.ordered:
        why = "a lower share would remove a pod with a higher ordinal, which has a node"
        return replace(found, verdict=StuckState.RUNNING_ORDINAL, why=why)
    return replace(found, why="the member runs its whole share without them")


def due_at(report: StuckReport, threshold: float) -> float:
    """Replicas that got stuck together wait for the last of them, and so move in one step."""
    first = report.stuck[0].since
    together = first + max(1.5, threshold / 10)
    return max(each.since for each in report.stuck if each.since <= together) + threshold


def _standing_rule(
    binding: Binding, info: BindingInfo, cluster: str, report: StuckReport
) -> tuple[StuckState | Hold, str] | None:
    info = replace(info, volumes=info.volumes or report.claims)
    if held := hold(binding, info, [cluster]):
        return held, held.message
    if report.rolling and (report.ordered or info.traits.ordered):
        return Hold.STATEFUL, f"a rollout is under way, and {Hold.STATEFUL.message}"
    if info.traits.indivisible:
        return StuckState.STRATEGY, "its replicas must all be in one cluster"
    if not (is_divided(binding) and placement_of(binding).strategy.uses_room):
        return StuckState.STRATEGY, "only dynamic weights and Aggregated follow room"
    scheduler = binding.spec.scheduler_name or DEFAULT_SCHEDULER
    if not (is_schedulable(binding) and binding.belongs_to(scheduler)):
        return StuckState.UNSCHEDULED, "no scheduler would place them again"
    return None


def _busy(binding: Binding) -> tuple[StuckState, str] | None:
    request = binding.state.request
    if half_done(binding) or (request and request.cause not in (Cause.STUCK, Cause.FAILBACK)):
        return StuckState.MOVING, "the scheduler is moving replicas of this workload"
    missing = binding.spec.replicas - sum(binding.shares.values())
    refused = binding.scheduled is not None and binding.scheduled.status == "False"
    if missing < 0 or (missing > 0 and not refused):
        return StuckState.WAITING, "the scheduler has not caught up yet"
    return None


def _not_again_before(
    binding: Binding, cluster: str, report: StuckReport, threshold: float
) -> float:
    """If the scheduler gave them back or dropped the request, asking again at once would spin."""
    state, rest = binding.state, max(threshold, 10)
    if cluster not in state.cooldowns:
        return 0
    taken_at = state.cooldowns[cluster] - cooldown(threshold)
    change = state.changes.get(cluster)
    if change and change.at >= taken_at:
        return change.at + rest
    return taken_at + rest if report.rolling else 0
