"""The scheduler's one decision: from a binding, the fleet, the room and the time to a write."""

from dataclasses import replace

from msgspec.structs import replace as with_fields

from restow.migration import run_once, volume_locality
from restow.migration.blockers import permanent_hold
from restow.migration.decision import PLACED, Decision
from restow.migration.phases import Phase, phase_of, take_step
from restow.migration.refill import fill_gaps
from restow.migration.targets import choose_target, redivides, scale_down
from restow.model.binding import Binding
from restow.model.errors import InputError
from restow.model.placement import Placement
from restow.model.policy_limits import check_placement
from restow.model.state import STATE_ANNOTATION, Cause, Request, State, write_state
from restow.scheduling import triggers
from restow.scheduling.binding_info import BindingInfo
from restow.scheduling.context import SchedulingContext, context_of, is_divided
from restow.scheduling.filters import placement_of
from restow.scheduling.fleet import Fleet
from restow.scheduling.messages import bounded, listed
from restow.scheduling.readiness import counted, note_changes, statuses
from restow.scheduling.room import Room
from restow.scheduling.shares import fill_up
from restow.scheduling.target import Reason
from restow.scheduling.triggers import current_group, group_at, is_adopted, placement_changed


def decide(binding: Binding, fleet: Fleet, room: Room, info: BindingInfo, now: float) -> Decision:
    """Keeps no memory of its own, so it is safe to repeat and to go on after a restart."""
    # 1. Trigger: does the binding need a decision, and why?
    if adopted := is_adopted(binding):
        binding = _without_stale_moves(binding)
    state = binding.state
    if triggers.request_expired(binding, info, state, now):
        state = with_fields(state, request=None)
    request = triggers.request(binding, fleet, info, state)
    group, group_name = _current_group(binding, fleet, state)
    if request is None and (info.progress is None or not triggers.is_schedulable(binding)):
        message = run_once.FINISHED if state.run and state.run.finished else PLACED
        return Decision(None, binding.shares, binding.shares, state, group_name, message=message)
    run = run_once.observe(binding, fleet, info)
    stored, binding = binding, _without_unjoined(binding, fleet)
    context, shares = context_of(binding, fleet, room, info, state, now), binding.shares
    if error := _placement_error(placement_of(binding)):
        invalid = refused(binding, Reason.SCHEDULER_ERROR, error)
        if run:
            return replace(invalid, state=with_fields(state, run=run))
        if not state.settled:
            return invalid
        return volume_locality.record_volumes(context, scale_down(context, invalid))
    unchanged = Decision(request.cause if request else None, shares, shares, state, group_name)
    user_asked = placement_changed(binding) or triggers.rebalance_triggered(binding, state)
    if user_asked and state.taken_back:
        unchanged = unchanged.with_state(taken_back=None)  # A user need not wait for the backoff.

    # 2. Target (filter, score, spread, assign), and 3. the next migration step toward it.
    if run:
        decision = run_once.reconcile(context, unchanged, run, group)
    elif request is None:
        return unchanged
    else:
        if state.run:  # It is the record of an earlier resource with the same name.
            unchanged = unchanged.with_state(run=None)
        decision = _reconcile(context, unchanged, request, group, user_asked)
        if info.traits.runs_to_completion:
            decision = run_once.start(context, decision)
        elif adopted:
            decision = _await_reports(context, unchanged, decision)

    # 4. Patch: complete what is to be written, and say when to decide again.
    capped = decision if binding is stored else _within_former_usage(stored, decision)
    decision, more_to_write = capped, capped is not decision
    if decision.shares != shares or decision.state != state or (decision.applied and user_asked):
        decision = _with_bookkeeping(context, state, decision)
    if more_to_write:
        return replace(decision, wake_at=now)
    return _with_wake_time(context, decision) if decision.state.move else decision


def refused(binding: Binding, reason: Reason, message: str) -> Decision:
    """Changes only the condition, after a write that the hub refused or on unreadable input."""
    shares, group = binding.shares, binding.status.affinity_name
    return Decision(Cause.SCALE, shares, shares, binding.state, group, reason, bounded(message))


def _reconcile(
    context: SchedulingContext, unchanged: Decision, request: Request, group: int, user_asked: bool
) -> Decision:
    """Places missing replicas that have a cluster waiting, and then takes a step to the target."""
    binding, info = context.binding, context.info
    if user_asked and permanent_hold(binding, info) and redivides(binding):
        unchanged = unchanged.with_state(redivide=True)
    if phase_of(unchanged.state, info.options, context.now) is Phase.REFILLING:
        context, unchanged = fill_gaps(context, unchanged)
    before_return, state = context, unchanged.state
    back, waiting = volume_locality.replicas_to_return(context, state)
    if back:
        context = volume_locality.with_returned(context, back)
        group, name = _current_group(context.binding, context.fleet, state)
        unchanged = replace(unchanged, shares=context.shares, target=context.shares, group=name)

    if waiting:
        decision = volume_locality.wait_for_volumes(unchanged, waiting)
    else:
        migration = choose_target(context, unchanged, request, group)
        decision = take_step(migration)

    decision = volume_locality.record_volumes(before_return, decision)
    if decision.state.redivide and not (decision.state.move or decision.state.request):
        return decision.with_state(redivide=False)
    return decision


def _current_group(binding: Binding, fleet: Fleet, state: State) -> tuple[int, str]:
    index = current_group(binding, fleet, state)
    group = group_at(binding, index)
    return index, group.affinity_name if group else ""


def _placement_error(placement: Placement) -> str:
    prefix = ""
    try:
        check_placement(placement)
        prefix = "spec.placement."
        placement.check()
    except InputError as error:
        return f"{prefix}{error}"
    return ""


def _without_stale_moves(binding: Binding) -> Binding:
    """Adopted shares are what runs in the members. A restored hub's moves were about others."""
    state, meta = binding.state, binding.metadata
    cleared = with_fields(state, move=None, gaps={}, aim={}, request=None, taken_back=None)
    if cleared == state:
        return binding
    annotations = meta.annotations | {STATE_ANNOTATION: write_state(cleared)}
    return with_fields(binding, metadata=with_fields(meta, annotations=annotations))


def _await_reports(context: SchedulingContext, unchanged: Decision, decision: Decision) -> Decision:
    """Puts off choosing which adopted replicas go, until members report which are available."""
    binding, fleet = context.binding, context.fleet
    old, new = counted(binding, context.shares), counted(binding, decision.shares)
    chooses = len(old) > 1 and any(new.values()) and any(n > new.get(c, 0) for c, n in old.items())
    if not (chooses and binding.is_workload):
        return decision
    reported = {
        name
        for name, member in statuses(binding).items()
        if member.status or member.failed_to_apply or member.health in ("Healthy", "Unhealthy")
    }
    silent = [name for name in sorted(old.keys() - reported) if fleet.ready[fleet.index[name]]]
    if not silent:
        return decision
    text = f"It keeps its replicas until it is known how many are available in {listed(silent)}."
    return replace(
        unchanged,
        target=decision.target,
        reason=decision.reason,
        message=bounded(text) if decision.reason is Reason.SUCCESS else decision.message,
        eligibility=decision.eligibility,
        waits_for_status=True,
    )


def _without_unjoined(binding: Binding, fleet: Fleet) -> Binding:
    """Drops the shares in deleted Clusters on a Karmada hub, or returns the same object.

    Karmada deletes the copies there at once, and keeps the Cluster until no binding names it. So
    nothing is gained by waiting for replacements.
    """
    if not ((lost := triggers.lost_clusters(binding, fleet)) and fleet.run_by_karmada):
        return binding
    clusters = tuple(one for one in binding.spec.clusters if one.name not in lost)
    return with_fields(binding, spec=with_fields(binding.spec, clusters=clusters))


def _within_former_usage(binding: Binding, decision: Decision) -> Decision:
    """Leaves growth to a second write, so that no FederatedResourceQuota can refuse an unjoin."""
    old, new = binding.shares, decision.shares
    if is_divided(binding):
        if sum(new.values()) <= sum(old.values()):
            return decision
        kept = {name: min(share, old.get(name, 0)) for name, share in new.items()}
        shares = {name: 0 for name in new if name in old} | fill_up([kept, new], sum(old.values()))
    else:
        names = sorted(new, key=lambda name: name not in old)[: len(old)]
        shares = {name: min(new[name], old.get(name, min(old.values()))) for name in names}
    return decision if shares == new else replace(decision, shares=shares)


def _with_bookkeeping(context: SchedulingContext, old: State, decision: Decision) -> Decision:
    """Updates the parts of the state that are never worth a write of their own."""
    binding, now = context.binding, context.now
    rebalance_done = decision.applied or not triggers.rebalance_triggered(binding, old)
    return decision.with_state(
        changes=note_changes(binding, old, decision.shares, context.info, now),
        cooldowns={name: end for name, end in decision.state.cooldowns.items() if now < end},
        rebalanced=triggers.trigger_time(binding) if rebalance_done else old.rebalanced,
    )


def _with_wake_time(context: SchedulingContext, decision: Decision) -> Decision:
    """A status that may be stale now is trusted later, and no watch event will say so."""
    now, times = context.now, [decision.wake_at or context.now]
    for change in decision.state.changes.values():
        times += (change.trust_at, change.at + context.info.options.status_lag)
    return replace(decision, wake_at=min((time for time in times if time > now), default=None))
