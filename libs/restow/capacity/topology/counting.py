"""From what the rules have said to the fewest and the most replicas that the nodes will take.

Try every order of placement, as far as a small budget of work allows.

Bounds on the count where the domains of two layers cross, as zones and machine types do.
"""

from collections.abc import Sequence

import numpy as np

from restow.capacity.cycle_state import Tally
from restow.capacity.store.containers import largest
from restow.capacity.topology.nested import Bounds, Layer, Supply, nest

_WORK = 6000
"""States times cells: about ten milliseconds."""

_ROUND = 100
"""What a round costs however few its states are."""
_MOST_NODES_TRIED = 512
_MOST_DOMAINS_TRIED = 64


def try_orders(supply: Supply, layers: Sequence[Layer], known: Bounds) -> Bounds:
    """Nodes that are in the same domain of every layer are one cell. Round n places pod n."""
    if known.low * _ROUND > _WORK:
        return known
    rows = np.flatnonzero(supply.most)
    domains = np.stack([layer.ids[rows] for layer in layers], axis=1)
    cells, of_node = np.unique(domains, axis=0, return_inverse=True)
    if known.low * _ROUND + len(cells) ** 2 > _WORK:
        return known
    most = np.bincount(of_node, supply.most[rows])
    sure = np.maximum(np.bincount(of_node, supply.sure[rows]), most - supply.loss)
    members = [np.equal.outer(ids, np.unique(ids)) for ids in cells.T]
    states, low, placed, work = np.zeros((1, len(cells)), int), None, 0, 0
    while (work := work + states.size + _ROUND) <= _WORK:
        allowed = np.ones(states.shape, bool)
        for layer, ids, member in zip(layers, cells.T, members, strict=True):
            added, level = states @ member, np.zeros(len(states))
            if layer.counts is not None:
                others = np.delete(layer.counts, ids).min(initial=np.inf)
                level = (layer.counts[np.unique(ids)] + added).min(axis=1).clip(max=others)
            allowed &= added @ member.T < layer.base[ids] + level[:, None]
        if low is None and not (allowed & (states < sure)).any(axis=1).all():
            low = placed
        state, cell = np.nonzero(allowed & (states < most))
        if not len(state):
            return Bounds(max(known.low, low or 0), placed)
        states = states[state]
        states[np.arange(len(state)), cell] += 1
        states, placed = np.unique(states, axis=0), placed + 1
    return Bounds(max(known.low, placed if low is None else low), known.high)


def bounds(supply: Supply, layers: Sequence[Layer], orderly: bool) -> Bounds:
    high = min(each.bounds(True).high for layer in layers if (each := nest(supply, [layer])))
    # Every way of placing pods until none fits gets at least this share of any other way.
    low = _until_a_cell_fills(supply, layers) or -(-_first_fit(supply, layers) // len(layers))
    if orderly and low < high:
        return try_orders(supply, layers, Bounds(low, high))
    return Bounds(low, high)


def _first_fit(supply: Supply, layers: Sequence[Layer]) -> int:
    budgets = [layer.budget(layer.first_level) for layer in layers]
    rows = np.flatnonzero(supply.most)
    # Sorted by what the nodes are, so that the order in which they arrived cannot matter.
    rows = rows[np.lexsort([supply.sure[rows], supply.most[rows], *(e.ids[rows] for e in layers)])]
    placed = kept = 0
    for row in rows[:: 1 + len(rows) // _MOST_NODES_TRIED]:
        cells = [(budget, layer.ids[row]) for budget, layer in zip(budgets, layers, strict=True)]
        taken = int(min(supply.most[row], *(budget[cell] for budget, cell in cells)))
        for budget, cell in cells:
            budget[cell] -= taken
        placed += taken
        kept += min(taken, int(supply.sure[row]))
    return max(kept, placed - supply.loss)


def _until_a_cell_fills(supply: Supply, layers: Sequence[Layer]) -> int:
    """Spreads stop only when the nodes in the emptiest domain of each are all full."""
    rows = np.flatnonzero(supply.most)
    most, sure = supply.most[rows], supply.sure[rows]
    counts, places = [], []
    for layer in layers:
        ids = layer.ids[rows]
        if np.bincount(ids).max() == 1:  # It limits single nodes, to no less than it does now.
            caps = layer.budget(layer.first_level)[ids]
            most, sure = np.minimum(most, caps), np.minimum(sure, caps)
        elif layer.counts is None:
            return 0
        else:
            counted = np.flatnonzero(np.isfinite(layer.counts))
            counts.append(layer.counts[counted])
            places.append(np.searchsorted(counted, ids))
    shape = [len(each) for each in counts]
    if not shape or np.prod(shape, dtype=float) > len(rows):
        return 0
    cells, size = np.ravel_multi_index(places, shape), int(np.prod(shape))
    room = np.maximum(np.bincount(cells, sure, size), np.bincount(cells, most, size) - supply.loss)
    totals = []
    for axis, each in enumerate(counts):
        least = np.moveaxis(room.reshape(shape), axis, 0).reshape(len(each), -1).min(axis=1)
        totals.append(np.maximum((each + least).min() - each, 0).sum())
    return int(max(totals))


def count(tally: Tally, supply: Supply) -> Bounds:
    taken = tally.strangers
    for domains, reach, pods, key in tally.threats:
        if [(layer.rule, layer.subject) for layer in tally.layers] == [("anti-affinity", key)]:
            taken += pods  # A domain is worth one replica, however much room it has.
            continue
        exposed = domains.around(reach)
        closed = largest(np.bincount(domains.ids, supply.most * exposed).astype(np.int64), pods)
        supply = Supply(supply.most, supply.sure * ~exposed, supply.loss + closed)
    orderly = not tally.strangers
    if tally.confinements:
        found = _in_one_domain(tally, supply, orderly)
    else:
        found = _layered(supply, tally.layers, orderly)
    return Bounds(max(0, found.low - taken), found.high) if taken else found


def _layered(supply: Supply, layers: list[Layer], orderly: bool) -> Bounds:
    if not layers:
        most = int(np.add.reduce(supply.most))
        return Bounds(
            max(most - supply.loss, int(supply.sure.sum())) if supply.loss else most, most
        )
    nested = nest(supply, layers)
    return nested.bounds(orderly) if nested else bounds(supply, layers, orderly)


def _in_one_domain(tally: Tally, supply: Supply, orderly: bool) -> Bounds:
    """The worst and the best of the domains that the replicas may be confined to."""
    ids = np.zeros(len(supply.most), np.intp)
    for each in tally.confinements:
        ids = np.unique(ids * (each.ids.max() + 1) + each.ids, return_inverse=True)[1]
    start = tally.feasible_nodes()
    forced = [each.chosen_among for each in tally.confinements if each.chosen_among is not None]
    choices = np.unique(ids[np.logical_or.reduce([start, *forced])])
    if not len(choices):
        return Bounds(0, 0)
    most = np.bincount(ids, supply.most)[choices]
    sure = np.maximum(np.bincount(ids, supply.sure)[choices], most - supply.loss)
    # Volumes and partners that are placed without regard to us may also land in several domains.
    high = _layered(supply, tally.layers, orderly).high if forced else int(most.max())
    if not tally.layers:
        return Bounds(int(sure.min()), high)
    if len(choices) > _MOST_DOMAINS_TRIED:
        return Bounds(int(not (forced or supply.loss)), high)
    masks = (ids == choice for choice in choices)
    found = [
        _layered(Supply(supply.most * mask, supply.sure * mask, supply.loss), tally.layers, orderly)
        for mask in masks
    ]
    return Bounds(min(b.low for b in found), high if forced else max(b.high for b in found))
