"""The one entry point: from a binding, the fleet, the room and the time to the next write."""

from dataclasses import replace

from msgspec.structs import replace as with_fields

from restow.migration import run_once
from restow.migration.adoption import awaiting_reports, without_stale_plans
from restow.migration.blockers import Hold, rooted
from restow.migration.decision import PLACED, Decision, Event
from restow.migration.policy_edits import redivides
from restow.migration.reconcile import pursue
from restow.migration.refill import fill_gaps
from restow.migration.scale_down import scaled_down
from restow.migration.strategies import add
from restow.migration.unjoin import within_former_usage, without_unjoined
from restow.migration.volume_locality import remembered, returning, with_returned
from restow.model.binding import Binding
from restow.model.errors import InputError
from restow.model.placement import Placement
from restow.model.policy_limits import check_placement
from restow.model.state import Cause, Request, State
from restow.scheduling import triggers
from restow.scheduling.affinity_groups import current_group, group_at, is_adopted, placement_changed
from restow.scheduling.binding_info import BindingInfo, SchedulerOptions
from restow.scheduling.context import SchedulingContext, context_of, is_divided
from restow.scheduling.filters import placement_of
from restow.scheduling.fleet import Fleet
from restow.scheduling.messages import bounded, shares_text
from restow.scheduling.readiness import note_changes
from restow.scheduling.room import Room
from restow.scheduling.target import Reason


def decide(binding: Binding, fleet: Fleet, room: Room, info: BindingInfo, now: float) -> Decision:
    """Keeps no memory of its own, so it is safe to repeat and to go on after a restart."""
    if adopted := is_adopted(binding):
        binding = without_stale_plans(binding)
    state = binding.state
    if triggers.outlived(binding, info, state, now):
        state = with_fields(state, request=None)
    request = triggers.request(binding, fleet, info, state)
    index = current_group(binding, fleet, state)
    group = group_at(binding, index)
    name = group.affinity_name if group else ""
    if request is None and (info.progress is None or not triggers.is_schedulable(binding)):
        message = run_once.FINISHED if state.run and state.run.finished else PLACED
        return Decision(None, binding.shares, binding.shares, state, name, message=message)
    run = run_once.observed(binding, fleet, info)
    as_written, binding = binding, without_unjoined(binding, fleet)
    context, shares = context_of(binding, fleet, room, info, state, now), binding.shares
    try:
        _check(placement_of(binding))
    except InputError as error:
        invalid = refused(binding, Reason.SCHEDULER_ERROR, str(error))
        if run:
            return replace(invalid, state=with_fields(state, run=run))
        return remembered(context, scaled_down(context, invalid)) if state.settled else invalid

    # A new wish of the user's need not wait out the rest after a move that failed.
    new_wish = placement_changed(binding) or triggers.rebalance_triggered(binding, state)
    rested = with_fields(state, taken_back=None) if new_wish else state
    kept = Decision(request.cause if request else None, shares, shares, rested, name)
    if run:
        decision = run_once.continued(context, kept, run, index)
    elif request is None:
        return kept
    else:
        kept = replace(kept, state=with_fields(rested, run=None)) if state.run else kept
        decision = _pursued(context, kept, request, index, new_wish)
        if info.traits.runs_to_completion:
            decision = run_once.given_out(context, decision)
        elif adopted:
            decision = awaiting_reports(context, kept, decision)
    capped = decision if binding is as_written else within_former_usage(as_written, decision)
    decision, more_to_come = capped, capped is not decision
    if decision.shares != shares or decision.state != state or (decision.applied and new_wish):
        decision = _recorded(binding, state, decision, info, now)
    if more_to_come:
        return replace(decision, wake_at=now)
    return _woken(decision, info.options, now) if decision.state.move else decision


def _check(placement: Placement) -> None:
    check_placement(placement)
    try:
        placement.check()
    except InputError as error:
        raise InputError(f"spec.placement.{error}") from None


def _pursued(
    context: SchedulingContext, kept: Decision, request: Request, index: int, new_wish: bool
) -> Decision:
    if new_wish and rooted(context.binding, context.info) and redivides(context.binding):
        kept = replace(kept, state=with_fields(kept.state, redivide=True))
    if kept.state.gaps:
        context, kept = _with_gaps_filled(context, kept)
    decision = remembered(context, _homes_first(context, kept, request, index))
    if decision.state.redivide and not (decision.state.move or decision.state.request):
        return replace(decision, state=with_fields(decision.state, redivide=False))
    return decision


def refused(binding: Binding, reason: Reason, message: str) -> Decision:
    """Keeps everything but the condition: for a write that the hub refused, or unreadable input."""
    shares, group = binding.shares, binding.status.affinity_name
    return Decision(Cause.SCALE, shares, shares, binding.state, group, reason, bounded(message))


def _homes_first(
    context: SchedulingContext, kept: Decision, request: Request, index: int
) -> Decision:
    state = kept.state
    back, waiting = returning(context, {} if state.move or state.redivide else state.homes)
    if back:
        context = with_returned(context, back)
        index = current_group(context.binding, context.fleet, state)
        group = group_at(context.binding, index)
        name = group.affinity_name if group else ""
        kept = replace(kept, shares=context.shares, target=context.shares, group=name)
    if not waiting:
        return pursue(context, kept, request, index)
    text = (
        f"Replicas wait for the clusters that hold their volumes ({shares_text(waiting)}) to be "
        f"ready, eligible and have room, because {Hold.VOLUMES.message}."
    )
    kept = replace(kept, reason=Reason.UNSCHEDULABLE, message=bounded(text), hold=Hold.VOLUMES)
    return replace(kept, shortfall=sum(waiting.values()), waits_for_room=True)


def _with_gaps_filled(
    context: SchedulingContext, kept: Decision
) -> tuple[SchedulingContext, Decision]:
    state, kept = kept.state, replace(kept, state=with_fields(kept.state, gaps={}, aim={}))
    if not (is_divided(context.binding) and placement_of(context.binding).strategy.uses_room):
        return context, kept
    more, back = fill_gaps(context, state)
    if back:
        text = f"No other cluster has room after all. Gave back {shares_text(back)}."
        kept = kept.telling(Event("ReplicasGivenBack", bounded(text), warning=True))
    shares = add(add(context.shares, more), back)
    room = context.room.less(context.fleet.column(more))
    return replace(context, shares=shares, room=room), replace(kept, shares=shares, target=shares)


def _recorded(
    binding: Binding, old: State, decision: Decision, info: BindingInfo, now: float
) -> Decision:
    """Bring the state's bookkeeping up to date, which is never worth a write of its own."""
    taken_up = decision.applied or not triggers.rebalance_triggered(binding, old)
    state = with_fields(
        decision.state,
        changes=note_changes(binding, old, decision.shares, info, now),
        cooldowns={name: end for name, end in decision.state.cooldowns.items() if now < end},
        rebalanced=triggers.trigger_time(binding) if taken_up else old.rebalanced,
    )
    return replace(decision, state=state)


def _woken(decision: Decision, options: SchedulerOptions, now: float) -> Decision:
    """A status that is doubted now may be believed later, with no event to say so."""
    times = [decision.wake_at or now]
    for change in decision.state.changes.values():
        times += (change.trust_at, change.at + options.status_lag)
    return replace(decision, wake_at=min((time for time in times if time > now), default=None))
