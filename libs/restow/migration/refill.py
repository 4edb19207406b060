"""Place the replicas that the descheduler takes out, without lowering any other share."""

from dataclasses import replace

import numpy as np

from restow.migration.strategies import add, fill_up, take
from restow.model.binding import Binding
from restow.model.state import Shares, State
from restow.scheduling.affinity_groups import current_group, group_at
from restow.scheduling.binding_info import BindingInfo
from restow.scheduling.context import SchedulingContext, cooling
from restow.scheduling.filters import eligibility, placement_of
from restow.scheduling.fleet import Fleet
from restow.scheduling.room import Room
from restow.scheduling.spread import rules_of, unmet
from restow.scheduling.target import Target, target_in


def refill(
    binding: Binding, fleet: Fleet, room: Room, info: BindingInfo, now: float, taken: Shares
) -> Shares:
    """The replicas that each cluster would get if these were taken out. It may be fewer."""
    shares = {name: share - taken.get(name, 0) for name, share in binding.shares.items()}
    context = SchedulingContext(binding, fleet, info, room, now, binding.spec.replicas, shares, {})
    return placed_elsewhere(context, binding.state, taken)


def placed_elsewhere(context: SchedulingContext, state: State, gaps: Shares) -> Shares:
    """Neither the sources nor clusters that cool down nor paused ones get any."""
    binding, fleet = context.binding, context.fleet
    shares = {name: share for name, share in context.shares.items() if share > 0}
    closed = {*gaps, *cooling(state, context.now), *context.info.pause.clusters}
    group = current_group(binding, fleet, state)

    def rises(shares: Shares, count: int) -> Shares:
        limits = {name: shares.get(name, 0) for name in closed}
        grown = grow_in_place(replace(context, shares=shares, limits=limits), group, count).shares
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


def fill_gaps(context: SchedulingContext, state: State) -> tuple[Shares, Shares]:
    """What is placed elsewhere, and what goes back to its source for lack of room."""
    gaps = take(state.gaps, context.replicas - sum(context.shares.values()))
    # Estimators vouched for the aim, and another cluster's room may be only a summary's claim.
    aimed = context.fleet.named(n for n, aim in state.aim.items() if aim > context.shares.get(n, 0))
    more = placed_elsewhere(replace(context, room=Room(context.room.now * aimed)), state, gaps)
    if sum(more.values()) < sum(gaps.values()):
        more = placed_elsewhere(context, state, gaps)
    sources = context.lasting(dict(sorted(gaps.items())))
    count = sum(gaps.values()) - sum(more.values())
    seats = take({name: 1 for name in sources if not context.shares.get(name)}, count)
    rest = {name: gap - seats.get(name, 0) for name, gap in sources.items()}
    return more, add(seats, take(rest, count - len(seats)))


def grow_in_place(context: SchedulingContext, group_index: int, count: int) -> Target:
    """Add `count` in the current group. Every share stays, also where it no longer belongs."""
    group = group_at(context.binding, group_index)
    eligible = eligibility(context.binding, context.fleet, context.info, group).eligible
    held = int(context.fleet.column(context.shares)[eligible].sum())
    grown = target_in(replace(context, replicas=held + count, pinned=True, fresh=False), group)
    # Static weights divide afresh, which could lower a share.
    raised = fill_up([context.shares, grown.shares], sum(context.shares.values()) + count)
    return replace(grown, shares=dict.fromkeys(context.shares | grown.shares, 0) | raised)
