"""VolumeBinding for unbound claims: finds the nodes for which a volume can be made or found."""

from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np

from restow.capacity.cycle_state import Colocation, CycleState
from restow.capacity.pods.resources import pairs
from restow.capacity.request import Inexactness
from restow.capacity.rules import node_affinity
from restow.capacity.store.cluster import ClusterStore
from restow.capacity.store.containers import Ids, Mask
from restow.capacity.store.nodes import NodeTable
from restow.capacity.store.volumes import ZONE_LABELS, VolumeTopology
from restow.capacity.topology.nested import DomainLimit
from restow.model.affinity import NodeSelector, NodeSelectorTerm
from restow.model.meta import Meta
from restow.model.selectors import Requirement
from restow.model.storage import Claim, CsiDriver, CsiNode, PersistentVolume, StorageClass

_STATIC = ("", "kubernetes.io/no-provisioner")


class VolumeGroups(NamedTuple):
    """The number of free PersistentVolumes that each group of nodes can use."""

    ids: Ids
    """Each node's group. Group 0 has the nodes that can use no free volume."""
    counts: list[int]
    partial: bool
    """Some volumes were left out, because their nodes overlap with those of another group."""


def shared(state: CycleState, claim: Claim) -> None:
    """Applies a claim that all replicas share. They must follow the first one to its volume."""
    name = claim.metadata.name
    if not (storage_class := _class_of(state, claim)):
        return
    late = storage_class.volume_binding_mode == "WaitForFirstConsumer"
    free = _free_volumes(state.store, [claim], storage_class.metadata.name)
    if storage_class.provisioner in _STATIC:
        state.keep("volume", name, free.ids != 0, f"no free volume for the claim {name}")
    else:
        _provision(state, storage_class, together=True)
    # Kubernetes binds an existing volume before it provisions a new one.
    if len(free.counts) > 1:
        among = None if late else free.ids != 0
        state.colocations.append(Colocation("volume", name, free.ids, among))
    if free.partial or not late:
        state.mark_inexact("unbound-claim", f"the claim {name} has no volume yet")


def own(state: CycleState, claims: Sequence[Claim], kept: Sequence[VolumeTopology]) -> None:
    """Applies claims of one class that each replica gets. `kept` are the next replicas' volumes."""
    if not (storage_class := _class_of(state, claims[0], kept)):
        return
    if storage_class.provisioner not in _STATIC:
        _provision(state, storage_class, together=False)
        return
    name = storage_class.metadata.name
    free = _free_volumes(state.store, claims, name, kept)
    state.keep("volume", name, free.ids != 0, f"no free volume of class {name}")
    budget = np.floor_divide(free.counts, len(claims))
    state.domain_limits.append(DomainLimit("volume", name, free.ids, budget))
    state.budget_taken += state.ahead.volumes if state.ahead else 0
    if storage_class.volume_binding_mode != "WaitForFirstConsumer" and len(free.counts) > 2:
        state.colocations.append(Colocation("volume", name, free.ids, free.ids != 0))
    if free.partial or len({msgspec.json.encode(claim.spec) for claim in claims}) > 1:
        message = f"the count depends on which volumes of class {name} are picked"
        state.mark_inexact("order", message)


def reachable_from(nodes: NodeTable, topology: VolumeTopology) -> Mask:
    """Returns the nodes that match a volume's node affinity and zone labels."""
    mask = node_affinity.selected(nodes, topology.affinity)
    for key, listed in topology.zones:
        zones = tuple(listed.split("__"))
        within = node_affinity.meeting(nodes, Requirement(key, "In", zones))
        renamed = node_affinity.meeting(nodes, Requirement(ZONE_LABELS[key], "In", zones))
        zoneless = sum(nodes.grouped(each).ids for each in ZONE_LABELS) == 0
        mask &= within | (renamed & (nodes.grouped(key).ids == 0)) | zoneless
    return mask


def _free_volumes(
    store: ClusterStore,
    claims: Sequence[Claim],
    storage_class: str,
    kept: Sequence[VolumeTopology] = (),
) -> VolumeGroups:
    """Counts the volumes that suit these claims. Only these claims may use the `kept` ones."""

    def count() -> VolumeGroups:
        where = _serving(store, claims, storage_class) + [(topology, 1) for topology in kept]
        return _grouped(store.nodes, where)

    specs = msgspec.json.encode([claim.spec for claim in claims])
    key = storage_class, store.nodes.version, specs, tuple(kept)
    return store.objects.derived(PersistentVolume, key, count)


def _serving(
    store: ClusterStore, claims: Sequence[Claim], name: str
) -> list[tuple[VolumeTopology, int]]:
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
        (volume.topology, count)
        for volume, count in store.free_volumes.by_class.get(name, {}).items()
        if volume.size >= size and suits(volume.kind)
        if not selectors or all(each.matches(dict(volume.labels)) for each in selectors)
    ]


def _grouped(nodes: NodeTable, where: Sequence[tuple[VolumeTopology, int]]) -> VolumeGroups:
    known: dict[VolumeTopology, tuple[str, list[int]]] = nodes.derived("places", dict)
    counts: dict[str, int] = {}
    rows: dict[str, list[int]] = {}
    for topology, count in where:
        if topology not in known:
            found = _rows(nodes, topology)
            # The key is made of names, so that the order in which nodes arrived cannot matter.
            known[topology] = " ".join(sorted([nodes.names[row] for row in found])), found
        group, rows[group] = known[topology]
        counts[group] = counts.get(group, 0) + count
    ids, kept = [0] * nodes.size, [0]
    for group in sorted(sorted(counts), key=counts.__getitem__, reverse=True):
        if not any(map(ids.__getitem__, rows[group])):
            for row in rows[group]:
                ids[row] = len(kept)
            kept.append(counts[group])
    return VolumeGroups(np.array(ids, np.intp), kept, len(kept) <= len(counts))


def _rows(nodes: NodeTable, topology: VolumeTopology) -> list[int]:
    terms = topology.affinity.node_selector_terms if topology.affinity else ()
    # There may be a local volume for each node, too many to make a pass over the nodes for each.
    if len(terms) == 1 == len(terms[0].match_expressions) and not terms[0].match_fields:
        (wanted,) = terms[0].match_expressions
        if wanted.operator == "In" and not topology.zones:
            rows = nodes.derived(("rows", wanted.key), lambda: nodes.grouped(wanted.key).rows())
            return [*chain.from_iterable(rows.get(value, ()) for value in set(wanted.values))]
    reachable = reachable_from(nodes, topology) & nodes.present(True)
    found: list[int] = np.flatnonzero(reachable).tolist()
    return found


def _class_of(
    state: CycleState, claim: Claim, kept: Sequence[VolumeTopology] = ()
) -> StorageClass | None:
    name = state.store.attachments.class_name(claim)
    if found := state.store.objects.named(StorageClass).get(name):
        return found
    # Statically provisioned volumes may name a class that does not exist, or none.
    if len(_free_volumes(state.store, [claim], name, kept).counts) > 1:
        return StorageClass(metadata=Meta(name))
    what = f"the storage class {name}" if name else "a default storage class"
    state.inexact += (Inexactness.missing(what),)
    return None


def _provision(state: CycleState, storage_class: StorageClass, together: bool) -> None:
    name, driver = storage_class.metadata.name, storage_class.driver
    objects = state.store.objects
    allowed = _allowed_by(state.store.nodes, storage_class)
    state.keep("storage-class", name, allowed, f"outside the topology of storage class {name}")
    keys = objects.derived(CsiNode, driver, lambda: _topology_keys(state.store, driver))
    terms = storage_class.allowed_topologies
    keys = keys or sorted({each.key for term in terms for each in term.match_label_expressions})
    if storage_class.volume_binding_mode != "WaitForFirstConsumer":
        # The volume is made before the pod is scheduled, in a zone that may have no room.
        state.colocate("storage-class", keys, allowed & state.present)
    elif together:
        state.colocate("storage-class", keys, None)
    found = objects.named(CsiDriver).get(driver)
    if found and found.spec.storage_capacity:
        state.mark_inexact("storage-capacity", f"the space that {driver} has left is not modelled")


def _topology_keys(store: ClusterStore, driver: str) -> list[str]:
    drivers = (each for node in store.objects.named(CsiNode).values() for each in node.spec.drivers)
    return sorted({key for each in drivers if each.name == driver for key in each.topology_keys})


def _allowed_by(nodes: NodeTable, storage_class: StorageClass) -> Mask:
    terms = tuple(
        NodeSelectorTerm(
            tuple(Requirement(each.key, "In", each.values) for each in term.match_label_expressions)
        )
        for term in storage_class.allowed_topologies
    )
    return node_affinity.selected(nodes, NodeSelector(terms) if terms else None)
