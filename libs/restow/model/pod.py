"""Pods and pod templates, as far as they decide where a pod fits."""

from msgspec import field

from restow.model.affinity import ANYWHERE, Affinity, SpreadConstraint
from restow.model.meta import Condition, Object
from restow.model.quantity import ResourceList
from restow.model.storage import Claim
from restow.model.taints import Toleration
from restow.model.view import View


class Resources(View):
    requests: ResourceList = {}
    limits: ResourceList = {}


class Port(View):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = ""


class Container(View):
    name: str = ""
    resources: Resources = Resources()
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""


class ClaimSource(View):
    claim_name: str = ""


class EphemeralSource(View):
    volume_claim_template: Claim = Claim()


class Disk(View):
    """A disk named in the pod itself. Only its presence is read."""


class Volume(View):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: EphemeralSource | None = None
    aws_elastic_block_store: Disk | None = None
    gce_persistent_disk: Disk | None = None
    iscsi: Disk | None = None
    rbd: Disk | None = None


class Named(View):
    name: str = ""


class PodSpec(View):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: ResourceList = {}
    node_name: str = ""
    node_selector: dict[str, str] = {}
    affinity: Affinity = ANYWHERE
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    host_network: bool = False
    volumes: tuple[Volume, ...] = ()
    priority_class_name: str = ""
    runtime_class_name: str = ""
    scheduler_name: str = ""
    scheduling_gates: tuple[Named, ...] = ()
    resource_claims: tuple[Named, ...] = ()
    active_deadline_seconds: int | None = None


class TemplateMeta(View):
    labels: dict[str, str] = {}


class PodTemplate(View):
    metadata: TemplateMeta = TemplateMeta()
    spec: PodSpec = PodSpec()


class ContainerStatus(View):
    name: str = ""
    resources: Resources | None = None
    allocated_resources: ResourceList = {}


class PodStatus(View):
    phase: str = ""
    nominated_node_name: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()


class Pod(Object):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def template(self) -> PodTemplate:
        return PodTemplate(TemplateMeta(self.metadata.labels), self.spec)
