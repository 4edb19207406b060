"""Finds out whether replicas can return to an earlier affinity group or overflow tier."""

from dataclasses import replace

import numpy as np

from restow.model.binding import Binding
from restow.scheduling.context import SchedulingContext, is_divided
from restow.scheduling.filters import eligibility, placement_of, tiers_of
from restow.scheduling.fleet import Fleet
from restow.scheduling.readiness import counted
from restow.scheduling.room import Room
from restow.scheduling.shares import take
from restow.scheduling.target import Reason, Target, target_in
from restow.scheduling.triggers import current_group, group_at


def is_displaced(binding: Binding, fleet: Fleet) -> bool:
    """Whether replicas run in a later affinity group or in an overflow group."""
    if not (binding.spec.clusters and placement_of(binding).cluster_affinities):
        return False
    if current_group(binding, fleet, binding.state):
        return True
    tiers = tiers_of(binding, fleet, group_at(binding, 0))
    return bool((tiers[fleet.named(binding.shares)] > 0).any())


def failback_target(context: SchedulingContext, current: int) -> Target | None:
    """Needs room that is free now, whatever the strategy, in clusters that do not cool down."""
    fleet, binding = context.fleet, context.binding
    room = context.room.now * ~fleet.named(context.cooling)
    context = replace(context, room=Room(room))
    present = fleet.column(counted(binding, context.shares))
    for index in range(current):
        found = target_in(context, group_at(binding, index))
        fits = (fleet.column(counted(binding, found.shares)) <= present + room).all()
        if found.reason is Reason.SUCCESS and (fits or not binding.is_workload):
            return found
    return _from_overflow(context, current) if is_divided(binding) else None


def _from_overflow(context: SchedulingContext, current: int) -> Target | None:
    """Moves as many replicas as fit from the last overflow tiers to the first tier with room."""
    fleet, group = context.fleet, group_at(context.binding, current)
    filtered = eligibility(context.binding, fleet, context.info, group)
    tiers, room = filtered.tiers, context.room.now * (filtered.eligible & fleet.ready)
    if not room.any():
        return None
    first = tiers[room > 0].min()
    present = fleet.column(context.shares)
    rows = np.flatnonzero((tiers > first) & (present > 0))
    later = {name: context.shares[name] for name in fleet.names_of(rows[np.argsort(-tiers[rows])])}
    returning = take(later, int(room[tiers == first].sum()))
    if not returning:
        return None
    shares = {n: left for n, k in context.shares.items() if (left := k - returning.get(n, 0))}
    room = room + fleet.column(returning)
    found = target_in(replace(context, shares=shares, room=Room(room)), group)
    nearer = fleet.column(found.shares) @ tiers < present @ tiers
    return found if found.reason is Reason.SUCCESS and nearer else None
