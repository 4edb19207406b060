"""Topology spread: no domain may get more than maxSkew ahead of the emptiest one."""

import numpy as np

from restow.capacity.cycle_state import Tally
from restow.capacity.pods.constraints import selects
from restow.capacity.pods.pod_info import Spread
from restow.capacity.store.containers import Mask
from restow.capacity.store.pods import By
from restow.capacity.topology.nested import Layer


def apply(tally: Tally) -> None:
    labelled = tally.present.copy()
    for key in [spread.topology_key for spread in tally.demand.spreads]:
        has_key = tally.contents.nodes.grouped(key).ids != 0
        tally.keep("topology-spread", key, has_key, f"no label {key}")
        labelled &= has_key
    for spread in tally.demand.spreads:
        peers = _peers(tally, spread)
        # kube-scheduler counts no bound pods for an empty selector, so it never sees a skew.
        if spread.selector:
            _constrain(tally, spread, peers, labelled)


def _peers(tally: Tally, spread: Spread) -> set[int]:
    """A nominated pod counts only against its own node for now, and for its domain later."""
    pods = tally.contents.pods
    selected = pods.index.select(spread.selector, [tally.demand.namespace])
    if nominated := selected & pods.index.find(By.NOMINATED):
        held = pods.by_node(nominated)
        tally.keep("topology-spread", spread.topology_key, held == 0, "held for a nominated pod")
        tally.strangers += int(held.sum()) if spread.selector else 0
        tally.doubt("waiting-pods", "nominated pods count toward the spread")
    return selected - nominated - pods.index.find(By.TERMINATING)


def _constrain(tally: Tally, spread: Spread, peers: set[int], eligible: Mask) -> None:
    if spread.honors_affinity:
        eligible = eligible & tally.verdict.selected
    if spread.honors_taints:
        eligible = eligible & tally.verdict.tolerated
    key, pods = spread.topology_key, tally.contents.pods
    label = tally.contents.nodes.grouped(key)
    ids = label.ids[eligible]
    counts = np.bincount(ids, pods.by_node(peers)[eligible], label.size).astype(float)
    exists = np.bincount(ids, minlength=label.size) > 0
    enough = np.count_nonzero(exists) >= spread.min_domains
    if not selects(spread.selector, tally.demand.labels):
        least = counts[exists].min() if enough else 0
        within = (counts - least <= spread.max_skew)[label.ids]
        tally.keep("topology-spread", key, within, f"their {key} is already too far ahead")
        tally.fear(peers, label, "")
        return
    floors = np.where(exists, counts, np.inf) if enough else None
    tally.layers.append(Layer("topology-spread", key, label.ids, spread.max_skew - counts, floors))
    if coming := tally.waiting_pods(peers):
        tally.strangers += coming.pods
