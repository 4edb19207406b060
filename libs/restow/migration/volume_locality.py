"""Grows a workload back into the clusters that kept its volumes after a scale-down.

`State.homes` stores the share that each such cluster had.
"""

from dataclasses import replace

from msgspec.structs import replace as with_fields

from restow.migration.blockers import Hold, permanent_hold
from restow.migration.decision import Decision
from restow.migration.targets import allowed_clusters
from restow.model.binding import TargetCluster
from restow.model.state import Shares, State
from restow.scheduling.assignment import shrink_in_proportion
from restow.scheduling.context import SchedulingContext, is_divided
from restow.scheduling.filters import placement_of, repelling_taint
from restow.scheduling.messages import bounded, shares_text
from restow.scheduling.shares import add, fill_up, take
from restow.scheduling.spread import cover, rules_of, too_wide
from restow.scheduling.target import Reason


def record_volumes(context: SchedulingContext, decision: Decision) -> Decision:
    """Updates `State.homes`. `context` has the shares as they were before the decision."""
    binding, state, homes = context.binding, decision.state, decision.state.homes
    if not (context.info.volumes or (homes and binding.is_workload)):
        return decision
    if not _is_tied_to_volumes(context) or (state.redivide and decision.applied):
        return decision.with_state(homes={}) if homes else decision
    move, after = binding.state.move, decision.target
    before = move.target if move else context.shares
    if context.replicas < (sum(before.values()) if is_divided(binding) else 1):
        homes = homes | {name: max(n, homes.get(name, 0)) for name, n in before.items()}
    elif move or state.move:
        homes = {name: n for name, n in homes.items() if after.get(name, 0) >= before.get(name, 0)}
    elif any(n > max(before.get(name, 0), homes.get(name, 0)) for name, n in after.items()):
        # A share grows past its volumes only when no cluster with volumes is left to take it.
        homes = {}
    if not is_divided(binding) and any(after.values()):
        homes = {}
    homes = {name: n for name, n in sorted(homes.items()) if n > after.get(name, 0)}
    return decision.with_state(homes=homes)


def replicas_to_return(context: SchedulingContext, state: State) -> tuple[Shares, Shares]:
    """The replicas that go back to their volumes now, and the replicas that must wait."""
    binding, fleet = context.binding, context.fleet
    homes = {} if state.move or state.redivide else state.homes
    missing = context.replicas - sum(context.shares.values())
    if not (homes and missing > 0 and _is_tied_to_volumes(context)):
        return {}, {}
    if not is_divided(binding) and any(context.shares.values()):
        return {}, {}
    unused = _unused_volumes(context, homes)
    allowed = sorted(allowed_clusters(context) & unused.keys(), key=fleet.index.__getitem__)
    free = {name: unused[name] for name in allowed if fleet.ready[fleet.index[name]]}
    if not is_divided(binding):
        copies = dict.fromkeys(free or unused, context.replicas)
        return (copies, {}) if free else ({}, copies)
    if placement_of(binding).strategy.uses_room:
        room = fleet.shares(context.room.total)
        free = {name: min(n, room[name]) for name, n in free.items() if name in room}
    empty = (*_needed_for_spread(context, unused, free), *free)
    first = take({name: 1 for name in empty if not context.shares.get(name)}, missing)
    others = {name: n - first.get(name, 0) for name, n in free.items()}
    more = shrink_in_proportion(fleet, others, others, missing - len(first))
    back = add({name: 1 for name in first if name in free}, more)
    left = {name: n - back.get(name, 0) for name, n in unused.items()}
    first_waiting = {name: 1 for name in first if name not in free}
    return back, fill_up([first_waiting, left], missing - sum(back.values()))


def wait_for_volumes(decision: Decision, waiting: Shares) -> Decision:
    text = (
        f"Replicas wait for the clusters that hold their volumes ({shares_text(waiting)}) to be "
        f"ready, eligible and have room, because {Hold.VOLUMES.message}."
    )
    held = replace(decision, reason=Reason.UNSCHEDULABLE, message=bounded(text), hold=Hold.VOLUMES)
    return replace(held, shortfall=sum(waiting.values()), waits_for_room=True)


def with_returned(context: SchedulingContext, back: Shares) -> SchedulingContext:
    """Counts the returned replicas as if they had never left, so that the hold keeps them."""
    binding, shares = context.binding, add(context.shares, back)
    clusters = tuple(TargetCluster(name, n) for name, n in add(binding.shares, back).items())
    return replace(
        context,
        binding=with_fields(binding, spec=with_fields(binding.spec, clusters=clusters)),
        shares=shares,
        ready=dict.fromkeys(back, 0) | context.ready,
        room=context.room.less(context.fleet.column(back)),
    )


def _is_tied_to_volumes(context: SchedulingContext) -> bool:
    return permanent_hold(context.binding, context.info) is Hold.VOLUMES


def _needed_for_spread(context: SchedulingContext, unused: Shares, free: Shares) -> list[str]:
    """The clusters that `minGroups` needs, free ones first. No replica can move there later."""
    fleet = context.fleet
    rules = rules_of(placement_of(context.binding).spread_constraints, fleet)
    used = {name: share for name, share in context.shares.items() if share}
    for names in (used | free, used | free | unused):
        if rows := cover(rules, [fleet.index[name] for name in names]):
            return sorted((fleet.names[row] for row in rows), key=lambda name: name not in free)
    return []


def _unused_volumes(context: SchedulingContext, homes: Shares) -> Shares:
    """The replicas missing from each cluster that the policy still allows, largest first."""
    fleet, unused = context.fleet, dict[str, int]()
    allowed = allowed_clusters(with_returned(context, dict.fromkeys(context.lasting(homes), 0)))
    used = {name: share for name, share in context.shares.items() if share}
    for name, home in sorted(context.lasting(homes).items(), key=lambda one: -one[1]):
        row, lack = fleet.index[name], home - context.shares.get(name, 0)
        taint = repelling_taint(fleet.clusters[row], placement_of(context.binding))
        evicts = taint is not None and taint.effect == "NoExecute"
        fits = name in used or not too_wide(context, used | unused | {name: home})
        if lack > 0 and name in allowed and fits and not evicts:
            unused[name] = lack
    return unused
