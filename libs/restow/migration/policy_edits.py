"""How far an edit of the policy moves what never moves by itself: as far as it demands."""

from dataclasses import replace

import numpy as np

from restow.migration.blockers import rooted
from restow.migration.strategies import fill_up
from restow.model.binding import Binding
from restow.model.state import Cause, Request, Shares, State
from restow.scheduling.affinity_groups import as_applied, placement_changed
from restow.scheduling.context import SchedulingContext, is_divided
from restow.scheduling.filters import candidates, placement_of
from restow.scheduling.spread import breaks_spread
from restow.scheduling.target import Target


def redivides(binding: Binding) -> bool:
    """Whether the strategy or the weights differ from the applied ones."""
    new, old = placement_of(binding), placement_of(as_applied(binding) or binding)
    return (new.strategy, new.static_weights) != (old.strategy, old.static_weights)


def demanded(
    context: SchedulingContext, state: State, request: Request, found: Target
) -> tuple[Request, Target]:
    """An edit that the shares satisfy has the rights of a scale. Another spares what it can."""
    binding, fleet, move = context.binding, context.fleet, state.move
    if request.cause is not Cause.PLACEMENT or state.redivide or not rooted(binding, context.info):
        return request, found
    rows = np.flatnonzero(candidates(binding, fleet, context.info))
    allowed, target = set(fleet.names_of(rows)), found.shares
    shares = move.target if move and not placement_changed(binding) else context.shares
    if not move and shares.keys() <= allowed and not breaks_spread(context, shares, target):
        return Request(
            Cause.REBALANCE if request.fresh else Cause.SCALE, fresh=request.fresh
        ), found
    if not is_divided(binding):
        return request, found

    def staying(shares: Shares) -> Shares:
        return {name: share for name, share in shares.items() if name in allowed}

    oldest = {n: min(k, shares.get(n, 0)) for n, k in move.kept.items()} if move else {}
    levels = [staying(oldest), _lower(staying(shares), target), staying(shares), target]
    total = sum(target.values())
    spared = {name: 0 for name, share in target.items() if not share} | fill_up(levels, total)
    if breaks_spread(context, spared, target):
        return request, found
    return request, replace(found, shares=spared)


def _lower(one: Shares, other: Shares) -> Shares:
    return {name: min(share, other.get(name, 0)) for name, share in one.items()}
