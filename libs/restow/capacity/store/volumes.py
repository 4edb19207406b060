"""Indexes of a member's volumes: those attached to each node, and those still unbound."""

from collections import Counter
from collections.abc import Hashable
from itertools import zip_longest

import numpy as np
from msgspec import Struct

from restow.capacity.pods.resources import pairs
from restow.capacity.store.containers import Counts, Links, bump, grown, link, linked, unlink
from restow.capacity.store.nodes import NodeTable
from restow.capacity.store.objects import BETA_CLASS, DEFAULT_CLASS, ObjectTable
from restow.capacity.store.pods import By, PodTable
from restow.model.affinity import NodeSelector
from restow.model.meta import Key, Object
from restow.model.storage import Claim, PersistentVolume, StorageClass, VolumeAttachment

_MOST_NOTED = 4096
ZONE_LABELS = {
    f"{old}/{level}": f"topology.kubernetes.io/{level}"
    for old in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for level in ("zone", "region")
}


class VolumeTopology(Struct, frozen=True, gc=False, cache_hash=True):
    """A volume's node affinity, and the zone labels that older volumes have instead."""

    affinity: NodeSelector | None
    zones: tuple[tuple[str, str], ...]


class FreeVolume(Struct, frozen=True, gc=False):
    topology: VolumeTopology
    size: int
    kind: tuple[tuple[str, ...], str, str]
    """Its access modes, volume mode and attributes class."""
    labels: tuple[tuple[str, str], ...]


def topology_of(volume: PersistentVolume) -> VolumeTopology:
    labels = volume.metadata.labels
    zones = tuple([(key, labels[key]) for key in ZONE_LABELS if key in labels])
    return VolumeTopology(volume.spec.node_affinity.required, zones)


class FreeVolumes:
    """The unbound PersistentVolumes of each storage class. Equal ones are kept as a count."""

    def __init__(self) -> None:
        self.prebound: Links[Key, str] = {}
        """The volumes whose claimRef names a claim that does not exist yet."""
        self.by_class: dict[str, dict[FreeVolume, int]] = {}

    def note(self, volume: PersistentVolume, step: int) -> None:
        """Call with -1 for the old state of a volume, and with 1 for the new one."""
        meta, spec = volume.metadata, volume.spec
        if meta.deletion_timestamp:
            return
        if claim := spec.claim_ref:
            if volume.status.phase == "Available":
                key = Key(claim.namespace, claim.name)
                (link if step > 0 else unlink)(self.prebound, key, meta.name)
            return
        size = dict(pairs(spec.capacity)).get("storage", 0)
        kind = spec.access_modes, spec.volume_mode, spec.volume_attributes_class_name
        volumes = self.by_class.setdefault(spec.storage_class_name, {})
        labels = tuple(sorted(meta.labels.items()))
        bump(volumes, FreeVolume(topology_of(volume), size, kind, labels), step)
        if not volumes:
            del self.by_class[spec.storage_class_name]


class Attachments:
    """Counts each node's attached volumes by CSI driver. Only changed nodes are recounted."""

    def __init__(self, nodes: NodeTable, pods: PodTable, objects: ObjectTable) -> None:
        self._nodes, self._pods, self._objects = nodes, pods, objects
        self._columns: dict[str, Counts] = {}
        self._afresh = True
        self._names: list[str] = []
        self._changed_claims: set[Key] = set()
        self._changed_nodes: set[str] = set()
        self._claims_of: Links[str, Key] = {}
        self._attached: dict[str, list[str]] = {}
        self._attached_to: dict[str, list[str]] = {}

    def note(self, changed: Object, step: int) -> None:
        """Call with -1 for the old state of an object, and with 1 for the new one."""
        if isinstance(changed, VolumeAttachment):
            node, volume = changed.spec.node_name, changed.spec.source.persistent_volume_name
            _link(self._attached, node, volume, step)
            _link(self._attached_to, volume, node, step)
            self._changed_nodes.add(node)
        elif isinstance(changed, Claim):
            self._changed_claims.add(key := changed.metadata.key)
            if volume := changed.spec.volume_name:
                (link if step > 0 else unlink)(self._claims_of, volume, key)
        elif isinstance(changed, PersistentVolume):
            self._changed_claims.update(linked(self._claims_of, changed.metadata.name))
            self._changed_nodes.update(self._attached_to.get(changed.metadata.name, ()))
        elif isinstance(changed, StorageClass):
            self._afresh = True
        if len(self._changed_claims) + len(self._changed_nodes) > _MOST_NOTED:
            self._afresh = True
            self._changed_claims, self._changed_nodes = set(), set()

    def count(self, driver: str) -> Counts:
        for row in self._stale_rows():
            counts = self._count_node(row)
            for name in counts.keys() - self._columns.keys():
                self._columns[name] = np.zeros(self._nodes.size, np.int64)
            for name, column in self._columns.items():
                column[row] = counts[name]
        return self._columns.get(driver, np.zeros(self._nodes.size, np.int64))

    def volume_of(self, claim: Claim) -> tuple[str, Hashable]:
        """Returns the CSI driver of a claim's volume, if any, and the volume's identity."""
        if volume := self._objects.named(PersistentVolume).get(claim.spec.volume_name):
            if csi := volume.spec.csi:
                return csi.driver, csi.volume_handle
            return volume.spec.migrated_to, volume.metadata.name
        storage_class = self._objects.named(StorageClass).get(self.class_name(claim))
        return storage_class.driver if storage_class else "", claim.metadata.key

    def class_name(self, claim: Claim) -> str:
        name = claim.metadata.annotations.get(BETA_CLASS, claim.spec.storage_class_name)
        return self._default_class() if name is None else name

    def _default_class(self) -> str:
        def newest() -> str:
            defaults = [
                each.metadata
                for each in self._objects.ordered(StorageClass)
                if "true" in map(each.metadata.annotations.get, DEFAULT_CLASS)
            ]
            return max(defaults, key=lambda m: str(m.creation_timestamp)).name if defaults else ""

        return self._objects.derived(StorageClass, "default", newest)

    def _stale_rows(self) -> set[int]:
        nodes, pods = self._nodes, self._pods
        rows = set(range(nodes.size)) if self._afresh else pods.remounted
        if self._names != nodes.names:
            named = enumerate(zip_longest(self._names, nodes.names))
            rows.update(row for row, (old, new) in named if old != new)
            self._columns = {name: grown(each, nodes.size) for name, each in self._columns.items()}
            self._names = list(nodes.names)
        if self._changed_claims:
            users = {n for claim in self._changed_claims for n in pods.index.find(By.CLAIM, claim)}
            rows.update(np.flatnonzero(pods.by_node(users)).tolist())
        rows.update(nodes.rows[name] for name in self._changed_nodes if name in nodes.rows)
        self._afresh = False
        self._changed_claims, self._changed_nodes, pods.remounted = set(), set(), set()
        return rows

    def _count_node(self, row: int) -> Counter[str]:
        volumes: set[tuple[str, Hashable]] = set()
        own: Counter[str] = Counter()
        for number, count in self._pods.mounting.get(row, {}).items():
            record = self._pods.index.records[number]
            claims = self._objects.named(Claim, record.namespace)
            volumes.update(self.volume_of(claims[name]) for name in record.claims if name in claims)
            for name in record.shape.ephemeral_classes:
                name = self._default_class() if name is None else name
                if found := self._objects.named(StorageClass).get(name):
                    own[found.driver] += count
        idle: Counter[str] = Counter()
        for name in self._attached.get(self._nodes.names[row], ()):
            volume = self._objects.named(PersistentVolume).get(name)
            if volume and (csi := volume.spec.csi):
                idle[csi.driver] += (csi.driver, csi.volume_handle) not in volumes
        # The attachments that no named claim accounts for include those of ephemeral volumes.
        return Counter(driver for driver, _ in volumes) + (own | idle)


def _link(links: dict[str, list[str]], key: str, value: str, step: int) -> None:
    if step > 0:
        links.setdefault(key, []).append(value)
    elif links[key] == [value]:
        del links[key]
    else:
        links[key].remove(value)
