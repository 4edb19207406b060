"""Propagation, taint and override policies, with every field so that typos can be detected."""

from typing import Any, Literal

from msgspec import UNSET

from restow.model.binding import CLUSTER_POLICY_ID, POLICY_ID, SuspendedClusters
from restow.model.meta import Object
from restow.model.placement import ClusterAffinity, Placement
from restow.model.selectors import LabelSelector
from restow.model.taints import Taint
from restow.model.view import Tree, View

Operator = Literal["add", "remove", "replace"]


class ResourceSelector(View):
    api_version: str
    kind: str
    namespace: str = ""
    name: str = ""
    label_selector: LabelSelector | None = None


class AnyPolicy(Object):
    """A policy of a cluster-scoped kind has no namespace."""

    fault: str = ""
    """Why the policy is invalid and must not be acted on, if it is. Set by `policy.reading`."""

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"


class PolicySuspension(View):
    dispatching: bool = False
    dispatching_on_clusters: SuspendedClusters | None = None


class ClusterFailover(View):
    purge_mode: str = ""
    state_preservation: Tree | None = None


class Failover(View):
    cluster: ClusterFailover | None = None
    application: Tree | None = None


class PriorityReference(View):
    priority_class_source: str = ""
    priority_class_name: str = ""


class PropagationSpec(View):
    resource_selectors: tuple[ResourceSelector, ...] = ()
    placement: Placement = Placement()
    priority: int = 0
    preemption: str = "Never"
    activation_preference: str = ""
    propagate_deps: bool = False
    dependent_overrides: tuple[str, ...] = ()
    scheduler_name: str = ""
    schedule_priority: PriorityReference | None = None
    suspension: PolicySuspension = PolicySuspension()
    conflict_resolution: str = "Abort"
    preserve_resources_on_deletion: bool = False
    failover: Failover | None = None
    association: bool = False


class Policy(AnyPolicy):
    """A PropagationPolicy or a ClusterPropagationPolicy."""

    spec: PropagationSpec = PropagationSpec()

    @property
    def id_label(self) -> str:
        return POLICY_ID if self.metadata.namespace else CLUSTER_POLICY_ID

    @property
    def id(self) -> str:
        """Differs from that of a deleted policy of the same name. Empty until it is applied."""
        return self.metadata.labels.get(self.id_label) or self.metadata.uid


class ConditionMatch(View):
    condition_type: str
    operator: str
    status_values: tuple[str, ...] = ()


class TaintSpec(View):
    target_clusters: ClusterAffinity = ClusterAffinity()
    add_on_conditions: tuple[ConditionMatch, ...] = ()
    remove_on_conditions: tuple[ConditionMatch, ...] = ()
    taints: tuple[Taint, ...] = ()


class TaintPolicy(AnyPolicy):
    spec: TaintSpec = TaintSpec()


class ImagePredicate(View):
    path: str


class ImageOverrider(View):
    component: Literal["Registry", "Repository", "Tag"]
    operator: Operator
    value: str = ""
    predicate: ImagePredicate | None = None


class WordsOverrider(View):
    container_name: str
    operator: Literal["add", "remove"]
    value: tuple[str, ...] = ()


class EntriesOverrider(View):
    operator: Operator
    value: dict[str, str] = {}


class PlaintextOverrider(View):
    path: str
    operator: Operator
    value: Any = UNSET


class DocumentEdit(View):
    sub_path: str
    operator: Operator
    value: Any = UNSET


class FieldOverrider(View):
    field_path: str
    json: tuple[DocumentEdit, ...] = ()
    yaml: tuple[DocumentEdit, ...] = ()


class Overriders(View):
    image_overrider: tuple[ImageOverrider, ...] = ()
    command_overrider: tuple[WordsOverrider, ...] = ()
    args_overrider: tuple[WordsOverrider, ...] = ()
    labels_overrider: tuple[EntriesOverrider, ...] = ()
    annotations_overrider: tuple[EntriesOverrider, ...] = ()
    field_overrider: tuple[FieldOverrider, ...] = ()
    plaintext: tuple[PlaintextOverrider, ...] = ()

    @property
    def changes(self) -> int:
        within = sum(len(each.json) + len(each.yaml) for each in self.field_overrider)
        return within + sum(len(getattr(self, name)) for name in self.__struct_fields__)


class OverrideRule(View):
    target_cluster: ClusterAffinity = ClusterAffinity()
    overriders: Overriders = Overriders()


class OverrideSpec(OverrideRule):
    """In Karmada's older form, the spec has the fields of a single rule and no `overrideRules`."""

    resource_selectors: tuple[ResourceSelector, ...] = ()
    override_rules: tuple[OverrideRule, ...] = ()


class OverridePolicy(AnyPolicy):
    spec: OverrideSpec = OverrideSpec()

    @property
    def rules(self) -> tuple[OverrideRule, ...]:
        return self.spec.override_rules or (self.spec,)
