"""Required pod anti-affinity: the pod's own, that of the pods already there, and among replicas."""

from collections import defaultdict

import numpy as np

from restow.capacity.layers import Layer
from restow.capacity.rules.pod_affinity import matched_by
from restow.capacity.store.index import By
from restow.capacity.store.links import linked
from restow.capacity.tally import Tally
from restow.capacity.terms import Term


def apply(tally: Tally, others: list[Term]) -> None:
    """`others` are the terms of other pods that may keep this one away."""
    demand, contents = tally.demand, tally.contents
    avoided: defaultdict[str, set[int]] = defaultdict(set)
    for term in demand.repels:
        avoided[term.topology_key] |= matched_by(contents, term)
    repelling: defaultdict[str, set[int]] = defaultdict(set)
    for term in others:
        if demand.is_matched(term, contents.objects):
            repelling[term.topology_key] |= linked(contents.pods.index.repelling.holders, term)
    for key in sorted(avoided.keys() | repelling.keys()):
        message = f"a pod to stay away from runs in their {key}"
        _avoid(tally, "anti-affinity", key, avoided[key], message)
        message = f"a pod in their {key} keeps this one away"
        _avoid(tally, "others-anti-affinity", key, repelling[key] - avoided[key], message)
        tally.fear(avoided[key] | repelling[key], contents.nodes.grouped(key), key)
    own = [term for term in demand.repels if demand.is_matched(term, contents.objects)]
    for key in sorted({term.topology_key for term in own}):
        _one_in_each(tally, key)


def _avoid(tally: Tally, rule: str, key: str, records: set[int], message: str) -> None:
    if records:
        if records & tally.contents.pods.index.find(By.NOMINATED):
            tally.doubt("waiting-pods", "a nominated pod was taken to be on its node already")
        hosts = (tally.contents.pods.by_node(records) > 0) & tally.present
        tally.keep(rule, key, ~tally.contents.nodes.grouped(key).around(hosts), message)


def _one_in_each(tally: Tally, key: str) -> None:
    label = tally.contents.nodes.grouped(key)
    if np.count_nonzero(label.ids) == len(label.values):
        caps = np.where(label.ids == 0, tally.fit, 1)
        tally.cap_nodes("anti-affinity", key, caps, f"one replica for each {key}")
    else:
        budget = np.ones(label.size)
        budget[0] = np.inf
        tally.layers.append(Layer("anti-affinity", key, label.ids, budget))
