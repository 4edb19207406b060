"""Pods, nodes, attachments and budgets, as far as a drain reads them."""

from restow.kube.resources import Resource
from restow.model.meta import Condition, Object, find_condition, is_true
from restow.model.node import NodeSpec
from restow.model.pod import Named, PodState
from restow.model.selectors import LabelSelector
from restow.model.storage import PersistentVolumeSpec
from restow.model.view import Tree, View

ATTACHMENTS = Resource(
    "storage.k8s.io/v1", "VolumeAttachment", "volumeattachments", namespaced=False
)
BUDGETS = Resource("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")


class PodSpec(View):
    node_name: str = ""
    priority: int = 0
    termination_grace_period_seconds: int = 30
    volumes: tuple[Tree, ...] = ()


class Pod(PodState):
    spec: PodSpec = PodSpec()

    @property
    def terminating(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def ready(self) -> bool:
        return is_true(self.status.conditions, "Ready")

    @property
    def claims(self) -> list[str]:
        """The claims that the pod names. Unlike ephemeral ones, they outlive it."""
        sources = (volume.get("persistentVolumeClaim") for volume in self.spec.volumes)
        return [source["claimName"] for source in sources if source]


class NodeStatus(View):
    conditions: tuple[Condition, ...] = ()
    volumes_attached: tuple[Named, ...] = ()
    volumes_in_use: tuple[str, ...] = ()


class Node(Object):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def unreachable(self) -> bool:
        """Whether the kubelet is silent. One that reports NotReady can still stop pods."""
        ready = find_condition(self.status.conditions, "Ready")
        return ready is not None and ready.status == "Unknown"


class AttachmentSource(View):
    persistent_volume_name: str = ""
    inline_volume_spec: PersistentVolumeSpec = PersistentVolumeSpec()


class AttachmentSpec(View):
    node_name: str = ""
    source: AttachmentSource = AttachmentSource()


class AttachmentStatus(View):
    attached: bool = False


class Attachment(Object):
    spec: AttachmentSpec = AttachmentSpec()
    status: AttachmentStatus = AttachmentStatus()

    @property
    def inline_handle(self) -> str:
        csi = self.spec.source.inline_volume_spec.csi
        return csi.volume_handle if csi else ""

    @property
    def volume(self) -> str:
        """What is attached, by a name that is the same on every node."""
        return self.spec.source.persistent_volume_name or self.inline_handle


class BudgetSpec(View):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None


class BudgetStatus(View):
    observed_generation: int = 0
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    expected_pods: int = 0
    conditions: tuple[Condition, ...] = ()


class DisruptionBudget(Object):
    spec: BudgetSpec = BudgetSpec()
    status: BudgetStatus = BudgetStatus()

    def covers(self, pod: Pod) -> bool:
        return (
            self.metadata.namespace == pod.metadata.namespace
            and self.spec.selector is not None
            and self.spec.selector.matches(pod.metadata.labels)
        )
