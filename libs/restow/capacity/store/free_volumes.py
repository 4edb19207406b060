"""The volumes that no claim is bound to, as counts of those that are alike."""

from collections.abc import Mapping

from msgspec import Struct

from restow.capacity.pods.resources import pairs
from restow.capacity.store.links import Links, bump, link, unlink
from restow.model.affinity import NodeSelector
from restow.model.meta import Key
from restow.model.storage import PersistentVolume

ZONE_LABELS = {
    f"{old}/{level}": f"topology.kubernetes.io/{level}"
    for old in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for level in ("zone", "region")
}


class Place(Struct, frozen=True, gc=False, cache_hash=True):
    """A volume's node affinity, and the zone labels that older volumes have instead."""

    affinity: NodeSelector | None
    zones: tuple[tuple[str, str], ...]


class Offer(Struct, frozen=True, gc=False):
    place: Place
    size: int
    kind: tuple[tuple[str, ...], str, str]
    """Its access modes, volume mode and attributes class."""
    labels: tuple[tuple[str, str], ...]


class FreeVolumes:
    def __init__(self) -> None:
        self.promised: Links[Key, str] = {}
        """The volumes that are set aside for a claim that is still to be made."""
        self._by_class: dict[str, dict[Offer, int]] = {}

    def offers(self, storage_class: str) -> Mapping[Offer, int]:
        return self._by_class.get(storage_class, {})

    def note(self, volume: PersistentVolume, step: int) -> None:
        """Call with -1 for the old state of a volume, and with 1 for the new one."""
        meta, spec = volume.metadata, volume.spec
        if meta.deletion_timestamp:
            return
        if claim := spec.claim_ref:
            if volume.status.phase == "Available":
                key = Key(claim.namespace, claim.name)
                (link if step > 0 else unlink)(self.promised, key, meta.name)
            return
        size = dict(pairs(spec.capacity)).get("storage", 0)
        kind = spec.access_modes, spec.volume_mode, spec.volume_attributes_class_name
        offers = self._by_class.setdefault(spec.storage_class_name, {})
        bump(offers, Offer(place_of(volume), size, kind, tuple(sorted(meta.labels.items()))), step)
        if not offers:
            del self._by_class[spec.storage_class_name]


def place_of(volume: PersistentVolume) -> Place:
    labels = volume.metadata.labels
    zones = tuple([(key, labels[key]) for key in ZONE_LABELS if key in labels])
    return Place(volume.spec.node_affinity.required, zones)
