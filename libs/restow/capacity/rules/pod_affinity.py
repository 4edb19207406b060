"""Required pod anti-affinity: the pod's own, that of the pods already there, and among replicas.

Required pod affinity: the pod must be near a pod that matches all of its terms.
"""

from collections import defaultdict

import numpy as np

from restow.capacity.cycle_state import Tally
from restow.capacity.pods.constraints import Term, selects
from restow.capacity.store.cluster import Contents
from restow.capacity.store.containers import linked
from restow.capacity.store.pods import By
from restow.capacity.topology.nested import Layer
from restow.model.admission import Namespace


def apply_affinity(tally: Tally) -> None:
    demand, contents = tally.demand, tally.contents
    partners = set.intersection(*(matched_by(contents, term) for term in demand.attracts))
    nominated = partners & contents.pods.index.find(By.NOMINATED)
    hosts = (contents.pods.by_node(partners - nominated) > 0) & tally.present
    keys = sorted({term.topology_key for term in demand.attracts})
    labels = [contents.nodes.grouped(key) for key in keys]
    near = [label.around(hosts) for label in labels]
    coming = tally.waiting_pods(partners)
    # With no partner anywhere, a pod that matches its own terms may be the first of its group.
    if not np.any(near) and (
        coming or all(demand.is_matched(term, contents.objects) for term in demand.attracts)
    ):
        near = [label.ids != 0 for label in labels]
        tally.confine("pod-affinity", keys, coming.reach if coming else None)
        if nominated:
            tally.confine("pod-affinity", keys, contents.pods.by_node(nominated) > 0)
    if coming or nominated:
        tally.doubt("waiting-pods", "pods that this one must be near have no node yet")
    for key, mask in zip(keys, near, strict=True):
        tally.keep("pod-affinity", key, mask, f"no pod to be near in their {key}")


def matched_by(contents: Contents, term: Term) -> set[int]:
    """The records of the pods that a term selects."""
    index, objects, selector = contents.pods.index, contents.objects, term.namespace_selector
    found = index.select(term.selector, term.namespaces if selector is None else None)
    if not selector:
        return found
    known: dict[str, bool] = objects.derived(Namespace, selector, dict)
    for name in {index.records[number].namespace for number in found}.difference(known):
        known[name] = selects(selector, objects.namespace_labels(name))
    return {
        n for n in found if known[name := index.records[n].namespace] or name in term.namespaces
    }


def apply_anti_affinity(tally: Tally) -> None:
    """Applies the pod's own anti-affinity, and that of the pods which are already there."""
    demand, contents = tally.demand, tally.contents
    others = contents.pods.index.repelling.near(demand.namespace, demand.labels)
    if not (others or demand.repels):
        return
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
