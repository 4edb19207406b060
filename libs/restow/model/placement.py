"""Where a policy wants a workload: Karmada's Placement, with every field."""

from enum import StrEnum

from restow.model.cluster import Cluster
from restow.model.errors import InputError, quoted
from restow.model.selectors import LabelSelector, Requirement
from restow.model.taints import Toleration
from restow.model.view import View

SPREAD_FIELDS = ("cluster", "region", "zone", "provider")


class Strategy(StrEnum):
    DUPLICATED = "Duplicated"
    STATIC = "StaticWeight"
    DYNAMIC = "DynamicWeight"
    AGGREGATED = "Aggregated"

    @property
    def uses_room(self) -> bool:
        return self in (Strategy.DYNAMIC, Strategy.AGGREGATED)


class FieldSelector(View):
    match_expressions: tuple[Requirement, ...] = ()

    def matches(self, cluster: Cluster) -> bool:
        return all(field_matches(wanted, cluster) for wanted in self.match_expressions)


def field_matches(wanted: Requirement, cluster: Cluster) -> bool:
    if wanted.key == "zone" and cluster.zones:
        quantifier = all if wanted.operator == "NotIn" else any
        return quantifier(wanted.accepts(zone) for zone in cluster.zones)
    fields = {"provider": cluster.spec.provider, "region": cluster.spec.region}
    return wanted.accepts(fields.get(wanted.key) or None)


class ClusterAffinity(View):
    """Every part that is given must match, so an empty affinity matches every cluster."""

    label_selector: LabelSelector | None = None
    field_selector: FieldSelector | None = None
    cluster_names: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def matches(self, cluster: Cluster) -> bool:
        return (
            cluster.name not in self.exclude
            and (not self.cluster_names or cluster.name in self.cluster_names)
            and (not self.label_selector or self.label_selector.matches(cluster.metadata.labels))
            and (not self.field_selector or self.field_selector.matches(cluster))
        )


class OverflowAffinity(ClusterAffinity):
    affinity_name: str = ""


class AffinityGroup(ClusterAffinity):
    affinity_name: str = ""
    overflow_affinities: tuple[OverflowAffinity, ...] = ()


class SpreadConstraint(View):
    """A `max_groups` of 0 sets no limit."""

    spread_by_field: str = ""
    spread_by_label: str = ""
    min_groups: int = 0
    max_groups: int = 0

    @property
    def by_cluster(self) -> bool:
        return not self.spread_by_label and self.spread_by_field in ("", "cluster")

    def __str__(self) -> str:
        if self.spread_by_label:
            return f"label {self.spread_by_label}"
        return self.spread_by_field or "cluster"


class StaticWeight(View):
    target_cluster: ClusterAffinity = ClusterAffinity()
    weight: int = 0


class WeightPreference(View):
    static_weight_list: tuple[StaticWeight, ...] = ()
    dynamic_weight: str = ""


class ReplicaScheduling(View):
    replica_scheduling_type: str = ""
    replica_division_preference: str = ""
    weight_preference: WeightPreference | None = None


class WorkloadAffinityTerm(View):
    group_by_label_key: str = ""


class WorkloadAffinity(View):
    affinity: WorkloadAffinityTerm | None = None
    anti_affinity: WorkloadAffinityTerm | None = None


class Placement(View):
    """Unlike other views it drops nothing, because it is written as the applied placement."""

    cluster_affinity: ClusterAffinity | None = None
    cluster_affinities: tuple[AffinityGroup, ...] = ()
    cluster_tolerations: tuple[Toleration, ...] = ()
    spread_constraints: tuple[SpreadConstraint, ...] = ()
    replica_scheduling: ReplicaScheduling | None = None
    workload_affinity: WorkloadAffinity | None = None

    @property
    def strategy(self) -> Strategy:
        """With the defaults of Karmada's CRD and webhook: Divided, and then Weighted."""
        scheduling = self.replica_scheduling
        if scheduling is None or scheduling.replica_scheduling_type == "Duplicated":
            return Strategy.DUPLICATED
        if scheduling.replica_division_preference == "Aggregated":
            return Strategy.AGGREGATED
        weights = scheduling.weight_preference
        return Strategy.DYNAMIC if weights and weights.dynamic_weight else Strategy.STATIC

    @property
    def static_weights(self) -> tuple[StaticWeight, ...]:
        weights = self.replica_scheduling and self.replica_scheduling.weight_preference
        return weights.static_weight_list if weights else ()

    def check(self) -> None:
        """Raise an InputError that names the field if the placement is invalid."""
        if self.cluster_affinity and self.cluster_affinities:
            raise InputError("clusterAffinities: cannot be given beside clusterAffinity")
        names = [group.affinity_name for group in self.cluster_affinities]
        if len(set(names)) < len(names):
            raise InputError("clusterAffinities: each needs an affinityName of its own")
        for index, spread in enumerate(self.spread_constraints):
            _check_spread(spread, f"spreadConstraints[{index}]")
        if scheduling := self.replica_scheduling:
            _check_scheduling(scheduling, "replicaScheduling")


def _check_spread(spread: SpreadConstraint, field: str) -> None:
    _check_choice(f"{field}.spreadByField", spread.spread_by_field, *SPREAD_FIELDS)
    if spread.spread_by_field and spread.spread_by_label:
        raise InputError(f"{field}: give spreadByField or spreadByLabel, not both")
    if min(spread.min_groups, spread.max_groups) < 0:
        raise InputError(f"{field}: minGroups and maxGroups must not be negative")
    if 0 < spread.max_groups < spread.min_groups:
        raise InputError(f"{field}: maxGroups is less than minGroups")


def _check_scheduling(scheduling: ReplicaScheduling, field: str) -> None:
    kind, division = scheduling.replica_scheduling_type, scheduling.replica_division_preference
    _check_choice(f"{field}.replicaSchedulingType", kind, "Duplicated", "Divided")
    _check_choice(f"{field}.replicaDivisionPreference", division, "Aggregated", "Weighted")
    if weights := scheduling.weight_preference:
        field += ".weightPreference"
        _check_choice(f"{field}.dynamicWeight", weights.dynamic_weight, "AvailableReplicas")
        for index, entry in enumerate(weights.static_weight_list):
            if not 0 <= entry.weight < 2**63:
                raise InputError(f"{field}.staticWeightList[{index}].weight: out of range")


def _check_choice(field: str, value: str, *choices: str) -> None:
    if value and value not in choices:
        raise InputError(f"{field}: {quoted(value)} is not one of {', '.join(choices)}")
