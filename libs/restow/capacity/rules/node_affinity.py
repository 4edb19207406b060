"""NodeAffinity: finds the nodes that match a node selector or a required node affinity."""

import numpy as np

from restow.capacity.store.containers import Mask
from restow.capacity.store.nodes import NodeTable
from restow.model.affinity import NodeSelector, NodeSelectorTerm
from restow.model.selectors import Requirement


def with_labels(nodes: NodeTable, selector: tuple[tuple[str, str], ...]) -> Mask:
    mask = np.ones(nodes.size, bool)
    for key, value in selector:
        mask &= meeting(nodes, Requirement(key, "In", (value,)))
    return mask


def selected(nodes: NodeTable, selector: NodeSelector | None) -> Mask:
    mask = np.full(nodes.size, selector is None)
    for term in selector.node_selector_terms if selector else ():
        mask |= _term(nodes, term)
    return mask


def meeting(nodes: NodeTable, requirement: Requirement) -> Mask:
    label = nodes.grouped(requirement.key)
    if requirement.operator in ("In", "NotIn"):
        # Values are looked up and not scanned, since a label may have one for each node.
        listed = np.zeros(label.size, bool)
        listed[[label.values[each] for each in requirement.values if each in label.values]] = True
        return (listed if requirement.operator == "In" else ~listed).take(label.ids)
    if requirement.operator in ("Exists", "DoesNotExist"):
        return label.ids != 0 if requirement.operator == "Exists" else np.logical_not(label.ids)
    return label.where(requirement.accepts)


def _term(nodes: NodeTable, term: NodeSelectorTerm) -> Mask:
    mask = np.full(nodes.size, bool(term.match_expressions or term.match_fields))
    for requirement in term.match_expressions:
        mask &= meeting(nodes, requirement)
    for requirement in term.match_fields:
        named = nodes.named(requirement.values if requirement.key == "metadata.name" else ())
        mask &= named if requirement.operator == "In" else ~named
    return mask
