"""The rules that look at a node alone. Their verdict is kept until a node changes."""

import numpy as np
from msgspec import Struct

from restow.capacity.demand import NodeFilter
from restow.capacity.footprint import LARGEST
from restow.capacity.question import Reason
from restow.capacity.rules import node_affinity, taints
from restow.capacity.store.arrays import Counts, Mask
from restow.capacity.store.nodes import NodeTable

_MOST_TAINTS_NAMED = 8
_REMEMBERED = 256


class Verdict(Struct, frozen=True, gc=False):
    passed: Mask
    ceiling: Counts
    """The same as a cap on each node, which NumPy applies twice as fast as a mask."""
    count: int
    selected: Mask
    """By the selector and the affinity."""
    tolerated: Mask
    reasons: tuple[Reason, ...]


def verdict(nodes: NodeTable, wanted: NodeFilter, planned: bool = False) -> Verdict:
    if (found := nodes.verdicts.get((wanted, planned))) is None:
        if len(nodes.verdicts) >= _REMEMBERED:
            del nodes.verdicts[next(iter(nodes.verdicts))]
        found = nodes.verdicts[wanted, planned] = _judge(nodes, wanted, planned)
    return found


def _judge(nodes: NodeTable, wanted: NodeFilter, planned: bool) -> Verdict:
    passed = nodes.present(planned).copy()
    reasons = []

    def keep(mask: Mask, rule: str, subject: str, message: str) -> None:
        if lost := int(np.count_nonzero(passed & ~mask)):
            reasons.append(Reason(rule, subject, lost, message=message))
            passed[~mask] = False

    if name := wanted.node_name:
        keep(nodes.named([name]), "node-name", name, f"the pod names the node {name}")
    keep(~taints.cordoned(nodes, wanted.tolerations), "cordon", "", "cordoned")
    tainted = taints.first_untolerated(nodes, wanted.tolerations)
    counts = np.bincount(tainted.ids[passed], minlength=tainted.size)
    commonest = sorted(tainted.values.items(), key=lambda each: (-counts[each[1]], str(each[0])))
    for taint, number in commonest[:_MOST_TAINTS_NAMED]:
        keep(tainted.ids != number, "taint", str(taint), f"the taint {taint} is not tolerated")
    tolerated = tainted.ids == 0
    keep(tolerated, "taint", "", "other taints are not tolerated")
    labelled = node_affinity.with_labels(nodes, wanted.selector)
    shown = ",".join(f"{key}={value}" for key, value in wanted.selector)
    keep(labelled, "node-selector", shown, f"not labelled {shown}")
    affine = node_affinity.selected(nodes, wanted.affinity)
    keep(affine, "node-affinity", "", "the node affinity does not match")
    count = int(np.count_nonzero(passed))
    return Verdict(passed, passed * LARGEST, count, labelled & affine, tolerated, tuple(reasons))
