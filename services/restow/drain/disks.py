"""Which attachable volumes a pod has and a node holds, whoever the provider is.

A disk goes by the name of its VolumeAttachment, which Kubernetes derives from the driver, the
handle and the node. That name links a node's status to a PersistentVolume even when the volume
is an in-tree one, whose handle only the provider's translation knows.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from restow.drain.views import Attachment, Node, Pod
from restow.model.storage import PersistentVolume

_CSI = "kubernetes.io/csi/"


class Disk(NamedTuple):
    attachment: str
    volume: str
    """The PersistentVolume's name, or the handle of a disk that the pod itself names."""
    claim: str = ""
    exclusive: bool = True
    """Whether only one node can have it at a time."""
    ephemeral: bool = False


@lru_cache(maxsize=2**14)
def attachment_name(driver: str, handle: str, node: str) -> str:
    return "csi-" + hashlib.sha256(f"{handle}{driver}{node}".encode()).hexdigest()


def all_claims(pod: Pod) -> list[str]:
    own = (volume["name"] for volume in pod.spec.volumes if "ephemeral" in volume)
    return [*pod.claims, *(f"{pod.metadata.name}-{name}" for name in own)]


def disks_of(
    pod: Pod, volumes: dict[str, PersistentVolume], attachments: Sequence[Attachment]
) -> tuple[Disk, ...]:
    """`volumes` are the pod's by claim, and `attachments` are those of its node."""
    disks = {disk.attachment: disk for disk in _inline_disks(pod, attachments)}
    for claim, volume in volumes.items():
        name, csi = volume.metadata.name, volume.spec.csi
        found = [each.metadata.name for each in attachments if each.volume == name]
        if csi:
            found.append(attachment_name(csi.driver, csi.volume_handle, pod.spec.node_name))
        exclusive = not {"ReadWriteMany", "ReadOnlyMany"} & set(volume.spec.access_modes)
        for attachment in found:
            disks[attachment] = Disk(attachment, name, claim, exclusive, claim not in pod.claims)
    return tuple(disks.values())


def held_by(node: Node, attachments: Iterable[Attachment]) -> dict[str, str]:
    """The disks that have not left the node, each with a name for people.

    The node's status drops a volume when its detach starts. Only the end of the VolumeAttachment
    says that the provider has finished.
    """
    held = {}
    attached = (volume.name for volume in node.status.volumes_attached)
    for name in (*attached, *node.status.volumes_in_use):
        if name.startswith(_CSI):
            driver, _, handle = name.removeprefix(_CSI).partition("^")
            held[attachment_name(driver, handle, node.metadata.name)] = handle
    return held | {each.metadata.name: each.volume for each in attachments}


def _inline_disks(pod: Pod, attachments: Sequence[Attachment]) -> Iterator[Disk]:
    """Find inline volumes by disk id: the end of the attachment's handle and of a pod's field."""
    endings = {
        _ending(value)
        for volume in pod.spec.volumes
        for kind, source in volume.items()
        if isinstance(source, dict) and kind not in _NOT_DISKS
        for value in source.values()
        if isinstance(value, str)
    }
    for each in attachments:
        if each.inline_handle and _ending(each.inline_handle) in endings:
            yield Disk(each.metadata.name, each.volume)


_NOT_DISKS = ("configMap", "secret", "hostPath", "nfs", "persistentVolumeClaim", "image")


def _ending(path: str) -> str:
    return path.rpartition("/")[2]
