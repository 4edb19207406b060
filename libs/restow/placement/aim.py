"""From what is wanted of a binding to its target, and to the way there."""

from dataclasses import replace

from msgspec.structs import replace as with_fields

from restow.model.state import Cause, Move, Request, Shares
from restow.placement import halts, step
from restow.placement.bounds import too_wide
from restow.placement.decision import PLACED, Decision, Event
from restow.placement.edits import demanded
from restow.placement.failback import way_home
from restow.placement.filters import placement_of
from restow.placement.groups import as_applied, current_group, placement_changed
from restow.placement.holds import Hold
from restow.placement.messages import bounded, failure_message, shares_text
from restow.placement.moves import advance, is_move
from restow.placement.problem import Problem, is_divided
from restow.placement.refill import grow_in_place
from restow.placement.shrink import scaled_down
from restow.placement.target import Reason, Target, target
from restow.placement.unmet_spread import best_target, noting_spread


def pursue(problem: Problem, kept: Decision, request: Request, group: int) -> Decision:
    """`kept` is the decision that changes nothing, and `group` the present affinity group."""
    move = kept.state.move
    if request.cause is Cause.FAILBACK and not move:
        if home := way_home(problem, group):
            return _toward(problem, kept, request, home, group)
        why = "The earlier affinity groups have no room any more."
    else:
        found = best_target(_asked(problem, move, request), kept.state, request, group)
        if found.reason is Reason.SUCCESS or not (request.fresh or request.limits):
            return noting_spread(problem, _toward(problem, kept, request, found, group), found)
        if request.limits and (decision := _at_present_size(problem, kept, request, found, group)):
            return decision
        why = failure_message(problem.binding, problem.fleet, problem.room, found)

    # Nothing is wrong with the shares just because no better ones were found.
    lasting = request.cause in (Cause.PLACEMENT, Cause.CLUSTER_DELETED)
    steady = Request(request.cause if lasting else Cause.SCALE)
    waiting = kept.state.request
    kept = replace(
        kept, state=with_fields(kept.state, request=steady if lasting and waiting else None)
    )
    decision = pursue(problem, kept, steady, group)
    if decision.applied or waiting != decision.state.request:
        return decision.telling(Event("MoveRefused", why, warning=True))
    return decision


def _at_present_size(
    problem: Problem, kept: Decision, request: Request, failure: Target, group: int
) -> Decision | None:
    """A scale-up that does not fit is no reason to leave replicas stuck."""
    smaller = replace(problem, replicas=min(sum(problem.shares.values()), problem.replicas))
    found = target(_asked(smaller, None, request), group)
    if found.reason is not Reason.SUCCESS:
        return None
    shortfall = problem.replicas - smaller.replicas
    short = replace(failure, shortfall=shortfall)
    message = failure_message(problem.binding, problem.fleet, problem.room, short)
    kept = replace(kept, reason=failure.reason, message=message, waits_for_room=True)
    return _toward(smaller, kept, request, found, group)


def _asked(problem: Problem, move: Move | None, request: Request) -> Problem:
    """A move under way goes on from its target, unless the wish behind it is new."""
    if move and not request.fresh and not placement_changed(problem.binding):
        fleet, goal = problem.fleet, problem.fleet.column(move.target)
        owed = (goal - fleet.column(problem.shares)).clip(0)
        freed = (fleet.column(problem.ready) - goal).clip(0) * (move.cause is not Cause.STUCK)
        return replace(problem, shares=move.target, room=problem.room.less(owed - freed))
    limits = request.limits
    if request.cause in (Cause.REBALANCE, Cause.STUCK):
        limits = {name: problem.shares.get(name, 0) for name in problem.cooling} | limits
    return replace(problem, fresh=request.fresh, limits=limits)


def _toward(
    problem: Problem, kept: Decision, request: Request, found: Target, group: int
) -> Decision:
    if staying := _homeless(problem, found):
        found = replace(found, shares=step.add(found.shares, staying))
    request, found = demanded(problem, kept.state, request, found)
    decision, move = _aimed(problem, kept, found), kept.state.move
    if not decision.applied:
        return _stalled(problem, decision, move) if move else scaled_down(problem, decision)
    if request.cause is Cause.PLACEMENT and staying:
        # It fits only in part, and shares that add up would not show that more is to come.
        again = with_fields(decision.state, request=Request(Cause.PLACEMENT))
        decision = replace(decision, state=again)
    if not (move or is_move(problem, request.cause, decision.target)):
        return replace(decision, shares=decision.target)
    hold = halts.hold_of(problem, kept.state, request.cause, decision.target)
    if hold is None and problem.facts.traits.holds_data:
        return halts.volume_kept(problem, decision)
    if hold is None and (anchored := halts.anchored(problem, decision)):
        return anchored
    if hold is None or (move and move.cause is not Cause.CLUSTER_DELETED):
        return advance(problem, decision, request, kept.group, hold)

    held = _held(problem, kept, decision, halts.deferred(kept.state, request), hold, group)
    if not (move or problem.deleting):
        return held
    if not held.applied:
        return _stalled(problem, held, move) if move else held
    return _off_deleted(problem, held, kept.group)


def _off_deleted(problem: Problem, held: Decision, from_group: str) -> Decision:
    """The hold is on the other shares. A deleted cluster's still wait for their replacements."""
    goal = held.target
    if is_divided(problem.binding):
        left = {name: problem.shares[name] - goal.get(name, 0) for name in problem.deleting}
        goal = step.add(goal, step.take(left, problem.replicas - sum(goal.values())))
    held = replace(held, shares=goal, target=goal)
    if held.state.move or is_move(problem, Cause.CLUSTER_DELETED, goal):
        return advance(problem, held, Request(Cause.CLUSTER_DELETED), from_group, None)
    return held


def _held(
    problem: Problem, kept: Decision, decision: Decision, request: Request, hold: Hold, group: int
) -> Decision:
    problem = replace(problem, shares=problem.lasting(problem.shares))
    held = halts.held(problem, decision, request, hold)
    growing = is_divided(problem.binding) and problem.replicas > sum(problem.shares.values())
    stays_by_room = placement_of(problem.binding).strategy.uses_room and not hold.passes
    if growing and (stays_by_room or too_wide(problem, held.shares)):
        return _grown_in_place(problem, kept, held, hold, group)
    stays = not held.state.request and held.shares.keys() <= problem.shares.keys()
    return replace(held, group=kept.group) if stays or held.shares == problem.shares else held


def _grown_in_place(
    problem: Problem, kept: Decision, held: Decision, hold: Hold, group: int
) -> Decision:
    """The move comes never, or too late for the spread, so growth must fit beside what stays."""
    growth = problem.replicas - sum(problem.shares.values())
    decision = _aimed(problem, kept, grow_in_place(problem, group, growth))
    if decision.reason is not Reason.SUCCESS:
        text = f"It cannot move to where it fits, because {hold.message}. {decision.message}"
        decision = replace(decision, message=bounded(text))
    elif held.state.request:
        decision = replace(decision, reason=held.reason, message=held.message)
    state = with_fields(decision.state, request=held.state.request)
    return replace(decision, shares=decision.target, state=state, hold=hold, wake_at=held.wake_at)


def _homeless(problem: Problem, found: Target) -> Shares:
    """Where a part is placed, what finds no new place stays where it runs."""
    if not (found.shortfall and problem.facts.settings.partial and any(found.shares.values())):
        return {}
    left = {name: n - found.shares.get(name, 0) for name, n in sorted(problem.shares.items())}
    return step.take(left, found.shortfall)


def _aimed(problem: Problem, kept: Decision, found: Target) -> Decision:
    """The decision with its target and verdict, and as yet with the shares that there are."""
    decision = replace(kept, eligibility=found.eligibility, shortfall=found.shortfall)
    goal = found.shares
    if found.reason is not Reason.SUCCESS:
        message = failure_message(problem.binding, problem.fleet, problem.room, found)
        decision = replace(decision, reason=found.reason, message=message, waits_for_room=True)
        if not (problem.facts.settings.partial and any(goal.values())):
            return decision
    elif kept.message == PLACED and (short := _short_copies(problem, goal)):
        text = f"Its copies in clusters that are not ready get no more ({shares_text(short)})."
        decision = replace(decision, message=bounded(text))
    state = with_fields(kept.state, request=None)
    return replace(decision, target=goal, state=state, group=found.group, applied=True)


def _short_copies(problem: Problem, goal: Shares) -> Shares:
    fleet = problem.fleet
    if is_divided(problem.binding) or not problem.binding.has_replicas:
        return {}
    unready = fleet.shares(fleet.column(problem.shares) * ~fleet.ready)
    return {name: goal[name] for name in unready if 0 < goal.get(name, 0) < problem.replicas}


def _stalled(problem: Problem, decision: Decision, move: Move) -> Decision:
    """No target was found during a move. If only an edit or a scale-up failed, the move goes on."""
    if placement_changed(problem.binding) and (earlier := as_applied(problem.binding)):
        group = current_group(earlier, problem.fleet, decision.state)
        going = pursue(replace(problem, binding=earlier), decision, Request(move.cause), group)
        return replace(going, reason=decision.reason, message=decision.message, applied=False)
    decision = replace(decision, target=move.target)
    growing = is_divided(problem.binding) and problem.replicas > sum(move.target.values())
    if growing and problem.lasting(move.target) == move.target:
        hold = halts.hold_of(problem, decision.state, move.cause, move.target)
        return advance(problem, decision, Request(move.cause), move.origin_group, hold)
    if halts.depends_on_deleted(problem):
        return halts.lingering(problem, decision, move)
    why = "its target no longer fits the policy or the fleet"
    return halts.taken_back(problem, decision, move, why)
