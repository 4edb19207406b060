"""The state machine of a move: its phases, the transitions between them, and their handlers."""

from collections.abc import Callable
from dataclasses import replace
from enum import StrEnum
from functools import partial
from typing import NamedTuple, TypeAlias

from restow.migration import migrating, rollback, strategies, targets
from restow.migration.blockers import Hold, hold_on_target
from restow.migration.decision import Decision
from restow.migration.refill import grow_in_place
from restow.migration.targets import Migration
from restow.model.state import Cause, Move, Request, State
from restow.scheduling.binding_info import SchedulerOptions
from restow.scheduling.context import is_divided
from restow.scheduling.filters import placement_of
from restow.scheduling.messages import bounded
from restow.scheduling.shares import add, take
from restow.scheduling.spread import too_wide
from restow.scheduling.target import Reason
from restow.scheduling.triggers import as_applied, current_group, placement_changed


class Phase(StrEnum):
    STABLE = "Stable"  # No move is under way or stored for later.
    REQUESTED = "Requested"  # The descheduler asked for a move, and the scheduler has yet to act.
    BLOCKED = "Blocked"  # The scheduler has put off a move that a user asked for.
    MIGRATING = "Migrating"  # Replacements are starting, or a source is being lowered.
    ROLLING_BACK = "RollingBack"  # A move failed, and an ordered kind's new pods are stopping.
    BACKING_OFF = "BackingOff"  # A move was rolled back, and it is too early for another.
    REFILLING = "Refilling"  # The descheduler took out stuck replicas, and left a gap.


def phase_of(state: State, options: SchedulerOptions, now: float) -> Phase:
    if state.gaps:
        return Phase.REFILLING
    if state.move:
        return Phase.ROLLING_BACK if state.move.rolling_back else Phase.MIGRATING
    if now < rollback.retry_at(state, options):
        return Phase.BACKING_OFF
    if state.request:
        by_descheduler = state.request.cause in (Cause.STUCK, Cause.FAILBACK)
        return Phase.REQUESTED if by_descheduler else Phase.BLOCKED
    return Phase.STABLE


class Transition(NamedTuple):
    before: Phase
    after: Phase
    condition: str
    event: str = ""


# One decision may take several rows, as when a move starts and finishes at once. A test checks
# seeded histories, and the diagram in docs/reference/moves.md, against this table.
TRANSITIONS = [
    Transition(Phase(before), Phase(after), *rest)
    for before, after, *rest in (
        ("Stable", "Migrating", "the target needs a move", "MoveStarted"),
        ("Stable", "Blocked", "an edit or a rebalance has to wait"),
        ("Stable", "Requested", "the descheduler asks for a move"),
        ("Stable", "Refilling", "the descheduler takes out stuck replicas"),
        ("Blocked", "Migrating", "nothing holds the move any more", "MoveStarted"),
        ("Blocked", "Stable", "no move is needed any more"),
        ("Requested", "Migrating", "other clusters have room", "MoveStarted"),
        ("Requested", "Stable", "the move is held or finds no room", "MoveRefused"),
        ("Requested", "Stable", "the request expires or needs no move"),
        ("Refilling", "Stable", "other clusters take the replicas"),
        ("Refilling", "Stable", "no other cluster has room", "ReplicasGivenBack"),
        ("Migrating", "Stable", "the shares reach the target", "MoveFinished"),
        ("Migrating", "Blocked", "a hold stops an edit or a rebalance", "MovePaused"),
        ("Migrating", "Stable", "a hold stops any other move", "MovePaused"),
        ("Migrating", "Stable", "the shares are adopted or have no replicas"),
        ("Migrating", "Migrating", "a move off a deleted cluster times out", "MoveStalled"),
        ("Migrating", "BackingOff", "the move times out or loses its target", "MoveTakenBack"),
        ("Migrating", "RollingBack", "the move fails, and new pods must stop first"),
        ("RollingBack", "BackingOff", "the new pods stop or time out", "MoveTakenBack"),
        ("RollingBack", "Migrating", "an edit, a rebalance or a deleted cluster revives the move"),
        ("BackingOff", "Stable", "the backoff ends, or a user asks again"),
        ("BackingOff", "Blocked", "the backoff ends, and a move is still stored"),
    )
]


def take_step(migration: Migration) -> Decision:
    """Calls the handler of the binding's phase, which decides the shares to write now."""
    context = migration.context
    phase = phase_of(migration.unchanged.state, context.info.options, context.now)
    return targets.with_warnings(migration, _HANDLERS[phase](migration))


_Step: TypeAlias = Callable[[Migration, Decision, Request, Hold | None], Decision]


def _start_move(migration: Migration, backing_off: bool = False) -> Decision:
    """Writes the target at once if that needs no move. Otherwise a move starts, or is held."""
    context, request, decision = migration.context, migration.request, migration.proposed
    if not decision.applied:
        return targets.scale_down(context, decision)
    if not migrating.is_move(context, request.cause, decision.target):
        return replace(decision, shares=decision.target)
    if not (hold := hold_on_target(context, request.cause, decision.target, backing_off)):
        staying = migrating.stay_at_source(migration)
        return staying or migrating.advance(migration, decision, request, None)
    held = _hold_move(migration, hold)
    if context.deleting and held.applied:
        return _leave_deleted(migration, held, migrating.advance)
    return held


def _continue_move(migration: Migration, step: _Step) -> Decision:
    context, request, decision = migration.context, migration.request, migration.proposed
    move = decision.state.move
    assert move is not None
    if not decision.applied:
        return _without_target(migration, decision, move, step)
    hold = hold_on_target(context, request.cause, decision.target)
    if not hold and (staying := migrating.stay_at_source(migration)):
        return staying
    if not hold or move.cause is not Cause.CLUSTER_DELETED:
        return step(migration, decision, request, hold)
    if (held := _hold_move(migration, hold)).applied:
        return _leave_deleted(migration, held, step)
    return _without_target(migration, held, move, step)


# The handler of Refilling is `refill.fill_gaps`. `decide` calls it before the target is chosen,
# since the target starts from the refilled shares. The same decision goes on in the next phase.
_HANDLERS: dict[Phase, Callable[[Migration], Decision]] = {
    Phase.STABLE: _start_move,
    Phase.REQUESTED: _start_move,
    Phase.BLOCKED: _start_move,
    Phase.MIGRATING: partial(_continue_move, step=migrating.advance),
    Phase.ROLLING_BACK: partial(_continue_move, step=migrating.resume_rollback),
    Phase.BACKING_OFF: partial(_start_move, backing_off=True),
}


def _without_target(migration: Migration, decision: Decision, move: Move, step: _Step) -> Decision:
    """Rolls back a move that has no target, unless only a new edit or a scale-up does not fit."""
    context, request = migration.context, Request(move.cause)
    if placement_changed(context.binding) and (earlier := as_applied(context.binding)):
        group = current_group(earlier, context.fleet, decision.state)
        context = replace(context, binding=earlier)
        stepped = take_step(targets.choose_target(context, decision, request, group))
        return replace(stepped, reason=decision.reason, message=decision.message, applied=False)
    decision = replace(decision, target=move.target)
    divided, growth = is_divided(context.binding), context.replicas - sum(move.target.values())
    if divided and growth > 0 and context.lasting(move.target) == move.target:
        return step(migration, decision, request, hold_on_target(context, move.cause, move.target))
    if rollback.depends_on_deleted(context):  # A rollback would drop the replicas that serve there.
        return decision if divided and growth >= 0 else targets.scale_down(context, decision)
    return rollback.roll_back(migration, decision, move, rollback.NO_TARGET)


def _hold_move(migration: Migration, hold: Hold) -> Decision:
    """A held workload moves no replica, but it still scales."""
    context, unchanged = migration.context, migration.unchanged
    context = replace(context, shares=context.lasting(context.shares))
    held = _scaled_in_place(migration._replace(context=context), hold)
    growth = context.replicas - sum(context.shares.values()) if is_divided(context.binding) else 0
    never_moves = placement_of(context.binding).strategy.uses_room and not hold.temporary
    if not (growth > 0 and (never_moves or too_wide(context, held.shares))):
        stays = not held.state.request and held.shares.keys() <= context.shares.keys()
        same_group = stays or held.shares == context.shares
        return replace(held, group=unchanged.group) if same_group else held
    # The move comes never, or too late for the spread, so growth must fit beside what stays.
    found = grow_in_place(context, migration.group, growth)
    grown = targets.with_target(context, unchanged, found)
    if grown.reason is not Reason.SUCCESS:
        text = f"It cannot move to where it fits, because {hold.message}. {grown.message}"
        grown = replace(grown, message=bounded(text))
    elif held.state.request:
        grown = replace(grown, reason=held.reason, message=held.message)
    grown = grown.with_state(request=held.state.request)
    return replace(grown, shares=grown.target, hold=hold, wake_at=held.wake_at)


def _scaled_in_place(migration: Migration, hold: Hold) -> Decision:
    """Scales toward the target, says what holds the move, and stores the move if it can wait."""
    context, decision, request = migration.context, migration.proposed, _asked_by_user(migration)
    state = decision.state
    progress = strategies.progress_of(context, migration.strategy, state, decision.target)
    removes_copies = not is_divided(context.binding) and progress.total < len(progress.shares)
    scaled = progress.shares if removes_copies else strategies.scale(progress)
    shares = strategies.shares_after(context, decision.target, progress, scaled)
    why, reason, wake_at = hold.message, decision.reason, None
    if hold is Hold.TAKEN_BACK and state.taken_back:
        why = f"{why}: {state.taken_back.message}"
        if state.taken_back.final:
            why = f"{why}. To try again, edit the policy or rebalance it"
        else:
            wake_at = rollback.retry_at(state, context.info.options)
        reason = Reason.UNSCHEDULABLE if request.cause is Cause.PLACEMENT else reason
    message = bounded(f"Its replicas do not move, because {why}.")
    # An edit meets a permanent hold only while it waits behind the loss of a cluster.
    waits = hold.temporary or request.cause is Cause.PLACEMENT
    later = rollback.kept_for_later(request.cause, request.fresh) if waits else None
    if not later and request.cause in (Cause.REBALANCE, Cause.FAILBACK, Cause.STUCK):
        decision = decision.with_event("MoveRefused", message, warning=True)
    return replace(
        decision.with_state(request=later),
        shares=shares,
        target=shares,
        reason=reason,
        message=message if decision.reason is Reason.SUCCESS else decision.message,
        hold=hold,
        wake_at=wake_at,
    )


def _asked_by_user(migration: Migration) -> Request:
    """A deleted cluster is handled first, but an edit or a rebalance behind it must not be lost."""
    request, stored = migration.request, migration.unchanged.state.request
    if request.cause is not Cause.CLUSTER_DELETED:
        return request
    if stored and stored.cause is Cause.PLACEMENT:
        return Request(Cause.PLACEMENT, fresh=request.fresh)
    return Request(Cause.REBALANCE, fresh=True) if request.fresh else request


def _leave_deleted(migration: Migration, held: Decision, step: _Step) -> Decision:
    """Moves the replicas of a deleted cluster, while the hold keeps all others in place."""
    context, goal = migration.context, held.target
    if is_divided(context.binding):
        left = {name: context.shares[name] - goal.get(name, 0) for name in context.deleting}
        goal = add(goal, take(left, context.replicas - sum(goal.values())))
    held = replace(held, shares=goal, target=goal)
    if held.state.move or migrating.is_move(context, Cause.CLUSTER_DELETED, goal):
        return step(migration, held, Request(Cause.CLUSTER_DELETED), None)
    return held
