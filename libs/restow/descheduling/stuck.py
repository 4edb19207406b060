"""Decide which stuck replicas leave their cluster, and why the others stay.

1. `judge` applies the rules to one cluster's report. It gets the holds from `migration.blockers`.
2. `take_out` looks for room for the replicas that are due. `without_room` explains those left over.
3. The descheduler service may still delay the patch, for its rate limit or in a dry run.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from msgspec.structs import replace as with_fields

from restow.migration.blockers import Hold, hold_on_eviction
from restow.migration.refill import preview_refill
from restow.migration.rollback import retry_at
from restow.model.binding import DEFAULT_SCHEDULER, Binding
from restow.model.duration import format_duration
from restow.model.settings import UNSCHEDULABLE_THRESHOLD
from restow.model.state import STATE_ANNOTATION, Cause, Request, Shares, State, write_state
from restow.model.stuck import StuckReport
from restow.model.view import Tree
from restow.scheduling.binding_info import BindingInfo
from restow.scheduling.context import cooling, is_divided
from restow.scheduling.filters import placement_of
from restow.scheduling.fleet import Fleet
from restow.scheduling.readiness import note_changes
from restow.scheduling.room import Room
from restow.scheduling.shares import add, take
from restow.scheduling.triggers import is_schedulable


class StuckState(StrEnum):
    """The verdicts that `restow status` shows, besides holds. docs/explain.md lists both."""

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
    """The verdict on one workload's stuck replicas in one cluster."""

    cluster: str
    report: StuckReport
    verdict: StuckState | Hold
    why: str = ""
    count: int = 0
    """How many replicas may leave, if the verdict is DUE."""
    wake_at: float = math.inf
    """When time alone changes the verdict."""
    early: bool = False
    """The replicas may still start before the threshold, so no event is recorded yet."""

    @property
    def stays(self) -> bool:
        """Whether this is a decision not to move, rather than a step on the way."""
        passing = StuckState.WAITING, StuckState.DUE, StuckState.MOVING
        return not (self.early or self.verdict in passing)


@dataclass(frozen=True, slots=True)
class DeschedulePatch:
    """One patch of a binding. In a rollout it lowers no share, and asks for a move instead."""

    shares: Shares
    state: State
    taken: Shares
    destinations: Shares
    """Where the scheduler is expected to put them."""


def judge(
    binding: Binding,
    info: BindingInfo,
    cluster: str,
    report: StuckReport,
    threshold: float,
    now: float,
) -> Finding:
    """Decide whether the stuck replicas in `cluster` may leave. The first reason to stay wins."""
    found = Finding(cluster, report, StuckState.WAITING)
    if math.isinf(threshold):
        why = "; ".join(info.settings.problems) or f"its {UNSCHEDULABLE_THRESHOLD} is never"
        return replace(found, verdict=StuckState.NEVER, why=why)
    if now < (due := due_at(report, threshold)):
        why = f"the threshold of {format_duration(threshold)} has not passed"
        return replace(found, why=why, wake_at=due)
    later = (each.since + threshold for each in report.stuck)
    found = replace(found, wake_at=min((at for at in later if at > now), default=math.inf))
    reason = _rule_against_moving(binding, info, cluster, report) or _scheduler_is_busy(binding)
    if reason:
        return replace(found, verdict=reason[0], why=reason[1])
    share = binding.shares.get(cluster, 0)
    if report.changing or report.asked < share:
        return replace(found, why="the member has not caught up yet")
    if report.rolling and now < (retry := retry_at(binding.state, info.options)):
        return replace(found, verdict=Hold.TAKEN_BACK, why=Hold.TAKEN_BACK.message, wake_at=retry)
    if now < (again := _not_again_before(binding, cluster, report, threshold)):
        return replace(found, why="they were taken out a moment ago", wake_at=again)

    keep = report.asked - sum(each.count for each in report.stuck if each.since + threshold <= now)
    # In a rollout any lower share costs more ready pods than it removes, so all of it must move.
    safe = 0 if report.rolling else max(keep, report.floor)
    if safe < share:
        why = "they are due to move"
        return replace(found, verdict=StuckState.DUE, why=why, count=share - safe)
    if report.asked > share:
        return replace(found, verdict=StuckState.MOVING, why="their share has been lowered")
    if report.ordered:
        why = "a lower share would remove a pod with a higher ordinal, which has a node"
        return replace(found, verdict=StuckState.RUNNING_ORDINAL, why=why)
    return replace(found, why="the member runs its whole share without them")


def take_out(
    binding: Binding,
    fleet: Fleet,
    room: Room,
    info: BindingInfo,
    findings: Sequence[Finding],
    threshold: float,
    now: float,
) -> DeschedulePatch | None:
    """Take out as many due replicas as other clusters have room for. None if that is none."""
    # Room that an autoscaler might add does not count, as the source's autoscaler might add it too.
    # Whatever an estimator says, a cluster where these pods are stuck has no room for more.
    usable = Room(room.now * ~fleet.named(found.cluster for found in findings))
    if not usable.now.any():
        return None
    due = [found for found in findings if found.verdict is StuckState.DUE]
    due.sort(key=lambda found: (found.report.stuck[0].since, found.cluster))
    sources = {found.cluster for found in findings if found.verdict is not StuckState.WAITING}
    cooldowns = {name: binding.state.cooldowns[name] for name in cooling(binding.state, now)}
    cooldowns |= dict.fromkeys(sorted(sources), now + cooldown(threshold))
    state = with_fields(binding.state, cooldowns=cooldowns)
    taken = {found.cluster: found.count for found in due if not found.report.rolling}
    while taken:
        destinations = preview_refill(binding, fleet, usable, info, now, taken)
        if sum(destinations.values()) >= sum(taken.values()):
            shares = {name: share - taken.get(name, 0) for name, share in binding.shares.items()}
            changes = note_changes(binding, state, shares, info, now)
            refilled = add(shares, destinations)
            state = with_fields(state, gaps=taken, aim=refilled, changes=changes, request=None)
            return DeschedulePatch(shares, state, taken, destinations)
        taken = take(taken, sum(destinations.values()))
    # A share in mid-rollout cannot be lowered safely, so ask the scheduler to move all of it.
    destinations = {}
    for found in (found for found in due if found.report.rolling):
        more = taken | {found.cluster: found.count}
        placed = preview_refill(binding, fleet, usable, info, now, more)
        if sum(placed.values()) >= sum(more.values()):
            taken, destinations = more, placed
    if not taken:
        return None
    message = f"the new revision does not fit in {', '.join(taken)}"
    request = Request(Cause.STUCK, dict.fromkeys(taken, 0), message=message)
    state = with_fields(state, gaps={}, aim={}, request=request)
    return DeschedulePatch(binding.shares, state, taken, destinations)


def without_room(binding: Binding, found: Finding, now: float) -> Finding:
    """Turn a DUE finding into NO_ROOM, for replicas that `take_out` found no place for."""
    if found.verdict is not StuckState.DUE:
        return found
    why = "no other cluster that the policy allows has room for them"
    if found.report.rolling:
        why = "a rollout is under way, and no other cluster has room for the whole share"
    state = binding.state
    cooling_down = sorted(cooling(state, now) - {found.cluster})
    if cooling_down:
        why += f" (replicas left {', '.join(cooling_down[:3])} too recently to go back)"
    wake_at = min([found.wake_at, *(state.cooldowns[name] for name in cooling_down)])
    return replace(found, verdict=StuckState.NO_ROOM, why=why, count=0, wake_at=wake_at)


def withdraw_request(binding: Binding, findings: Sequence[Finding]) -> DeschedulePatch | None:
    """Withdraw a move request once the rollout has recovered, or it would move healthy pods."""
    state, stuck = binding.state, {found.cluster for found in findings if found.report.rolling}
    if state.request and state.request.cause is Cause.STUCK and state.request.limits.keys() - stuck:
        return DeschedulePatch(binding.shares, with_fields(state, request=None), {}, {})
    return None


def patch_of(binding: Binding, change: DeschedulePatch) -> Tree:
    """A merge patch. An emptied cluster stays listed, until the scheduler has filled the gap."""
    patch: Tree = {"metadata": {"annotations": {STATE_ANNOTATION: write_state(change.state)}}}
    if change.shares != binding.shares:
        clusters = [{"name": name, "replicas": share} for name, share in change.shares.items()]
        patch["spec"] = {"clusters": clusters}
    return patch


def due_at(report: StuckReport, threshold: float) -> float:
    """When the threshold passes. Replicas that got stuck together wait for the last of them."""
    first = report.stuck[0].since
    together = first + max(1.5, threshold / 10)
    return max(each.since for each in report.stuck if each.since <= together) + threshold


def cooldown(threshold: float) -> float:
    """How long replicas may not return to a cluster: longer than it takes to get stuck again."""
    return max(3 * threshold, 30)


def last_taken_at(binding: Binding, threshold: float) -> float:
    """When replicas were last taken out, as their cool-down shows. 0 if there is none."""
    ends = binding.state.cooldowns.values()
    return max((until - cooldown(threshold) for until in ends), default=0)


def open_gap(binding: Binding) -> bool:
    """Whether replicas were taken out and still wait to be placed again.

    `state.gaps` alone cannot tell, because Karmada's scheduler fills a gap without clearing it.
    """
    placed = sum(cluster.replicas for cluster in binding.spec.clusters)
    if placed >= binding.spec.replicas or not (state := binding.state).gaps:
        return False
    return not state.aim or placed < sum(state.aim.values())


def move_or_gap_open(binding: Binding) -> bool:
    return binding.state.move is not None or open_gap(binding)


def _rule_against_moving(
    binding: Binding, info: BindingInfo, cluster: str, report: StuckReport
) -> tuple[StuckState | Hold, str] | None:
    info = replace(info, volumes=info.volumes or report.claims)
    if held := hold_on_eviction(binding, info, [cluster]):
        return held, held.message
    if report.rolling and (report.ordered or info.traits.ordered):
        return Hold.STATEFUL, f"a rollout is under way, and {Hold.STATEFUL.message}"
    if info.traits.indivisible:
        return StuckState.STRATEGY, "its replicas must all be in one cluster"
    if not (is_divided(binding) and placement_of(binding).strategy.uses_room):
        return StuckState.STRATEGY, "its strategy is neither dynamic weights nor Aggregated"
    scheduler = binding.spec.scheduler_name or DEFAULT_SCHEDULER
    if not (is_schedulable(binding) and binding.belongs_to(scheduler)):
        return StuckState.UNSCHEDULED, "no scheduler would place them again"
    return None


def _scheduler_is_busy(binding: Binding) -> tuple[StuckState, str] | None:
    request = binding.state.request
    put_off = request and request.cause not in (Cause.STUCK, Cause.FAILBACK)
    if move_or_gap_open(binding) or put_off:
        return StuckState.MOVING, "the scheduler is moving replicas of this workload"
    missing = binding.spec.replicas - sum(binding.shares.values())
    refused = binding.scheduled is not None and binding.scheduled.status == "False"
    if missing < 0 or (missing > 0 and not refused):
        return StuckState.WAITING, "the scheduler has not caught up yet"
    return None


def _not_again_before(
    binding: Binding, cluster: str, report: StuckReport, threshold: float
) -> float:
    """When to try again after the scheduler returned the replicas or dropped the request."""
    state, backoff = binding.state, max(threshold, 10)
    if cluster not in state.cooldowns:
        return 0
    taken_at = state.cooldowns[cluster] - cooldown(threshold)
    change = state.changes.get(cluster)
    if change and change.at >= taken_at:
        return change.at + backoff
    return taken_at + backoff if report.rolling else 0
