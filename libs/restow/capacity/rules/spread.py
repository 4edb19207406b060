"""PodTopologySpread: no domain may get more than maxSkew pods ahead of the emptiest one."""

import numpy as np

from restow.capacity.cycle_state import CycleState
from restow.capacity.pods.constraints import selects
from restow.capacity.pods.pod_info import Spread
from restow.capacity.store.containers import Mask
from restow.capacity.store.pods import By
from restow.capacity.topology.nested import DomainLimit


def apply(state: CycleState) -> None:
    labelled = state.present.copy()
    for key in [spread.topology_key for spread in state.pod.spreads]:
        has_key = state.store.nodes.grouped(key).ids != 0
        state.keep("topology-spread", key, has_key, f"no label {key}")
        labelled &= has_key
    for spread in state.pod.spreads:
        peers = _peers(state, spread)
        # kube-scheduler counts no bound pods for an empty selector, so it never sees a skew.
        if spread.selector:
            _constrain(state, spread, peers, labelled)


def _peers(state: CycleState, spread: Spread) -> set[int]:
    """Returns the pod records that count toward the skew. A nominated pod blocks only its node."""
    pods = state.store.pods
    selected = pods.index.select(spread.selector, [state.pod.namespace])
    if nominated := selected & pods.index.find(By.NOMINATED):
        held = pods.by_node(nominated)
        state.keep("topology-spread", spread.topology_key, held == 0, "held for a nominated pod")
        state.budget_taken += int(held.sum()) if spread.selector else 0
        state.mark_inexact("waiting-pods", "nominated pods count toward the spread")
    return selected - nominated - pods.index.find(By.TERMINATING)


def _constrain(state: CycleState, spread: Spread, peers: set[int], eligible: Mask) -> None:
    if spread.honors_affinity:
        eligible = eligible & state.filtered.selected
    if spread.honors_taints:
        eligible = eligible & state.filtered.tolerated
    key, pods = spread.topology_key, state.store.pods
    label = state.store.nodes.grouped(key)
    ids = label.ids[eligible]
    counts = np.bincount(ids, pods.by_node(peers)[eligible], label.size).astype(float)
    exists = np.bincount(ids, minlength=label.size) > 0
    enough = np.count_nonzero(exists) >= spread.min_domains
    if not selects(spread.selector, state.pod.labels):
        least = counts[exists].min() if enough else 0
        within = (counts - least <= spread.max_skew)[label.ids]
        state.keep("topology-spread", key, within, f"their {key} is already too far ahead")
        state.conflict_with(peers, label, "")
        return
    floors = np.where(exists, counts, np.inf) if enough else None
    budget = spread.max_skew - counts
    state.domain_limits.append(DomainLimit("topology-spread", key, label.ids, budget, floors))
    if waiting := state.waiting_pods(peers):
        state.budget_taken += waiting.pods
