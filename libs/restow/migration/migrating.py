"""Begin a move and take it one step further. Its whole memory is the binding's state."""

from dataclasses import replace

from msgspec.structs import replace as with_fields

from restow.migration import strategies
from restow.migration.blockers import Hold
from restow.migration.decision import PLACED, Decision, Event
from restow.migration.rollback import depends_on_deleted, ended, for_later, taken_back
from restow.migration.strategies import MigrationProgress, shares_after, way_to
from restow.model.duration import format_duration
from restow.model.state import Cause, Move, Request, Shares
from restow.scheduling.affinity_groups import current_group, group_at, placement_changed
from restow.scheduling.context import SchedulingContext, is_divided
from restow.scheduling.filters import placement_of
from restow.scheduling.messages import bounded, listed, shares_text
from restow.scheduling.target import Reason, target_in


def is_move(context: SchedulingContext, cause: Cause, target: Shares) -> bool:
    """Whether reaching the target removes replicas other than by scaling down, unready first."""
    shares = context.shares
    if not is_divided(context.binding):
        return bool(target) and not shares.keys() <= target.keys()
    if all(share <= target.get(name, 0) for name, share in shares.items()):
        return False
    only_falls = all(share <= shares.get(name, 0) for name, share in target.items())
    if not (only_falls and (cause is Cause.SCALE or not any(target.values()))):
        return True
    ready = {name: min(context.ready.get(name, share), share) for name, share in shares.items()}
    left = sum(min(count, target.get(name, 0)) for name, count in ready.items())
    return left < min(sum(ready.values()), sum(target.values()))


def advance(
    context: SchedulingContext,
    decision: Decision,
    request: Request,
    from_group: str,
    hold: Hold | None,
) -> Decision:
    """Under a hold, finish the step that has begun and then put the move off."""
    binding, target, now = context.binding, decision.target, context.now
    if not binding.is_workload:
        # It has no replicas that become ready.
        return replace(decision, shares=target, state=with_fields(decision.state, move=None))
    if (move := decision.state.move) is None:
        move = Move(
            request.cause, target, context.shares, now, now, context.shares, origin_group=from_group
        )
        why = f"{move.cause}: {request.message}" if request.message else move.cause
        text = f"Moving from {shares_text(move.origin)} to {shares_text(target)} ({why})."
        decision = decision.telling(Event("MoveStarted", bounded(text)))
    move = with_fields(move, cause=request.cause, target=target, group=decision.group)
    # A move off a deleted cluster has nothing to go back to, so it has no time limit.
    must_go_on = depends_on_deleted(context)
    if request.fresh or placement_changed(binding) or must_go_on:
        move = with_fields(move, failure="", withdrawn=())
    if binding.scheduled and binding.scheduled.reason == Reason.QUOTA_EXCEEDED:
        move = with_fields(move, one_by_one=True)
    decision = replace(decision, state=with_fields(decision.state, move=move))
    if move.failure:
        return taken_back(context, decision, move, move.failure)

    way = replace(way_to(context, decision.state, target), paused=hold is not None)
    stateful = context.info.traits.ordered
    shares = shares_after(
        context, target, way, strategies.relay(way) if stateful else strategies.surge(way)
    )
    stepped = shares != context.shares
    if shares == target and not (stateful and (stepped or way.awaited)):
        return ended(decision, shares, "MoveFinished", f"Moved to {shares_text(shares)}.")
    if hold and not stepped and not way.awaited and way.total == sum(way.shares.values()):
        text = f"Stopped the move at {shares_text(shares)}, because {hold.message}."
        stopped = ended(decision, shares, "MovePaused", text)
        later = for_later(move.cause, fresh=move.cause is Cause.REBALANCE)
        return replace(stopped, state=with_fields(stopped.state, request=later), hold=hold)

    timeout = context.info.options.move_timeout
    overdue = now >= move.progress_at + timeout
    if stepped and overdue and _was_refused(context) and not must_go_on:
        # A refused write stores nothing, so its step would pass for progress each time.
        why = f"the hub refused its next step, and it stood still for {format_duration(timeout)}"
        return taken_back(context, decision, move, why)
    kept = {name: min(share, shares[name]) for name, share in move.kept.items() if name in shares}
    move = with_fields(move, kept=kept)
    rising = (name for name in target if target[name] > kept.get(name, -1))
    arrived = sum(context.ready.get(name, 0) for name in rising)
    if stepped or arrived > move.arrived:
        move = with_fields(move, progress_at=now, arrived=max(arrived, move.arrived))
    if now >= move.progress_at + timeout:
        why = _obstacle(way, format_duration(timeout))
        if not must_go_on:
            return taken_back(context, decision, move, why)
        text = f"Its replicas stay in deleted {listed(context.deleting)} until replaced: {why}."
        decision = decision.telling(Event("MoveStalled", bounded(text), warning=True))
        target = _elsewhere(context, way, move)
        move = with_fields(move, target=target, progress_at=now)
        if target != decision.target:
            state = with_fields(decision.state, move=move)
            return advance(
                context, replace(decision, target=target, state=state), request, from_group, hold
            )
    moving = bounded(f"Its replicas are moving to {shares_text(target)} ({move.cause}).")
    return replace(
        decision,
        shares=shares,
        state=with_fields(decision.state, move=move),
        message=moving if decision.message == PLACED else decision.message,
        wake_at=move.progress_at + timeout,
        waits_for_room=decision.waits_for_room or way.short_of_room,
    )


def _elsewhere(context: SchedulingContext, way: MigrationProgress, move: Move) -> Shares:
    """The target with other clusters for the replicas that did not start, if any have room."""
    binding = context.binding
    if not (is_divided(binding) and placement_of(binding).strategy.uses_room and way.awaited):
        return move.target
    limits = {name: move.target[name] - count for name, count in way.awaited.items()}
    room = context.room.less(context.fleet.column(way.rises()))
    others = replace(context, shares=move.target, limits=limits, room=room)
    found = target_in(
        others, group_at(binding, current_group(binding, context.fleet, binding.state))
    )
    return found.shares if found.reason is Reason.SUCCESS else move.target


def _was_refused(context: SchedulingContext) -> bool:
    condition = context.binding.scheduled
    return bool(condition and condition.reason in (Reason.QUOTA_EXCEEDED, Reason.SCHEDULER_ERROR))


def _obstacle(way: MigrationProgress, timeout: str) -> str:
    if way.awaited:
        return f"new replicas were not ready after {timeout} ({shares_text(way.awaited)})"
    if way.stopping:
        return f"old replicas had not stopped after {timeout} ({shares_text(way.stopping)})"
    if way.short_of_room:
        return f"there was no room to go on for {timeout}"
    return f"too few replicas were ready to spare any for {timeout}"
