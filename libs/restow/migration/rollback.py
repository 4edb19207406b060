"""Moves that are not made: those that are held, and those that are taken back.

The shares that a failed move leaves behind.
"""

import math
from dataclasses import replace

from msgspec.structs import replace as with_fields

from restow.migration import strategies
from restow.migration.blockers import Hold, hold_on_move
from restow.migration.decision import PLACED, Decision, Event
from restow.migration.scale_down import scaled_down
from restow.migration.strategies import MigrationProgress, shares_after, way_to
from restow.model.state import Cause, Move, Request, Shares, State, TakenBack
from restow.scheduling.binding_info import SchedulerOptions
from restow.scheduling.context import SchedulingContext, is_divided
from restow.scheduling.messages import bounded, listed, shares_text
from restow.scheduling.readiness import is_healthy, statuses, stopping
from restow.scheduling.spread import breaks_spread, too_wide
from restow.scheduling.target import Reason

_MAX_DOUBLINGS = 5
_NO_RETRY = "To try again, edit the policy or rebalance it"
_ASKED_FOR = (Cause.PLACEMENT, Cause.REBALANCE)


def retreat(
    context: SchedulingContext, state: State, move: Move, goal: Shares
) -> tuple[MigrationProgress, Shares]:
    """Where the move stands, and what to write. What has no origin left goes on to the goal."""
    context = replace(context, shares=context.lasting(context.shares))
    target = context.lasting(goal)
    way = way_to(context, state, target)
    lost = context.returnable(move.origin) != move.origin
    rest = [way.shares, *([strategies.add(way.shares, way.rises())] if lost else [])]
    if is_divided(context.binding):
        total = min(sum(goal.values()), context.replicas)
        back = strategies.take_back(way, total, rest)
        if too_wide(context, back):
            back = strategies.take_back(way, total)
    else:
        # Copies that the policy adds are wanted even while the move rests.
        rest = rest if lost or move.cause is Cause.PLACEMENT else []
        total = max(len(way.origin), way.total)
        back = _with_serving_copies(context, way, strategies.take_back(way, total, rest))
    return way, shares_after(context, target, way, back)


def withdrawing(
    context: SchedulingContext, decision: Decision, move: Move, back: Shares, why: str
) -> Decision | None:
    """A StatefulSet's new replicas may run, ready or not, so they stop before any returns."""
    fleet, shares, now = context.fleet, context.shares, context.now
    lowered = {name: share for name, share in back.items() if name in shares}
    short = False
    if is_divided(context.binding):
        lowered = {name: min(share, shares[name]) for name, share in lowered.items()}
        short = sum(back.values()) < context.replicas  # The next decision would make up for it.
    if not context.info.traits.ordered or (lowered == back and not short):
        return None
    falling = [
        name
        for name, share in shares.items()
        if lowered.get(name, 0) < share and fleet.ready[fleet.index[name]]
    ]
    if falling and not move.failure:
        move = with_fields(move, failure=bounded(why), withdrawn=tuple(falling), progress_at=now)
    running = stopping(context.binding, fleet, decision.state, now).keys() & move.withdrawn
    ends = move.progress_at + context.info.options.move_timeout
    if not (falling or running) or now >= ends:
        return None
    text = bounded(f"Its move is taken back once the new replicas have stopped: {why}.")
    return replace(
        decision,
        shares=lowered,
        state=with_fields(decision.state, move=move),
        message=text if decision.message == PLACED else decision.message,
        wake_at=ends,
    )


def _with_serving_copies(
    context: SchedulingContext, way: MigrationProgress, back: Shares
) -> Shares:
    """A copy with ready replicas goes only if one that it was to replace has as many."""
    ready = {name: context.ready.get(name, 0) for name in way.shares}
    best = max((ready.get(name, 0) for name in back if name in way.origin), default=0)
    serving = [name for name in way.shares if name not in back and ready[name] > best]
    if context.info.traits.ordered:
        # It never runs twice over, so each stands in for a copy that was stopped.
        stopped = sorted(back.keys() - way.shares.keys())[: len(serving)]
        back = {name: 1 for name in back if name not in stopped}
    return back | dict.fromkeys(serving, 1)


def retry_at(state: State, options: SchedulerOptions) -> float:
    """The rest after a move that was taken back doubles with each failure in a row."""
    if (last := state.taken_back) is None:
        return 0
    if last.final:
        return math.inf
    return last.at + options.move_timeout * (1 << min(max(last.times - 1, 0), _MAX_DOUBLINGS))


def hold_of(context: SchedulingContext, state: State, cause: Cause, target: Shares) -> Hold | None:
    """Nothing holds replicas in a cluster that is being deleted."""
    shares = context.shares
    if cause is Cause.CLUSTER_DELETED:
        if all(target.get(name, -1) >= n for name, n in context.lasting(shares).items()):
            return None
        cause = Cause.FLEET
    touched = [name for name in shares | target if shares.get(name) != target.get(name)]
    resting = context.now < retry_at(state, context.info.options) and not state.move
    found = hold_on_move(context.binding, context.info, cause, touched)
    return found or (Hold.TAKEN_BACK if resting else None)


def for_later(cause: Cause, fresh: bool) -> Request | None:
    """What a user asked for is kept. Any other cause is found again if it lasts."""
    return Request(cause, fresh=fresh) if cause in _ASKED_FOR else None


def deferred(state: State, request: Request) -> Request:
    """The loss of a cluster goes first, but must not make a hold forget what a user asked for."""
    if request.cause is not Cause.CLUSTER_DELETED:
        return request
    if state.request and state.request.cause is Cause.PLACEMENT:
        return Request(Cause.PLACEMENT, fresh=request.fresh)
    return Request(Cause.REBALANCE, fresh=True) if request.fresh else request


def held(context: SchedulingContext, decision: Decision, request: Request, hold: Hold) -> Decision:
    """Scale toward the target, and move nothing."""
    state = decision.state
    way = way_to(context, state, decision.target)
    removes_copies = not is_divided(context.binding) and way.total < len(way.shares)
    stepped = way.shares if removes_copies else strategies.scale(way)
    shares = shares_after(context, decision.target, way, stepped)
    why, reason, wake_at = hold.message, decision.reason, None
    if hold is Hold.TAKEN_BACK and state.taken_back:
        why, wake_at = f"{why}: {state.taken_back.message}", retry_at(state, context.info.options)
        if state.taken_back.final:
            why, wake_at = f"{why}. {_NO_RETRY}", None
        reason = Reason.UNSCHEDULABLE if request.cause is Cause.PLACEMENT else reason
    message = bounded(f"Its replicas do not move, because {why}.")
    # An edit meets a hold that never passes only while it waits behind the loss of a cluster.
    waits = hold.passes or request.cause is Cause.PLACEMENT
    later = for_later(request.cause, request.fresh) if waits else None
    if not later and request.cause in (Cause.REBALANCE, Cause.FAILBACK, Cause.STUCK):
        decision = decision.telling(Event("MoveRefused", message, warning=True))
    return replace(
        decision,
        shares=shares,
        target=shares,
        state=with_fields(state, request=later),
        reason=reason,
        message=message if decision.reason is Reason.SUCCESS else decision.message,
        hold=hold,
        wake_at=wake_at,
    )


def volume_kept(context: SchedulingContext, decision: Decision) -> Decision:
    """Its workload may be held where it is, or come back. So it is copied, and never moved."""
    left = context.lasting(context.shares).keys() - decision.target.keys()
    shares = dict.fromkeys(sorted(left), 0) | decision.target
    if not left:
        return replace(decision, shares=shares)
    where = shares_text(dict.fromkeys(left, 0))
    message = bounded(f"It also stays in {where}, because leaving would delete its data.")
    return replace(decision, shares=shares, target=shares, message=message, hold=Hold.VOLUMES)


def anchored(context: SchedulingContext, decision: Decision) -> Decision | None:
    """Keep what has no replicas in the clusters that it is leaving, while it is needed there.

    Pods move in steps, and need their Service or Secret until the last one has left.
    """
    left = context.lasting(context.shares).keys() - decision.target.keys()
    serving, awaited = _unreplaced(context, left, decision.target)
    staying = dict.fromkeys(sorted(serving | (left & context.info.anchors)), 0)
    if not staying:
        return None
    until = f"it is healthy in {listed(awaited)}" if serving else "its policy's workloads have left"
    return replace(
        decision,
        shares=staying | decision.target,
        state=with_fields(decision.state, request=Request(Cause.PLACEMENT)),
        message=bounded(f"It also stays in {shares_text(staying)}, until {until}."),
        waits_for_room=True,
        waits_for_status=bool(serving),
    )


def _unreplaced(
    context: SchedulingContext, left: set[str], target: Shares
) -> tuple[set[str], list[str]]:
    """The healthy copies among `left` that must stay, and the clusters that they wait for.

    Restow's propagator keeps such a copy by itself, as of a DaemonSet. Karmada does not.
    """
    binding, fleet, traits = context.binding, context.fleet, context.info.traits
    if binding.is_workload or traits.starts_jobs or traits.ordered or not fleet.run_by_karmada:
        return set(), []
    reports = {name: one for name, one in statuses(binding).items() if one.status}
    serving = {
        name
        for name in left & reports.keys()
        if fleet.ready[fleet.index[name]] and is_healthy(reports[name])
    }
    sources = [reports[name] for name in serving]
    awaited = [
        name
        for name in sorted(target)
        if fleet.ready[fleet.index[name]]
        and not (name in reports and is_healthy(reports[name], like=sources))
    ]
    return serving if awaited else set(), awaited


def ended(decision: Decision, shares: Shares, reason: str, text: str) -> Decision:
    state = with_fields(decision.state, move=None, taken_back=None)
    decision = decision.telling(Event(reason, bounded(text)))
    return replace(decision, shares=shares, target=shares, state=state)


def depends_on_deleted(context: SchedulingContext) -> bool:
    """Whether it would be short of available replicas without those in deleted clusters."""
    leaving = sum(context.ready.get(name, 0) for name in context.deleting)
    needed = context.replicas if context.binding.has_replicas else 1
    return bool(leaving) and sum(context.ready.values()) - leaving < needed


def lingering(context: SchedulingContext, decision: Decision, move: Move) -> Decision:
    """Taking a move back would drop what still serves in a deleted cluster, so it waits."""
    if context.replicas < sum(move.target.values()) or not is_divided(context.binding):
        return scaled_down(context, decision)
    return decision


def taken_back(context: SchedulingContext, decision: Decision, move: Move, why: str) -> Decision:
    now, state, divided = context.now, decision.state, is_divided(context.binding)
    way, shares = retreat(context, state, move, decision.target)
    if not divided and shares == decision.target and decision.reason is Reason.SUCCESS:
        text = f"Moved to {shares_text(shares)}, with nothing better to return to, though {why}."
        return ended(decision, shares, "MoveFinished", text)
    if waiting := withdrawing(context, decision, move, shares, why):
        return waiting

    failed = [*way.awaited, *move.withdrawn]
    times = state.taken_back.times + 1 if state.taken_back else 1
    demanded = move.cause is Cause.PLACEMENT or breaks_spread(context, shares, decision.target)
    again = Request(Cause.PLACEMENT) if demanded else None
    record = TakenBack(now, bounded(why), times)
    wake_at = retry_at(with_fields(state, taken_back=record), context.info.options)
    final = context.info.traits.ordered and bool(failed or way.stopping)
    record = with_fields(record, final=final)
    asked = state.request and for_later(state.request.cause, state.request.fresh)
    state = with_fields(state, move=None, request=again or asked, taken_back=record)
    # The cool-down outlasts the rest, so that the next attempt tries other clusters first.
    cooldowns = state.cooldowns | dict.fromkeys(failed, 2 * wake_at - now)
    text = bounded(f"Took the move back, to {shares_text(shares)}: {why}.")
    short = divided and sum(shares.values()) < context.replicas
    if decision.reason is Reason.SUCCESS:
        reason = Reason.UNSCHEDULABLE if again or short else Reason.SUCCESS
        decision = replace(decision, reason=reason, message=text)
    return replace(
        decision.telling(Event("MoveTakenBack", text, warning=True)),
        shares=shares,
        target=shares,
        state=with_fields(state, cooldowns=cooldowns),
        group=move.origin_group,
        wake_at=wake_at,
        waits_for_room=decision.waits_for_room or short,
    )
