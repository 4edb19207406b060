"""The one entry point: from a binding, the fleet, the room and the time to the next write."""

from dataclasses import replace

from msgspec.structs import replace as with_fields

from restow.model.binding import Binding
from restow.model.errors import InputError
from restow.model.placement import Placement
from restow.model.policy_limits import check_placement
from restow.model.state import Cause, Request, State
from restow.placement import needs, run_once
from restow.placement.adoption import awaiting_reports, without_stale_plans
from restow.placement.aim import pursue
from restow.placement.decision import PLACED, Decision, Event
from restow.placement.edits import redivides
from restow.placement.facts import Facts, Options
from restow.placement.filters import placement_of
from restow.placement.fleet import Fleet
from restow.placement.groups import current_group, group_at, is_adopted, placement_changed
from restow.placement.holds import Hold, rooted
from restow.placement.homes import remembered, returning, with_returned
from restow.placement.messages import bounded, shares_text
from restow.placement.problem import Problem, is_divided, problem_of
from restow.placement.readiness import note_changes
from restow.placement.refill import fill_gaps
from restow.placement.room import Room
from restow.placement.shrink import scaled_down
from restow.placement.step import add
from restow.placement.target import Reason
from restow.placement.unjoin import within_former_usage, without_unjoined


def decide(binding: Binding, fleet: Fleet, room: Room, facts: Facts, now: float) -> Decision:
    """Keeps no memory of its own, so it is safe to repeat and to go on after a restart."""
    if adopted := is_adopted(binding):
        binding = without_stale_plans(binding)
    state = binding.state
    if needs.outlived(binding, facts, state, now):
        state = with_fields(state, request=None)
    request = needs.request(binding, fleet, facts, state)
    index = current_group(binding, fleet, state)
    group = group_at(binding, index)
    name = group.affinity_name if group else ""
    if request is None and (facts.progress is None or not needs.is_schedulable(binding)):
        message = run_once.FINISHED if state.run and state.run.finished else PLACED
        return Decision(None, binding.shares, binding.shares, state, name, message=message)
    run = run_once.observed(binding, fleet, facts)
    as_written, binding = binding, without_unjoined(binding, fleet)
    problem, shares = problem_of(binding, fleet, room, facts, state, now), binding.shares
    try:
        _check(placement_of(binding))
    except InputError as error:
        invalid = refused(binding, Reason.SCHEDULER_ERROR, str(error))
        if run:
            return replace(invalid, state=with_fields(state, run=run))
        return remembered(problem, scaled_down(problem, invalid)) if state.settled else invalid

    # A new wish of the user's need not wait out the rest after a move that failed.
    new_wish = placement_changed(binding) or needs.rebalance_triggered(binding, state)
    rested = with_fields(state, taken_back=None) if new_wish else state
    kept = Decision(request.cause if request else None, shares, shares, rested, name)
    if run:
        decision = run_once.continued(problem, kept, run, index)
    elif request is None:
        return kept
    else:
        kept = replace(kept, state=with_fields(rested, run=None)) if state.run else kept
        decision = _pursued(problem, kept, request, index, new_wish)
        if facts.traits.runs_to_completion:
            decision = run_once.given_out(problem, decision)
        elif adopted:
            decision = awaiting_reports(problem, kept, decision)
    capped = decision if binding is as_written else within_former_usage(as_written, decision)
    decision, more_to_come = capped, capped is not decision
    if decision.shares != shares or decision.state != state or (decision.applied and new_wish):
        decision = _recorded(binding, state, decision, facts, now)
    if more_to_come:
        return replace(decision, wake_at=now)
    return _woken(decision, facts.options, now) if decision.state.move else decision


def _check(placement: Placement) -> None:
    check_placement(placement)
    try:
        placement.check()
    except InputError as error:
        raise InputError(f"spec.placement.{error}") from None


def _pursued(
    problem: Problem, kept: Decision, request: Request, index: int, new_wish: bool
) -> Decision:
    if new_wish and rooted(problem.binding, problem.facts) and redivides(problem.binding):
        kept = replace(kept, state=with_fields(kept.state, redivide=True))
    if kept.state.gaps:
        problem, kept = _with_gaps_filled(problem, kept)
    decision = remembered(problem, _homes_first(problem, kept, request, index))
    if decision.state.redivide and not (decision.state.move or decision.state.request):
        return replace(decision, state=with_fields(decision.state, redivide=False))
    return decision


def refused(binding: Binding, reason: Reason, message: str) -> Decision:
    """Keeps everything but the condition: for a write that the hub refused, or unreadable input."""
    shares, group = binding.shares, binding.status.affinity_name
    return Decision(Cause.SCALE, shares, shares, binding.state, group, reason, bounded(message))


def _homes_first(problem: Problem, kept: Decision, request: Request, index: int) -> Decision:
    state = kept.state
    back, waiting = returning(problem, {} if state.move or state.redivide else state.homes)
    if back:
        problem = with_returned(problem, back)
        index = current_group(problem.binding, problem.fleet, state)
        group = group_at(problem.binding, index)
        name = group.affinity_name if group else ""
        kept = replace(kept, shares=problem.shares, target=problem.shares, group=name)
    if not waiting:
        return pursue(problem, kept, request, index)
    text = (
        f"Replicas wait for the clusters that hold their volumes ({shares_text(waiting)}) to be "
        f"ready, eligible and have room, because {Hold.VOLUMES.message}."
    )
    kept = replace(kept, reason=Reason.UNSCHEDULABLE, message=bounded(text), hold=Hold.VOLUMES)
    return replace(kept, shortfall=sum(waiting.values()), waits_for_room=True)


def _with_gaps_filled(problem: Problem, kept: Decision) -> tuple[Problem, Decision]:
    state, kept = kept.state, replace(kept, state=with_fields(kept.state, gaps={}, aim={}))
    if not (is_divided(problem.binding) and placement_of(problem.binding).strategy.uses_room):
        return problem, kept
    more, back = fill_gaps(problem, state)
    if back:
        text = f"No other cluster has room after all. Gave back {shares_text(back)}."
        kept = kept.telling(Event("ReplicasGivenBack", bounded(text), warning=True))
    shares = add(add(problem.shares, more), back)
    room = problem.room.less(problem.fleet.column(more))
    return replace(problem, shares=shares, room=room), replace(kept, shares=shares, target=shares)


def _recorded(
    binding: Binding, old: State, decision: Decision, facts: Facts, now: float
) -> Decision:
    """Bring the state's bookkeeping up to date, which is never worth a write of its own."""
    taken_up = decision.applied or not needs.rebalance_triggered(binding, old)
    state = with_fields(
        decision.state,
        changes=note_changes(binding, old, decision.shares, facts, now),
        cooldowns={name: end for name, end in decision.state.cooldowns.items() if now < end},
        rebalanced=needs.trigger_time(binding) if taken_up else old.rebalanced,
    )
    return replace(decision, state=state)


def _woken(decision: Decision, options: Options, now: float) -> Decision:
    """A status that is doubted now may be believed later, with no event to say so."""
    times = [decision.wake_at or now]
    for change in decision.state.changes.values():
        times += (change.trust_at, change.at + options.status_lag)
    return replace(decision, wake_at=min((time for time in times if time > now), default=None))
