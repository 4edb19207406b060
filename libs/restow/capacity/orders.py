"""Try every order of placement, as far as a small budget of work allows."""

from collections.abc import Sequence

import numpy as np

from restow.capacity.layers import Bounds, Layer, Supply

_WORK = 6000
"""States times cells: about ten milliseconds."""

_ROUND = 100
"""What a round costs however few its states are."""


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
