"""Volumes outlast a scale-down, so remember where they are and grow back there first."""

from dataclasses import replace

import numpy as np
from msgspec.structs import replace as with_fields

from restow.migration.blockers import Hold, rooted
from restow.migration.decision import Decision
from restow.migration.strategies import add, fill_up, take
from restow.model.binding import TargetCluster
from restow.model.state import Shares
from restow.scheduling.assignment import thinned
from restow.scheduling.context import SchedulingContext, is_divided
from restow.scheduling.filters import candidates, placement_of, repelling_taint
from restow.scheduling.spread import cover, rules_of, too_wide


def remembered(context: SchedulingContext, decision: Decision) -> Decision:
    """Bring the homes up to date. `context` has the shares as they were before the decision."""
    binding, state, homes = context.binding, decision.state, decision.state.homes
    if not (binding.is_workload or context.info.volumes):
        return decision
    if not _has_homes(context) or (state.redivide and decision.applied):
        return replace(decision, state=with_fields(state, homes={})) if homes else decision
    move, after = binding.state.move, decision.target
    before = move.target if move else context.shares
    if context.replicas < (sum(before.values()) if is_divided(binding) else 1):
        homes = homes | {name: max(n, homes.get(name, 0)) for name, n in before.items()}
    elif move or state.move:
        homes = {name: n for name, n in homes.items() if after.get(name, 0) >= before.get(name, 0)}
    elif any(n > max(before.get(name, 0), homes.get(name, 0)) for name, n in after.items()):
        # Replicas start afresh only when no home is left to take them.
        homes = {}
    if not is_divided(binding) and any(after.values()):
        homes = {}
    homes = {name: n for name, n in sorted(homes.items()) if n > after.get(name, 0)}
    return replace(decision, state=with_fields(state, homes=homes))


def returning(context: SchedulingContext, homes: Shares) -> tuple[Shares, Shares]:
    """The replicas that go back to their homes now, and those that must wait for theirs."""
    binding, fleet = context.binding, context.fleet
    missing = context.replicas - sum(context.shares.values())
    if not (homes and missing > 0 and _has_homes(context)):
        return {}, {}
    if not is_divided(binding) and any(context.shares.values()):
        return {}, {}
    owed = _owed(context, homes)
    rows = np.flatnonzero(candidates(binding, fleet, context.info) & fleet.ready)
    free = {name: owed[name] for name in fleet.names_of(rows) if name in owed}
    if not is_divided(binding):
        copies = dict.fromkeys(free or owed, context.replicas)
        return (copies, {}) if free else ({}, copies)
    if placement_of(binding).strategy.uses_room:
        room = fleet.shares(context.room.total)
        free = {name: min(n, room[name]) for name, n in free.items() if name in room}
    empty = (*_for_the_spread(context, owed, free), *free)
    seats = take({name: 1 for name in empty if not context.shares.get(name)}, missing)
    rest = {name: n - seats.get(name, 0) for name, n in free.items()}
    more = thinned(fleet, rest, rest, min(missing - len(seats), sum(rest.values())))
    back = add({name: 1 for name in seats if name in free}, more)
    left = {name: n - back.get(name, 0) for name, n in owed.items()}
    unseated = {name: 1 for name in seats if name not in free}
    return back, fill_up([unseated, left], missing - sum(back.values()))


def with_returned(context: SchedulingContext, back: Shares) -> SchedulingContext:
    """As if they had never left, so that the holds keep them there."""
    binding, shares = context.binding, add(context.shares, back)
    clusters = tuple(TargetCluster(name, n) for name, n in add(binding.shares, back).items())
    return replace(
        context,
        binding=with_fields(binding, spec=with_fields(binding.spec, clusters=clusters)),
        shares=shares,
        ready=dict.fromkeys(back, 0) | context.ready,
        room=context.room.less(context.fleet.column(back)),
    )


def _has_homes(context: SchedulingContext) -> bool:
    return rooted(context.binding, context.info) is Hold.VOLUMES


def _for_the_spread(context: SchedulingContext, owed: Shares, free: Shares) -> list[str]:
    """The clusters that give `minGroups`, the free ones first. No replica moves there later."""
    fleet = context.fleet
    rules = rules_of(placement_of(context.binding).spread_constraints, fleet)
    used = {name: share for name, share in context.shares.items() if share}
    for names in (used | free, used | free | owed):
        if rows := cover(rules, [fleet.index[name] for name in names]):
            return sorted((fleet.names[row] for row in rows), key=lambda name: name not in free)
    return []


def _owed(context: SchedulingContext, homes: Shares) -> Shares:
    """What each home lacks, if a share that had stayed there could stay still. Largest first."""
    fleet, owed = context.fleet, dict[str, int]()
    stayed = with_returned(context, dict.fromkeys(context.lasting(homes), 0))
    allowed = candidates(stayed.binding, fleet, context.info)
    used = {name: share for name, share in context.shares.items() if share}
    for name, home in sorted(context.lasting(homes).items(), key=lambda one: -one[1]):
        row, lack = fleet.index[name], home - context.shares.get(name, 0)
        taint = repelling_taint(fleet.clusters[row], placement_of(context.binding))
        evicts = taint is not None and taint.effect == "NoExecute"
        fits = name in used or not too_wide(context, used | owed | {name: home})
        if lack > 0 and allowed[row] and fits and not evicts:
            owed[name] = lack
    return owed
