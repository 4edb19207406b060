"""Claims, volumes, storage classes and what CSI drivers say about nodes."""

from restow.model.affinity import NodeSelector
from restow.model.meta import NamespacedName, Object
from restow.model.quantity import ResourceList
from restow.model.selectors import LabelSelector
from restow.model.view import View

_MIGRATED = {
    "aws_elastic_block_store": ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    "azure_disk": ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
    "cinder": ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
    "gce_persistent_disk": ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    "portworx_volume": ("kubernetes.io/portworx-volume", "pxd.portworx.com"),
    "vsphere_volume": ("kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
}
"""For each in-tree kind of disk, its provisioner and the CSI driver that now serves it."""

_DRIVERS = dict(_MIGRATED.values())


class Present(View):
    """A source of a volume, of which only the presence is read."""


class Disks(View, kw_only=True):
    """The in-tree disks, which a pod and a PersistentVolume name alike."""

    aws_elastic_block_store: Present | None = None
    azure_disk: Present | None = None
    cinder: Present | None = None
    gce_persistent_disk: Present | None = None
    portworx_volume: Present | None = None
    vsphere_volume: Present | None = None

    @property
    def migrated_to(self) -> str:
        return next((each[1] for name, each in _MIGRATED.items() if getattr(self, name)), "")


class ClaimResources(View):
    requests: ResourceList = {}


class ClaimSpec(View):
    access_modes: tuple[str, ...] = ()
    resources: ClaimResources = ClaimResources()
    selector: LabelSelector | None = None
    storage_class_name: str | None = None
    volume_mode: str = "Filesystem"
    volume_name: str = ""
    volume_attributes_class_name: str = ""


class Phase(View):
    phase: str = ""


class Claim(Object):
    """A PersistentVolumeClaim, or the template of one."""

    spec: ClaimSpec = ClaimSpec()
    status: Phase = Phase()


class CsiSource(View):
    driver: str = ""
    volume_handle: str = ""


class VolumeAffinity(View):
    required: NodeSelector | None = None


class PersistentVolumeSpec(Disks):
    access_modes: tuple[str, ...] = ()
    capacity: ResourceList = {}
    claim_ref: NamespacedName | None = None
    csi: CsiSource | None = None
    node_affinity: VolumeAffinity = VolumeAffinity()
    storage_class_name: str = ""
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str = ""


class PersistentVolume(Object):
    spec: PersistentVolumeSpec = PersistentVolumeSpec()
    status: Phase = Phase()


class TopologyRequirement(View):
    key: str = ""
    values: tuple[str, ...] = ()


class TopologyTerm(View):
    match_label_expressions: tuple[TopologyRequirement, ...] = ()


class StorageClass(Object):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()

    @property
    def driver(self) -> str:
        return _DRIVERS.get(self.provisioner, self.provisioner)


class AttachLimit(View):
    count: int | None = None


class NodeDriver(View):
    name: str = ""
    topology_keys: tuple[str, ...] = ()
    allocatable: AttachLimit = AttachLimit()


class CsiNodeSpec(View):
    drivers: tuple[NodeDriver, ...] = ()


class CsiNode(Object):
    spec: CsiNodeSpec = CsiNodeSpec()


class CsiDriverSpec(View):
    storage_capacity: bool = False


class CsiDriver(Object):
    spec: CsiDriverSpec = CsiDriverSpec()


class AttachmentSource(View):
    persistent_volume_name: str = ""


class AttachmentSpec(View):
    node_name: str = ""
    source: AttachmentSource = AttachmentSource()


class VolumeAttachment(Object):
    spec: AttachmentSpec = AttachmentSpec()
