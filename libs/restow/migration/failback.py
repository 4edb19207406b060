"""Whether replicas could return to an earlier affinity group, or from an overflow group."""

from dataclasses import replace

import numpy as np

from restow.migration.strategies import take
from restow.model.binding import Binding
from restow.model.state import Shares
from restow.scheduling.affinity_groups import current_group, group_at
from restow.scheduling.binding_info import BindingInfo
from restow.scheduling.context import SchedulingContext, context_of, is_divided
from restow.scheduling.filters import eligibility, placement_of, tiers_of
from restow.scheduling.fleet import Fleet
from restow.scheduling.readiness import counted
from restow.scheduling.room import Room
from restow.scheduling.target import Reason, Target, target_in


def away(binding: Binding, fleet: Fleet) -> bool:
    """Whether replicas sit in a later affinity group or an overflow group. It reads no room."""
    if not (binding.spec.clusters and placement_of(binding).cluster_affinities):
        return False
    if current_group(binding, fleet, binding.state):
        return True
    tiers = tiers_of(binding, fleet, group_at(binding, 0))
    return bool((tiers[fleet.named(binding.shares)] > 0).any())


def homecoming(
    binding: Binding, fleet: Fleet, room: Room, info: BindingInfo, now: float
) -> Shares | None:
    """The target of a failback that was asked for now, or None if home has no room."""
    context = context_of(binding, fleet, room, info, binding.state, now)
    found = way_home(context, current_group(binding, fleet, binding.state))
    return found.shares if found else None


def way_home(context: SchedulingContext, current: int) -> Target | None:
    """Only real room counts, whatever the strategy, and none in a cluster that cools down."""
    fleet, binding = context.fleet, context.binding
    room = context.room.now * ~fleet.named(context.cooling)
    context = replace(context, room=Room(room))
    held = fleet.column(counted(binding, context.shares))
    for index in range(current):
        found = target_in(context, group_at(binding, index))
        fits = (fleet.column(counted(binding, found.shares)) <= held + room).all()
        if found.reason is Reason.SUCCESS and (fits or not binding.is_workload):
            return found
    return _from_overflow(context, current) if is_divided(binding) else None


def _from_overflow(context: SchedulingContext, current: int) -> Target | None:
    """As many as fit, from the last tiers to the first one that has room."""
    fleet, group = context.fleet, group_at(context.binding, current)
    filtered = eligibility(context.binding, fleet, context.info, group)
    tiers, room = filtered.tiers, context.room.now * (filtered.eligible & fleet.ready)
    if not room.any():
        return None
    first = tiers[room > 0].min()
    held = fleet.column(context.shares)
    rows = np.flatnonzero((tiers > first) & (held > 0))
    away = {name: context.shares[name] for name in fleet.names_of(rows[np.argsort(-tiers[rows])])}
    called = take(away, int(room[tiers == first].sum()))
    if not called:
        return None
    shares = {n: left for n, share in context.shares.items() if (left := share - called.get(n, 0))}
    room = room + fleet.column(called)
    found = target_in(replace(context, shares=shares, room=Room(room)), group)
    nearer = fleet.column(found.shares) @ tiers < held @ tiers
    return found if found.reason is Reason.SUCCESS and nearer else None
