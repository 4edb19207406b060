"""Where a pod must run: node selectors, pod affinity and topology spread."""

from typing import Literal

from msgspec import field

from restow.model.selectors import LabelSelector, Requirement
from restow.model.view import View

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class NodeSelectorTerm(View):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(View):
    """Any one term must hold. An empty term matches no node."""

    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class NodeAffinity(View):
    required: NodeSelector | None = field(default=None, name=_REQUIRED)


class PodAffinityTerm(View):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class WeightedTerm(View):
    pod_affinity_term: PodAffinityTerm | None = None


class PodAffinity(View):
    required: tuple[PodAffinityTerm, ...] = field(default=(), name=_REQUIRED)
    preferred: tuple[WeightedTerm, ...] = field(default=(), name=_PREFERRED)
    """Preferred terms are read only because a quota's scope looks at their namespaces."""


class Affinity(View):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


ANYWHERE = Affinity()
"""The affinity of every pod that has none, so that callers can check with `is`."""


class SpreadConstraint(View):
    topology_key: str
    max_skew: int
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"] = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    min_domains: int = 1
    node_affinity_policy: Literal["Honor", "Ignore"] = "Honor"
    node_taints_policy: Literal["Honor", "Ignore"] = "Ignore"
    match_label_keys: tuple[str, ...] = ()
