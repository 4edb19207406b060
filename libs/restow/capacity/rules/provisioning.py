"""The nodes from which a volume can be used.

Claims with no volume yet: where their storage class can make or find one.

The free volumes that can serve some claims, grouped by the nodes that reach them.
"""

from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np

from restow.capacity.cycle_state import Confinement, Tally
from restow.capacity.pods.resources import pairs
from restow.capacity.rules import node_affinity
from restow.capacity.store.cluster import Contents
from restow.capacity.store.containers import Ids, Mask
from restow.capacity.store.nodes import NodeTable
from restow.capacity.store.volumes import ZONE_LABELS, Place
from restow.capacity.topology.nested import Layer
from restow.model.affinity import NodeSelector, NodeSelectorTerm
from restow.model.meta import Meta
from restow.model.selectors import Requirement
from restow.model.storage import Claim, CsiDriver, CsiNode, PersistentVolume, StorageClass

_BY_HAND = ("", "kubernetes.io/no-provisioner")


class Stock(NamedTuple):
    ids: Ids
    """Group 0 is for the nodes that reach none."""
    counts: list[int]
    partial: bool
    """Some were left out, because their nodes reach others too and might use up either."""


def stock_of(
    contents: Contents, claims: Sequence[Claim], storage_class: str, kept: Sequence[Place] = ()
) -> Stock:
    """`kept` are the places of volumes that only these claims may use."""

    def count() -> Stock:
        places = _serving(contents, claims, storage_class) + [(place, 1) for place in kept]
        return _grouped(contents.nodes, places)

    specs = msgspec.json.encode([claim.spec for claim in claims])
    key = storage_class, contents.nodes.version, specs, tuple(kept)
    return contents.objects.derived(PersistentVolume, key, count)


def _serving(contents: Contents, claims: Sequence[Claim], name: str) -> list[tuple[Place, int]]:
    specs = [claim.spec for claim in claims]
    size = max(dict(pairs(each.resources.requests)).get("storage", 0) for each in specs)
    selectors = [each.selector for each in specs if each.selector]

    @cache
    def suits(kind: tuple[tuple[str, ...], str, str]) -> bool:
        return all(
            set(each.access_modes) <= set(kind[0])
            and (each.volume_mode, each.volume_attributes_class_name) == kind[1:]
            for each in specs
        )

    return [
        (offer.place, count)
        for offer, count in contents.free_volumes.offers(name).items()
        if offer.size >= size and suits(offer.kind)
        if not selectors or all(each.matches(dict(offer.labels)) for each in selectors)
    ]


def _grouped(nodes: NodeTable, places: Sequence[tuple[Place, int]]) -> Stock:
    known: dict[Place, tuple[str, list[int]]] = nodes.derived("places", dict)
    counts: dict[str, int] = {}
    rows: dict[str, list[int]] = {}
    for place, count in places:
        if place not in known:
            found = _rows(nodes, place)
            # By name, so that the order in which nodes arrived cannot show in an answer.
            known[place] = " ".join(sorted([nodes.names[row] for row in found])), found
        group, rows[group] = known[place]
        counts[group] = counts.get(group, 0) + count
    ids, kept = [0] * nodes.size, [0]
    for group in sorted(sorted(counts), key=counts.__getitem__, reverse=True):
        if not any(map(ids.__getitem__, rows[group])):
            for row in rows[group]:
                ids[row] = len(kept)
            kept.append(counts[group])
    return Stock(np.array(ids, np.intp), kept, len(kept) <= len(counts))


def _rows(nodes: NodeTable, place: Place) -> list[int]:
    terms = place.affinity.node_selector_terms if place.affinity else ()
    # There may be a local volume for each node, too many to make a pass over the nodes for each.
    if len(terms) == 1 == len(terms[0].match_expressions) and not terms[0].match_fields:
        (wanted,) = terms[0].match_expressions
        if wanted.operator == "In" and not place.zones:
            rows = nodes.derived(("rows", wanted.key), lambda: nodes.grouped(wanted.key).rows())
            return [*chain.from_iterable(rows.get(value, ()) for value in set(wanted.values))]
    found: list[int] = np.flatnonzero(reachable_from(nodes, place) & nodes.present(True)).tolist()
    return found


def shared(tally: Tally, claim: Claim) -> None:
    """All replicas follow the volume, which goes where the first of them does."""
    name = claim.metadata.name
    if not (storage_class := _class_of(tally, claim)):
        return
    late = storage_class.volume_binding_mode == "WaitForFirstConsumer"
    stock = stock_of(tally.contents, [claim], storage_class.metadata.name)
    if storage_class.provisioner in _BY_HAND:
        tally.keep("volume", name, stock.ids != 0, f"no free volume for the claim {name}")
    else:
        _provision(tally, storage_class, together=True)
    # A volume that is there already is taken before one is made.
    if len(stock.counts) > 1:
        among = None if late else stock.ids != 0
        tally.confinements.append(Confinement("volume", name, stock.ids, among))
    if stock.partial or not late:
        tally.doubt("unbound-claim", f"the claim {name} has no volume yet")


def own(tally: Tally, claims: Sequence[Claim], kept: Sequence[Place]) -> None:
    """Each replica gets these claims of one class for itself. The next ones have `kept`."""
    if not (storage_class := _class_of(tally, claims[0], kept)):
        return
    if storage_class.provisioner not in _BY_HAND:
        _provision(tally, storage_class, together=False)
        return
    name = storage_class.metadata.name
    stock = stock_of(tally.contents, claims, name, kept)
    tally.keep("volume", name, stock.ids != 0, f"no free volume of class {name}")
    tally.layers.append(
        Layer("volume", name, stock.ids, np.floor_divide(stock.counts, len(claims)))
    )
    tally.strangers += tally.rivals.volumes if tally.rivals else 0
    if storage_class.volume_binding_mode != "WaitForFirstConsumer" and len(stock.counts) > 2:
        tally.confinements.append(Confinement("volume", name, stock.ids, stock.ids != 0))
    if stock.partial or len({msgspec.json.encode(claim.spec) for claim in claims}) > 1:
        tally.doubt("order", f"the count depends on which volumes of class {name} are picked")


def _class_of(tally: Tally, claim: Claim, kept: Sequence[Place] = ()) -> StorageClass | None:
    name = tally.contents.attachments.class_name(claim)
    if found := tally.contents.objects.named(StorageClass).get(name):
        return found
    # Volumes made by hand may name a class that does not exist, or none.
    if len(stock_of(tally.contents, [claim], name, kept).counts) > 1:
        return StorageClass(metadata=Meta(name))
    what = f"the storage class {name}" if name else "a default storage class"
    tally.doubt("missing-object", f"{what} is not in the member yet")
    return None


def _provision(tally: Tally, storage_class: StorageClass, together: bool) -> None:
    name, driver = storage_class.metadata.name, storage_class.driver
    objects = tally.contents.objects
    allowed = allowed_by(tally.contents.nodes, storage_class)
    tally.keep("storage-class", name, allowed, f"outside the topology of storage class {name}")
    keys = objects.derived(CsiNode, driver, lambda: _topology_keys(tally.contents, driver))
    keys = keys or sorted(
        {e.key for term in storage_class.allowed_topologies for e in term.match_label_expressions}
    )
    if storage_class.volume_binding_mode != "WaitForFirstConsumer":
        # The volume is made before the pod is scheduled, in a zone that may have no room.
        tally.confine("storage-class", keys, allowed & tally.present)
    elif together:
        tally.confine("storage-class", keys, None)
    found = objects.named(CsiDriver).get(driver)
    if found and found.spec.storage_capacity:
        tally.doubt("storage-capacity", f"the space that {driver} has left is not modelled")


def _topology_keys(contents: Contents, driver: str) -> list[str]:
    drivers = (
        each for node in contents.objects.named(CsiNode).values() for each in node.spec.drivers
    )
    return sorted({key for each in drivers if each.name == driver for key in each.topology_keys})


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
