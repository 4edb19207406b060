"""Required pod affinity: the pod must be near a pod that matches all of its terms."""

import numpy as np

from restow.capacity.store.contents import Contents
from restow.capacity.store.index import By
from restow.capacity.tally import Tally
from restow.capacity.terms import Term, selects
from restow.model.admission import Namespace


def apply(tally: Tally) -> None:
    demand, contents = tally.demand, tally.contents
    partners = set.intersection(*(matched_by(contents, term) for term in demand.attracts))
    nominated = partners & contents.pods.index.find(By.NOMINATED)
    hosts = (contents.pods.by_node(partners - nominated) > 0) & tally.present
    keys = sorted({term.topology_key for term in demand.attracts})
    labels = [contents.nodes.grouped(key) for key in keys]
    near = [label.around(hosts) for label in labels]
    coming = tally.rivals.among(partners)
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
