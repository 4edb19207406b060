"""From what the rules have said to the fewest and the most replicas that the nodes will take.

Try every order of placement, as far as a small budget of work allows.

Bounds on the count where the domains of two layers cross, as zones and machine types do.
"""

from collections.abc import Sequence

import numpy as np

from restow.capacity.cycle_state import CycleState
from restow.capacity.store.containers import largest
from restow.capacity.topology.nested import Bounds, Capacity, DomainLimit, nest

_WORK = 6000
"""States times cells: about ten milliseconds."""

_ROUND = 100
"""What a round costs however few its states are."""
_MOST_NODES_TRIED = 512
_MOST_DOMAINS_TRIED = 64


def count(state: CycleState, capacity: Capacity) -> Bounds:
    taken = state.budget_taken
    for domains, feasible, pods, key in state.conflicts:
        if [(limit.rule, limit.subject) for limit in state.domain_limits] == [
            ("anti-affinity", key)
        ]:
            taken += pods  # A domain is worth one replica, however much room it has.
            continue
        exposed = domains.same_domain(feasible)
        closed = largest(np.bincount(domains.ids, capacity.most * exposed).astype(np.int64), pods)
        capacity = Capacity(capacity.most, capacity.sure * ~exposed, capacity.loss + closed)
    only_own = not state.budget_taken
    if state.colocations:
        found = _in_one_domain(state, capacity, only_own)
    else:
        found = _under_limits(capacity, state.domain_limits, only_own)
    return Bounds(max(0, found.low - taken), found.high) if taken else found


def _under_limits(capacity: Capacity, limits: list[DomainLimit], only_own: bool) -> Bounds:
    if not limits:
        most = int(np.add.reduce(capacity.most))
        return Bounds(
            max(most - capacity.loss, int(capacity.sure.sum())) if capacity.loss else most, most
        )
    nested = nest(capacity, limits)
    return nested.bounds(only_own) if nested else _crossing(capacity, limits, only_own)


def _in_one_domain(state: CycleState, capacity: Capacity, only_own: bool) -> Bounds:
    """The worst and the best of the domains that the replicas may be confined to."""
    ids = np.zeros(len(capacity.most), np.intp)
    for each in state.colocations:
        ids = np.unique(ids * (each.ids.max() + 1) + each.ids, return_inverse=True)[1]
    start = state.feasible_nodes()
    forced = [each.chosen_among for each in state.colocations if each.chosen_among is not None]
    choices = np.unique(ids[np.logical_or.reduce([start, *forced])])
    if not len(choices):
        return Bounds(0, 0)
    most = np.bincount(ids, capacity.most)[choices]
    sure = np.maximum(np.bincount(ids, capacity.sure)[choices], most - capacity.loss)
    # Volumes and partners that are placed without regard to us may also land in several domains.
    high = (
        _under_limits(capacity, state.domain_limits, only_own).high if forced else int(most.max())
    )
    if not state.domain_limits:
        return Bounds(int(sure.min()), high)
    if len(choices) > _MOST_DOMAINS_TRIED:
        return Bounds(int(not (forced or capacity.loss)), high)
    masks = (ids == choice for choice in choices)
    found = [
        _under_limits(
            Capacity(capacity.most * mask, capacity.sure * mask, capacity.loss),
            state.domain_limits,
            only_own,
        )
        for mask in masks
    ]
    return Bounds(min(b.low for b in found), high if forced else max(b.high for b in found))


def _crossing(capacity: Capacity, limits: Sequence[DomainLimit], only_own: bool) -> Bounds:
    high = min(each.bounds(True).high for limit in limits if (each := nest(capacity, [limit])))
    # Every way of placing pods until none fits gets at least this share of any other way.
    low = _until_a_cell_fills(capacity, limits) or -(-_first_fit(capacity, limits) // len(limits))
    if only_own and low < high:
        return _try_orders(capacity, limits, Bounds(low, high))
    return Bounds(low, high)


def _try_orders(capacity: Capacity, limits: Sequence[DomainLimit], known: Bounds) -> Bounds:
    """Nodes that are in the same domain of every layer are one cell. Round n places pod n."""
    if known.low * _ROUND > _WORK:
        return known
    rows = np.flatnonzero(capacity.most)
    domains = np.stack([limit.ids[rows] for limit in limits], axis=1)
    cells, of_node = np.unique(domains, axis=0, return_inverse=True)
    if known.low * _ROUND + len(cells) ** 2 > _WORK:
        return known
    most = np.bincount(of_node, capacity.most[rows])
    sure = np.maximum(np.bincount(of_node, capacity.sure[rows]), most - capacity.loss)
    members = [np.equal.outer(ids, np.unique(ids)) for ids in cells.T]
    states, low, placed, work = np.zeros((1, len(cells)), int), None, 0, 0
    while (work := work + states.size + _ROUND) <= _WORK:
        allowed = np.ones(states.shape, bool)
        for limit, ids, member in zip(limits, cells.T, members, strict=True):
            added, level = states @ member, np.zeros(len(states))
            if limit.counts is not None:
                others = np.delete(limit.counts, ids).min(initial=np.inf)
                level = (limit.counts[np.unique(ids)] + added).min(axis=1).clip(max=others)
            allowed &= added @ member.T < limit.base[ids] + level[:, None]
        if low is None and not (allowed & (states < sure)).any(axis=1).all():
            low = placed
        state, cell = np.nonzero(allowed & (states < most))
        if not len(state):
            return Bounds(max(known.low, low or 0), placed)
        states = states[state]
        states[np.arange(len(state)), cell] += 1
        states, placed = np.unique(states, axis=0), placed + 1
    return Bounds(max(known.low, placed if low is None else low), known.high)


def _first_fit(capacity: Capacity, limits: Sequence[DomainLimit]) -> int:
    budgets = [limit.budget(limit.first_level) for limit in limits]
    rows = np.flatnonzero(capacity.most)
    # Sorted by what the nodes are, so that the order in which they arrived cannot matter.
    rows = rows[
        np.lexsort([capacity.sure[rows], capacity.most[rows], *(e.ids[rows] for e in limits)])
    ]
    placed = kept = 0
    for row in rows[:: 1 + len(rows) // _MOST_NODES_TRIED]:
        cells = [(budget, limit.ids[row]) for budget, limit in zip(budgets, limits, strict=True)]
        taken = int(min(capacity.most[row], *(budget[cell] for budget, cell in cells)))
        for budget, cell in cells:
            budget[cell] -= taken
        placed += taken
        kept += min(taken, int(capacity.sure[row]))
    return max(kept, placed - capacity.loss)


def _until_a_cell_fills(capacity: Capacity, limits: Sequence[DomainLimit]) -> int:
    """Spreads stop only when the nodes in the emptiest domain of each are all full."""
    rows = np.flatnonzero(capacity.most)
    most, sure = capacity.most[rows], capacity.sure[rows]
    counts, places = [], []
    for limit in limits:
        ids = limit.ids[rows]
        if np.bincount(ids).max() == 1:  # It limits single nodes, to no less than it does now.
            caps = limit.budget(limit.first_level)[ids]
            most, sure = np.minimum(most, caps), np.minimum(sure, caps)
        elif limit.counts is None:
            return 0
        else:
            counted = np.flatnonzero(np.isfinite(limit.counts))
            counts.append(limit.counts[counted])
            places.append(np.searchsorted(counted, ids))
    shape = [len(each) for each in counts]
    if not shape or np.prod(shape, dtype=float) > len(rows):
        return 0
    cells, size = np.ravel_multi_index(places, shape), int(np.prod(shape))
    room = np.maximum(
        np.bincount(cells, sure, size), np.bincount(cells, most, size) - capacity.loss
    )
    totals = []
    for axis, each in enumerate(counts):
        least = np.moveaxis(room.reshape(shape), axis, 0).reshape(len(each), -1).min(axis=1)
        totals.append(np.maximum((each + least).min() - each, 0).sum())
    return int(max(totals))
