"""A member, as the hub's Cluster object describes it."""

from msgspec import field

from restow.model.meta import Condition, NamespacedName, Object, find_condition
from restow.model.quantity import Quantity, ResourceList
from restow.model.sharing import share
from restow.model.taints import Taint
from restow.model.view import View

CLUSTER_API_VERSION = "cluster.karmada.io/v1alpha1"
ESTIMATOR_ANNOTATION = "restow.dev/estimator"
MEMBER_NAMESPACE = "restow-system"
SYSTEM_NAMESPACE = "karmada-system"


class ModelRange(View):
    name: str = ""
    min: Quantity = 0


class ResourceModel(View):
    """One grade of Karmada's resource modeling: the minimum that each node of it has free."""

    grade: int = 0
    ranges: tuple[ModelRange, ...] = ()


class ClusterSpec(View):
    id: str = ""
    sync_mode: str = ""
    api_endpoint: str = ""
    secret_ref: NamespacedName | None = None
    insecure_skip_tls_verification: bool = field(default=False, name="insecureSkipTLSVerification")
    proxy_url: str = field(default="", name="proxyURL")
    provider: str = ""
    region: str = ""
    zone: str = ""
    zones: tuple[str, ...] = ()
    taints: tuple[Taint, ...] = ()
    resource_models: tuple[ResourceModel, ...] = ()


class ApiResource(View):
    name: str = ""
    kind: str = ""


class ApiEnablement(View):
    group_version: str = ""
    resources: tuple[ApiResource, ...] = ()


class GradeCount(View):
    grade: int = 0
    count: int = 0


class ResourceSummary(View):
    allocatable: ResourceList = {}
    allocated: ResourceList = {}
    allocating: ResourceList = {}
    allocatable_modelings: tuple[GradeCount, ...] = ()


class NodeSummary(View):
    total_num: int = 0
    ready_num: int = 0


class ClusterStatus(View):
    kubernetes_version: str = ""
    conditions: tuple[Condition, ...] = ()
    api_enablements: tuple[ApiEnablement, ...] = ()
    node_summary: NodeSummary | None = None
    resource_summary: ResourceSummary | None = None

    def __post_init__(self) -> None:
        share(self, "api_enablements")


class Cluster(Object):
    spec: ClusterSpec = ClusterSpec()
    status: ClusterStatus = ClusterStatus()

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def ready(self) -> bool:
        """True without a Ready condition too: a new member serves no APIs, so it gets nothing."""
        condition = find_condition(self.status.conditions, "Ready")
        return condition is None or condition.status == "True"

    @property
    def deleting(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def zones(self) -> tuple[str, ...]:
        return self.spec.zones or ((self.spec.zone,) if self.spec.zone else ())

    @property
    def estimator_address(self) -> str:
        return self.metadata.annotations.get(ESTIMATOR_ANNOTATION, "")

    def serves(self, api_version: str, kind: str) -> bool:
        return any(
            resource.kind == kind
            for api in self.status.api_enablements
            if api.group_version == api_version
            for resource in api.resources
        )
