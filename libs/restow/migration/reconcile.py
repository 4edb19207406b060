"""From what is wanted of a binding to its target, and to the way there."""

from dataclasses import replace

from msgspec.structs import replace as with_fields

from restow.migration import rollback, strategies
from restow.migration.blockers import Hold
from restow.migration.decision import PLACED, Decision, Event
from restow.migration.failback import way_home
from restow.migration.migrating import advance, is_move
from restow.migration.policy_edits import demanded
from restow.migration.refill import grow_in_place
from restow.migration.scale_down import scaled_down
from restow.migration.unmet_spread import best_target, noting_spread
from restow.model.state import Cause, Move, Request, Shares
from restow.scheduling.affinity_groups import as_applied, current_group, placement_changed
from restow.scheduling.context import SchedulingContext, is_divided
from restow.scheduling.filters import placement_of
from restow.scheduling.messages import bounded, failure_message, shares_text
from restow.scheduling.spread import too_wide
from restow.scheduling.target import Reason, Target, target


def pursue(context: SchedulingContext, kept: Decision, request: Request, group: int) -> Decision:
    """`kept` is the decision that changes nothing, and `group` the present affinity group."""
    move = kept.state.move
    if request.cause is Cause.FAILBACK and not move:
        if home := way_home(context, group):
            return _toward(context, kept, request, home, group)
        why = "The earlier affinity groups have no room any more."
    else:
        found = best_target(_asked(context, move, request), kept.state, request, group)
        if found.reason is Reason.SUCCESS or not (request.fresh or request.limits):
            return noting_spread(context, _toward(context, kept, request, found, group), found)
        if request.limits and (decision := _at_present_size(context, kept, request, found, group)):
            return decision
        why = failure_message(context.binding, context.fleet, context.room, found)

    # Nothing is wrong with the shares just because no better ones were found.
    lasting = request.cause in (Cause.PLACEMENT, Cause.CLUSTER_DELETED)
    steady = Request(request.cause if lasting else Cause.SCALE)
    waiting = kept.state.request
    kept = replace(
        kept, state=with_fields(kept.state, request=steady if lasting and waiting else None)
    )
    decision = pursue(context, kept, steady, group)
    if decision.applied or waiting != decision.state.request:
        return decision.telling(Event("MoveRefused", why, warning=True))
    return decision


def _at_present_size(
    context: SchedulingContext, kept: Decision, request: Request, failure: Target, group: int
) -> Decision | None:
    """A scale-up that does not fit is no reason to leave replicas stuck."""
    smaller = replace(context, replicas=min(sum(context.shares.values()), context.replicas))
    found = target(_asked(smaller, None, request), group)
    if found.reason is not Reason.SUCCESS:
        return None
    shortfall = context.replicas - smaller.replicas
    short = replace(failure, shortfall=shortfall)
    message = failure_message(context.binding, context.fleet, context.room, short)
    kept = replace(kept, reason=failure.reason, message=message, waits_for_room=True)
    return _toward(smaller, kept, request, found, group)


def _asked(context: SchedulingContext, move: Move | None, request: Request) -> SchedulingContext:
    """A move under way goes on from its target, unless the wish behind it is new."""
    if move and not request.fresh and not placement_changed(context.binding):
        fleet, goal = context.fleet, context.fleet.column(move.target)
        owed = (goal - fleet.column(context.shares)).clip(0)
        freed = (fleet.column(context.ready) - goal).clip(0) * (move.cause is not Cause.STUCK)
        return replace(context, shares=move.target, room=context.room.less(owed - freed))
    limits = request.limits
    if request.cause in (Cause.REBALANCE, Cause.STUCK):
        limits = {name: context.shares.get(name, 0) for name in context.cooling} | limits
    return replace(context, fresh=request.fresh, limits=limits)


def _toward(
    context: SchedulingContext, kept: Decision, request: Request, found: Target, group: int
) -> Decision:
    if staying := _homeless(context, found):
        found = replace(found, shares=strategies.add(found.shares, staying))
    request, found = demanded(context, kept.state, request, found)
    decision, move = _aimed(context, kept, found), kept.state.move
    if not decision.applied:
        return _stalled(context, decision, move) if move else scaled_down(context, decision)
    if request.cause is Cause.PLACEMENT and staying:
        # It fits only in part, and shares that add up would not show that more is to come.
        again = with_fields(decision.state, request=Request(Cause.PLACEMENT))
        decision = replace(decision, state=again)
    if not (move or is_move(context, request.cause, decision.target)):
        return replace(decision, shares=decision.target)
    hold = rollback.hold_of(context, kept.state, request.cause, decision.target)
    if hold is None and context.info.traits.holds_data:
        return rollback.volume_kept(context, decision)
    if hold is None and (anchored := rollback.anchored(context, decision)):
        return anchored
    if hold is None or (move and move.cause is not Cause.CLUSTER_DELETED):
        return advance(context, decision, request, kept.group, hold)

    held = _held(context, kept, decision, rollback.deferred(kept.state, request), hold, group)
    if not (move or context.deleting):
        return held
    if not held.applied:
        return _stalled(context, held, move) if move else held
    return _off_deleted(context, held, kept.group)


def _off_deleted(context: SchedulingContext, held: Decision, from_group: str) -> Decision:
    """The hold is on the other shares. A deleted cluster's still wait for their replacements."""
    goal = held.target
    if is_divided(context.binding):
        left = {name: context.shares[name] - goal.get(name, 0) for name in context.deleting}
        goal = strategies.add(goal, strategies.take(left, context.replicas - sum(goal.values())))
    held = replace(held, shares=goal, target=goal)
    if held.state.move or is_move(context, Cause.CLUSTER_DELETED, goal):
        return advance(context, held, Request(Cause.CLUSTER_DELETED), from_group, None)
    return held


def _held(
    context: SchedulingContext,
    kept: Decision,
    decision: Decision,
    request: Request,
    hold: Hold,
    group: int,
) -> Decision:
    context = replace(context, shares=context.lasting(context.shares))
    held = rollback.held(context, decision, request, hold)
    growing = is_divided(context.binding) and context.replicas > sum(context.shares.values())
    stays_by_room = placement_of(context.binding).strategy.uses_room and not hold.passes
    if growing and (stays_by_room or too_wide(context, held.shares)):
        return _grown_in_place(context, kept, held, hold, group)
    stays = not held.state.request and held.shares.keys() <= context.shares.keys()
    return replace(held, group=kept.group) if stays or held.shares == context.shares else held


def _grown_in_place(
    context: SchedulingContext, kept: Decision, held: Decision, hold: Hold, group: int
) -> Decision:
    """The move comes never, or too late for the spread, so growth must fit beside what stays."""
    growth = context.replicas - sum(context.shares.values())
    decision = _aimed(context, kept, grow_in_place(context, group, growth))
    if decision.reason is not Reason.SUCCESS:
        text = f"It cannot move to where it fits, because {hold.message}. {decision.message}"
        decision = replace(decision, message=bounded(text))
    elif held.state.request:
        decision = replace(decision, reason=held.reason, message=held.message)
    state = with_fields(decision.state, request=held.state.request)
    return replace(decision, shares=decision.target, state=state, hold=hold, wake_at=held.wake_at)


def _homeless(context: SchedulingContext, found: Target) -> Shares:
    """Where a part is placed, what finds no new place stays where it runs."""
    if not (found.shortfall and context.info.settings.partial and any(found.shares.values())):
        return {}
    left = {name: n - found.shares.get(name, 0) for name, n in sorted(context.shares.items())}
    return strategies.take(left, found.shortfall)


def _aimed(context: SchedulingContext, kept: Decision, found: Target) -> Decision:
    """The decision with its target and verdict, and as yet with the shares that there are."""
    decision = replace(kept, eligibility=found.eligibility, shortfall=found.shortfall)
    goal = found.shares
    if found.reason is not Reason.SUCCESS:
        message = failure_message(context.binding, context.fleet, context.room, found)
        decision = replace(decision, reason=found.reason, message=message, waits_for_room=True)
        if not (context.info.settings.partial and any(goal.values())):
            return decision
    elif kept.message == PLACED and (short := _short_copies(context, goal)):
        text = f"Its copies in clusters that are not ready get no more ({shares_text(short)})."
        decision = replace(decision, message=bounded(text))
    state = with_fields(kept.state, request=None)
    return replace(decision, target=goal, state=state, group=found.group, applied=True)


def _short_copies(context: SchedulingContext, goal: Shares) -> Shares:
    fleet = context.fleet
    if is_divided(context.binding) or not context.binding.has_replicas:
        return {}
    unready = fleet.shares(fleet.column(context.shares) * ~fleet.ready)
    return {name: goal[name] for name in unready if 0 < goal.get(name, 0) < context.replicas}


def _stalled(context: SchedulingContext, decision: Decision, move: Move) -> Decision:
    """No target was found during a move. If only an edit or a scale-up failed, the move goes on."""
    if placement_changed(context.binding) and (earlier := as_applied(context.binding)):
        group = current_group(earlier, context.fleet, decision.state)
        going = pursue(replace(context, binding=earlier), decision, Request(move.cause), group)
        return replace(going, reason=decision.reason, message=decision.message, applied=False)
    decision = replace(decision, target=move.target)
    growing = is_divided(context.binding) and context.replicas > sum(move.target.values())
    if growing and context.lasting(move.target) == move.target:
        hold = rollback.hold_of(context, decision.state, move.cause, move.target)
        return advance(context, decision, Request(move.cause), move.origin_group, hold)
    if rollback.depends_on_deleted(context):
        return rollback.lingering(context, decision, move)
    why = "its target no longer fits the policy or the fleet"
    return rollback.taken_back(context, decision, move, why)
