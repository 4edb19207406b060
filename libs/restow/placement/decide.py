"""The one entry point: from a binding, the fleet, the room and the time to the next write."""

from dataclasses import replace

from msgspec.structs import replace as with_fields

from restow.model.binding import Binding
from restow.model.errors import InputError
from restow.model.state import Cause, Request, State
from restow.placement import needs
from restow.placement.aim import pursue
from restow.placement.decision import Decision, Event
from restow.placement.edits import redivides
from restow.placement.facts import Facts, Options
from restow.placement.filters import placement_of
from restow.placement.fleet import Fleet
from restow.placement.groups import current_group, group_at, placement_changed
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


def decide(binding: Binding, fleet: Fleet, room: Room, facts: Facts, now: float) -> Decision:
    """Keeps no memory of its own, so it is safe to repeat and to go on after a restart."""
    state, shares = binding.state, binding.shares
    if needs.outlived(binding, facts, state, now):
        state = with_fields(state, request=None)
    request = needs.request(binding, fleet, facts, state)
    index = current_group(binding, fleet, state)
    group = group_at(binding, index)
    name = group.affinity_name if group else ""
    if request is None:
        return Decision(None, shares, shares, state, name)
    problem = problem_of(binding, fleet, room, facts, state, now)
    try:
        placement_of(binding).check()
    except InputError as error:
        invalid = refused(binding, Reason.SCHEDULER_ERROR, f"spec.placement.{error}")
        return remembered(problem, scaled_down(problem, invalid)) if state.settled else invalid

    # A new wish of the user's need not wait out the rest after a move that failed.
    new_wish = placement_changed(binding) or needs.rebalance_triggered(binding, state)
    rested = with_fields(state, taken_back=None) if new_wish else state
    if new_wish and rooted(binding, facts) and redivides(binding):
        rested = with_fields(rested, redivide=True)
    kept = Decision(request.cause, shares, shares, rested, name)
    if state.gaps:
        problem, kept = _with_gaps_filled(problem, kept)
    decision = remembered(problem, _homes_first(problem, kept, request, index))
    if decision.state.redivide and not (decision.state.move or decision.state.request):
        decision = replace(decision, state=with_fields(decision.state, redivide=False))
    if decision.shares != shares or decision.state != state or (decision.applied and new_wish):
        decision = _recorded(binding, state, decision, facts, now)
    return _woken(decision, facts.options, now) if decision.state.move else decision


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
