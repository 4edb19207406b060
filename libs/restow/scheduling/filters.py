"""Which clusters may hold a binding, and what rules out each of the others."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from restow.model.binding import Binding
from restow.model.cluster import Cluster
from restow.model.placement import AffinityGroup, ClusterAffinity, Placement, SpreadConstraint
from restow.model.taints import Taint, untolerated
from restow.scheduling.binding_info import BindingInfo
from restow.scheduling.fleet import Column, Fleet, Mask

PLUGINS = (
    "APIEnablement",
    "ClusterAffinity",
    "ClusterEviction",
    "ClusterLocality",
    "SpreadConstraint",
    "TaintToleration",
    "WorkloadAffinity",
    "WorkloadAntiAffinity",
)


class FilterResult(IntEnum):
    """Of several that apply to a cluster, it gets the first."""

    ELIGIBLE = 0
    DELETING = 1
    AFFINITY = 2
    EVICTING = 3
    NOT_READY = 4
    TAINT = 5
    API = 6
    NO_GROUP = 7
    AWAY_FROM_PEERS = 8
    BESIDE_RIVAL = 9


@dataclass(frozen=True, slots=True)
class Eligibility:
    verdicts: NDArray[np.int8]
    tiers: Column
    """0 for the affinity itself, then 1, 2, ... for its overflow groups."""

    @property
    def eligible(self) -> Mask:
        mask: Mask = self.verdicts == 0
        return mask


def placement_of(binding: Binding) -> Placement:
    return binding.spec.placement or Placement()


def eligibility(
    binding: Binding, fleet: Fleet, info: BindingInfo, group: AffinityGroup | None
) -> Eligibility:
    """A cluster that holds a share loses it only to affinity, spread, eviction or deletion."""
    spec, placement = binding.spec, placement_of(binding)
    disabled = info.options.disabled_plugins
    new = ~fleet.named(cluster.name for cluster in spec.clusters)
    verdicts = np.zeros(len(fleet), np.int8)

    def rule_out(verdict: FilterResult, plugin: str, rows: Mask) -> None:
        if plugin not in disabled:
            verdicts[rows] = verdict.value

    if info.apart:
        rule_out(FilterResult.BESIDE_RIVAL, "WorkloadAntiAffinity", new & fleet.named(info.apart))
    if info.together is not None:
        rule_out(
            FilterResult.AWAY_FROM_PEERS, "WorkloadAffinity", new & ~fleet.named(info.together)
        )
    for spread in placement.spread_constraints:
        rule_out(FilterResult.NO_GROUP, "SpreadConstraint", _without_group(fleet, spread))
    api = (spec.resource.api_version, spec.resource.kind)
    served = fleet.where(("api", api), lambda cluster: cluster.serves(*api))
    rule_out(FilterResult.API, "APIEnablement", new & ~served)
    rule_out(FilterResult.TAINT, "TaintToleration", new & _tainted(fleet, placement))
    rule_out(FilterResult.NOT_READY, "", new & ~fleet.ready)
    if tasks := spec.graceful_eviction_tasks:
        rule_out(
            FilterResult.EVICTING, "ClusterEviction", fleet.named(t.from_cluster for t in tasks)
        )
    tiers = tiers_of(binding, fleet, group)
    rule_out(FilterResult.AFFINITY, "ClusterAffinity", tiers < 0)
    rule_out(FilterResult.DELETING, "", fleet.deleting)
    return Eligibility(verdicts, tiers)


def candidates(binding: Binding, fleet: Fleet, info: BindingInfo) -> Mask:
    """The clusters whose room can matter: those eligible in any affinity group."""
    mask = np.zeros(len(fleet), bool)
    for group in placement_of(binding).cluster_affinities or (None,):
        mask |= eligibility(binding, fleet, info, group).eligible
    return mask


def groups_of(cluster: Cluster, spread: SpreadConstraint) -> tuple[str, ...]:
    """A cluster that spans several zones counts for each of them."""
    if spread.spread_by_label:
        value = cluster.metadata.labels.get(spread.spread_by_label)
        return () if value is None else (value,)
    if spread.spread_by_field == "zone":
        return cluster.zones
    fields = {"region": cluster.spec.region, "provider": cluster.spec.provider}
    value = fields.get(spread.spread_by_field, cluster.name)
    return (value,) if value else ()


def _without_group(fleet: Fleet, spread: SpreadConstraint) -> Mask:
    return fleet.where(("no group", str(spread)), lambda one: not groups_of(one, spread))


def repelling_taint(cluster: Cluster, placement: Placement) -> Taint | None:
    """A NoExecute taint that is tolerated only for a while would evict a new share again."""
    tolerations = placement.cluster_tolerations
    lasting = [one for one in tolerations if one.toleration_seconds is None]
    for taint in cluster.spec.taints:
        if untolerated([taint], lasting if taint.effect == "NoExecute" else tolerations):
            return taint
    return None


def _tainted(fleet: Fleet, placement: Placement) -> Mask:
    return fleet.where(
        ("tainted", placement.cluster_tolerations),
        lambda cluster: bool(cluster.spec.taints and repelling_taint(cluster, placement)),
    )


def tiers_of(binding: Binding, fleet: Fleet, group: AffinityGroup | None) -> Column:
    """-1 for a cluster that matches no tier."""
    first = group or placement_of(binding).cluster_affinity
    if first is None:
        return np.zeros(len(fleet), np.int64)
    overflow = group.overflow_affinities if group and binding.is_workload else ()
    affinities: list[ClusterAffinity] = [first, *overflow]
    tiers = np.full(len(fleet), -1, np.int64)
    for tier, affinity in reversed(list(enumerate(affinities))):
        tiers[fleet.matching(affinity)] = tier
    return tiers
