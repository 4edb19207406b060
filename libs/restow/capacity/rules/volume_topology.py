"""The nodes from which a volume can be used."""

from restow.capacity.rules import node_affinity
from restow.capacity.store.arrays import Mask
from restow.capacity.store.free_volumes import ZONE_LABELS, Place
from restow.capacity.store.nodes import NodeTable
from restow.model.affinity import NodeSelector, NodeSelectorTerm
from restow.model.selectors import Requirement
from restow.model.storage import StorageClass


def reachable_from(nodes: NodeTable, place: Place) -> Mask:
    mask = node_affinity.selected(nodes, place.affinity)
    for key, listed in place.zones:
        zones = tuple(listed.split("__"))
        within = node_affinity.meeting(nodes, Requirement(key, "In", zones))
        renamed = node_affinity.meeting(nodes, Requirement(ZONE_LABELS[key], "In", zones))
        zoneless = sum(nodes.grouped(each).ids for each in ZONE_LABELS) == 0
        mask &= within | (renamed & (nodes.grouped(key).ids == 0)) | zoneless
    return mask


def allowed_by(nodes: NodeTable, storage_class: StorageClass) -> Mask:
    terms = tuple(
        NodeSelectorTerm(
            tuple(Requirement(each.key, "In", each.values) for each in term.match_label_expressions)
        )
        for term in storage_class.allowed_topologies
    )
    return node_affinity.selected(nodes, NodeSelector(terms) if terms else None)
