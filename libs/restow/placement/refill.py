"""Place the replicas that the descheduler takes out, without lowering any other share."""

from dataclasses import replace

import numpy as np

from restow.model.binding import Binding
from restow.model.state import Shares, State
from restow.placement.facts import Facts
from restow.placement.filters import eligibility, placement_of
from restow.placement.fleet import Fleet
from restow.placement.groups import current_group, group_at
from restow.placement.problem import Problem, cooling
from restow.placement.room import Room
from restow.placement.spread import rules_of, unmet
from restow.placement.step import add, fill_up, take
from restow.placement.target import Target, target_in


def refill(
    binding: Binding, fleet: Fleet, room: Room, facts: Facts, now: float, taken: Shares
) -> Shares:
    """The replicas that each cluster would get if these were taken out. It may be fewer."""
    shares = {name: share - taken.get(name, 0) for name, share in binding.shares.items()}
    problem = Problem(binding, fleet, facts, room, now, binding.spec.replicas, shares, {})
    return placed_elsewhere(problem, binding.state, taken)


def placed_elsewhere(problem: Problem, state: State, gaps: Shares) -> Shares:
    """Neither the sources nor clusters that cool down nor paused ones get any."""
    binding, fleet = problem.binding, problem.fleet
    shares = {name: share for name, share in problem.shares.items() if share > 0}
    closed = {*gaps, *cooling(state, problem.now), *problem.facts.pause.clusters}
    group = current_group(binding, fleet, state)

    def rises(shares: Shares, count: int) -> Shares:
        limits = {name: shares.get(name, 0) for name in closed}
        grown = grow_in_place(replace(problem, shares=shares, limits=limits), group, count).shares
        return {name: n for name in grown if (n := grown[name] - shares.get(name, 0)) > 0}

    count = sum(gaps.values())
    more = rises(shares, count)
    emptied = {name: 1 for name, gap in gaps.items() if gap and name not in shares}
    rules = rules_of(placement_of(binding).spread_constraints, fleet)
    if not (rules and emptied):
        return more
    rows = np.flatnonzero(fleet.named(add(shares, more))).tolist()
    if sum(more.values()) == count and not unmet(rules, rows):
        return more
    # The source stays in use, so it keeps its place among the groups.
    return rises(shares | emptied, count - len(emptied))


def fill_gaps(problem: Problem, state: State) -> tuple[Shares, Shares]:
    """What is placed elsewhere, and what goes back to its source for lack of room."""
    gaps = take(state.gaps, problem.replicas - sum(problem.shares.values()))
    # Estimators vouched for the aim, and another cluster's room may be only a summary's claim.
    aimed = problem.fleet.named(n for n, aim in state.aim.items() if aim > problem.shares.get(n, 0))
    more = placed_elsewhere(replace(problem, room=Room(problem.room.now * aimed)), state, gaps)
    if sum(more.values()) < sum(gaps.values()):
        more = placed_elsewhere(problem, state, gaps)
    sources = problem.lasting(dict(sorted(gaps.items())))
    count = sum(gaps.values()) - sum(more.values())
    seats = take({name: 1 for name in sources if not problem.shares.get(name)}, count)
    rest = {name: gap - seats.get(name, 0) for name, gap in sources.items()}
    return more, add(seats, take(rest, count - len(seats)))


def grow_in_place(problem: Problem, group_index: int, count: int) -> Target:
    """Add `count` in the current group. Every share stays, also where it no longer belongs."""
    group = group_at(problem.binding, group_index)
    eligible = eligibility(problem.binding, problem.fleet, problem.facts, group).eligible
    held = int(problem.fleet.column(problem.shares)[eligible].sum())
    grown = target_in(replace(problem, replicas=held + count, pinned=True, fresh=False), group)
    # Static weights divide afresh, which could lower a share.
    raised = fill_up([problem.shares, grown.shares], sum(problem.shares.values()) + count)
    return replace(grown, shares=dict.fromkeys(problem.shares | grown.shares, 0) | raised)
