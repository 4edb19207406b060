"""Put a binding's move in the terms of `step`, and a step's result back into shares."""

from dataclasses import replace

from restow.model.state import Shares, State
from restow.placement.filters import placement_of
from restow.placement.problem import Problem, is_divided
from restow.placement.readiness import mixed_revisions, stopping
from restow.placement.step import Way


def way_to(problem: Problem, state: State, target: Shares) -> Way:
    binding, fleet, shares = problem.binding, problem.fleet, problem.shares
    traits = problem.facts.traits
    origin = problem.returnable(state.move.origin if state.move else shares)
    kept = state.move.kept if state.move else shares
    beyond = stopping(binding, fleet, state, problem.now) if traits.ordered else {}
    ready = {name: count for name, count in problem.ready.items() if name in shares}
    room = fleet.shares(problem.room.total * (fleet.named(target) & fleet.ready))
    if is_divided(binding):
        at_once = shares.keys() if problem.whole else mixed_revisions(binding, traits)
        way = Way(origin, kept, shares, target, ready, None, at_once, beyond)
        if state.move and state.move.one_by_one:
            way = replace(way, most_surplus=1)
        if placement_of(binding).strategy.uses_room:
            return replace(way, room=room)
        reachable = fleet.shares(fleet.column(target) * fleet.ready)
        return replace(way, room=reachable, fits=room if traits.ordered else None)

    # A copy moves as one replica would. Those that stay take no part, unless none is ready.
    full = max(problem.replicas, 1) if binding.has_replicas else 1
    whole = {name for name in shares if ready[name] >= (full if name in target else 1)}
    staying = kept.keys() & target.keys() & shares.keys()
    if staying and staying == target.keys() and not staying & whole:
        staying.remove(min(staying))

    def copies(names: Shares) -> Shares:
        return {name: 1 for name in names if name not in staying}

    ready = {name: 1 for name in copies(shares) if name in whole}
    return Way(
        copies(origin),
        copies(kept),
        copies(shares),
        copies(target),
        ready,
        stopping=copies(beyond),
        copies=True,
        fits={n: int(room[n] >= full) for n in room} if traits.ordered else None,
    )


def shares_after(problem: Problem, target: Shares, way: Way, stepped: Shares) -> Shares:
    binding = problem.binding
    if is_divided(binding):
        empty = {name: 0 for name, share in target.items() if not share}
        return empty | {name: share for name, share in stepped.items() if share}
    full = problem.replicas if binding.has_replicas else 0
    shares = {name: share for name, share in target.items() if name not in way.target}
    for name in (name for name, count in stepped.items() if count):
        ready = problem.fleet.ready[problem.fleet.index[name]]
        present = full if ready else min(problem.shares.get(name, full), full)
        shares[name] = target.get(name, present)
    return shares
