"""Volumes outlast a scale-down, so remember where they are and grow back there first."""

from dataclasses import replace

import numpy as np
from msgspec.structs import replace as with_fields

from restow.model.binding import TargetCluster
from restow.model.state import Shares
from restow.placement.bounds import too_wide
from restow.placement.decision import Decision
from restow.placement.division import thinned
from restow.placement.filters import candidates, placement_of, repelling_taint
from restow.placement.holds import Hold, rooted
from restow.placement.problem import Problem, is_divided
from restow.placement.spread import cover, rules_of
from restow.placement.step import add, fill_up, take


def remembered(problem: Problem, decision: Decision) -> Decision:
    """Bring the homes up to date. `problem` has the shares as they were before the decision."""
    binding, state, homes = problem.binding, decision.state, decision.state.homes
    if not (binding.is_workload or problem.facts.volumes):
        return decision
    if not _has_homes(problem) or (state.redivide and decision.applied):
        return replace(decision, state=with_fields(state, homes={})) if homes else decision
    move, after = binding.state.move, decision.target
    before = move.target if move else problem.shares
    if problem.replicas < (sum(before.values()) if is_divided(binding) else 1):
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


def returning(problem: Problem, homes: Shares) -> tuple[Shares, Shares]:
    """The replicas that go back to their homes now, and those that must wait for theirs."""
    binding, fleet = problem.binding, problem.fleet
    missing = problem.replicas - sum(problem.shares.values())
    if not (homes and missing > 0 and _has_homes(problem)):
        return {}, {}
    if not is_divided(binding) and any(problem.shares.values()):
        return {}, {}
    owed = _owed(problem, homes)
    rows = np.flatnonzero(candidates(binding, fleet, problem.facts) & fleet.ready)
    free = {name: owed[name] for name in fleet.names_of(rows) if name in owed}
    if not is_divided(binding):
        copies = dict.fromkeys(free or owed, problem.replicas)
        return (copies, {}) if free else ({}, copies)
    if placement_of(binding).strategy.uses_room:
        room = fleet.shares(problem.room.total)
        free = {name: min(n, room[name]) for name, n in free.items() if name in room}
    empty = (*_for_the_spread(problem, owed, free), *free)
    seats = take({name: 1 for name in empty if not problem.shares.get(name)}, missing)
    rest = {name: n - seats.get(name, 0) for name, n in free.items()}
    more = thinned(fleet, rest, rest, min(missing - len(seats), sum(rest.values())))
    back = add({name: 1 for name in seats if name in free}, more)
    left = {name: n - back.get(name, 0) for name, n in owed.items()}
    unseated = {name: 1 for name in seats if name not in free}
    return back, fill_up([unseated, left], missing - sum(back.values()))


def with_returned(problem: Problem, back: Shares) -> Problem:
    """As if they had never left, so that the holds keep them there."""
    binding, shares = problem.binding, add(problem.shares, back)
    clusters = tuple(TargetCluster(name, n) for name, n in add(binding.shares, back).items())
    return replace(
        problem,
        binding=with_fields(binding, spec=with_fields(binding.spec, clusters=clusters)),
        shares=shares,
        ready=dict.fromkeys(back, 0) | problem.ready,
        room=problem.room.less(problem.fleet.column(back)),
    )


def _has_homes(problem: Problem) -> bool:
    return rooted(problem.binding, problem.facts) is Hold.VOLUMES


def _for_the_spread(problem: Problem, owed: Shares, free: Shares) -> list[str]:
    """The clusters that give `minGroups`, the free ones first. No replica moves there later."""
    fleet = problem.fleet
    rules = rules_of(placement_of(problem.binding).spread_constraints, fleet)
    used = {name: share for name, share in problem.shares.items() if share}
    for names in (used | free, used | free | owed):
        if rows := cover(rules, [fleet.index[name] for name in names]):
            return sorted((fleet.names[row] for row in rows), key=lambda name: name not in free)
    return []


def _owed(problem: Problem, homes: Shares) -> Shares:
    """What each home lacks, if a share that had stayed there could stay still. Largest first."""
    fleet, owed = problem.fleet, dict[str, int]()
    stayed = with_returned(problem, dict.fromkeys(problem.lasting(homes), 0))
    allowed = candidates(stayed.binding, fleet, problem.facts)
    used = {name: share for name, share in problem.shares.items() if share}
    for name, home in sorted(problem.lasting(homes).items(), key=lambda one: -one[1]):
        row, lack = fleet.index[name], home - problem.shares.get(name, 0)
        taint = repelling_taint(fleet.clusters[row], placement_of(problem.binding))
        evicts = taint is not None and taint.effect == "NoExecute"
        fits = name in used or not too_wide(problem, used | owed | {name: home})
        if lack > 0 and allowed[row] and fits and not evicts:
            owed[name] = lack
    return owed
