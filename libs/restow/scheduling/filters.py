"""Filter stage: which clusters may hold a binding, and why each other one is ruled out.

Every reason for ruling out a cluster is a row of FILTERS, at the end of this file. A cluster
that passes can still get no share, for lack of room or weight (`scoring`) or by the `spread`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from restow.model.binding import Binding
from restow.model.cluster import Cluster
from restow.model.errors import shorten
from restow.model.placement import AffinityGroup, ClusterAffinity, Placement, SpreadConstraint
from restow.model.taints import Taint, untolerated
from restow.scheduling.binding_info import BindingInfo
from restow.scheduling.fleet import Column, Fleet, Mask


@dataclass(slots=True)
class FilterInput:
    binding: Binding
    fleet: Fleet
    info: BindingInfo
    tiers: Column
    """0 for the affinity's own clusters, 1 and up for overflow groups, and -1 for all others."""


@dataclass(frozen=True, slots=True)
class Filter:
    rejects: Callable[[FilterInput], Mask | None]
    """Returns the clusters to rule out, or None if the filter does not apply to the binding."""
    message: str | Callable[[Binding, Fleet], list[str]]
    """The verdict that users see, or a function that returns one for each row of the fleet.

    A text may name the resource's `{api_version}` and `{kind}`.
    """
    plugin: str = ""
    """The name by which `--plugins` disables the filter, if it can be disabled."""
    only_new: bool = False
    """The filter spares a cluster that already holds a share."""


@dataclass(frozen=True, slots=True)
class Eligibility:
    rejected_by: NDArray[np.int8]
    """For each cluster, the index of the first of FILTERS that rules it out, or -1."""
    eligible: Mask
    tiers: Column


def eligibility(
    binding: Binding, fleet: Fleet, info: BindingInfo, group: AffinityGroup | None
) -> Eligibility:
    """Run every filter on every cluster, for one affinity group."""
    given = FilterInput(binding, fleet, info, tiers_of(binding, fleet, group))
    new = ~fleet.named(cluster.name for cluster in binding.spec.clusters)
    rejected_by, disabled = np.empty(len(fleet), np.int8), info.options.disabled_plugins
    rejected_by.fill(-1)
    for index in reversed(range(len(FILTERS))):  # so that an earlier row overwrites a later one
        row = FILTERS[index]
        if row.plugin not in disabled and (rejected := row.rejects(given)) is not None:
            rejected_by[rejected & new if row.only_new else rejected] = index
    return Eligibility(rejected_by, rejected_by < 0, given.tiers)


def eligible_in_any_group(binding: Binding, fleet: Fleet, info: BindingInfo) -> Mask:
    """The clusters that are eligible in any affinity group, so that their room can matter."""
    mask = np.zeros(len(fleet), bool)
    for group in placement_of(binding).cluster_affinities or (None,):
        mask |= eligibility(binding, fleet, info, group).eligible
    return mask


def placement_of(binding: Binding) -> Placement:
    return binding.spec.placement or Placement()


def tiers_of(binding: Binding, fleet: Fleet, group: AffinityGroup | None) -> Column:
    """Each cluster's tier: 0 in the affinity, 1, 2, ... in its overflow groups, -1 in neither."""
    first = group or placement_of(binding).cluster_affinity
    if first is None:
        return np.zeros(len(fleet), np.int64)
    overflow = group.overflow_affinities if group and binding.is_workload else ()
    affinities: list[ClusterAffinity] = [first, *overflow]
    tiers = np.full(len(fleet), -1, np.int64)
    for tier, affinity in reversed(list(enumerate(affinities))):
        tiers[fleet.matching(affinity)] = tier
    return tiers


def groups_of(cluster: Cluster, spread: SpreadConstraint) -> tuple[str, ...]:
    """The spread groups that a cluster is in. One that spans several zones is in each."""
    if spread.spread_by_label:
        value = cluster.metadata.labels.get(spread.spread_by_label)
        return () if value is None else (value,)
    if spread.spread_by_field == "zone":
        return cluster.zones
    fields = {"region": cluster.spec.region, "provider": cluster.spec.provider}
    value = fields.get(spread.spread_by_field, cluster.name)
    return (value,) if value else ()


def repelling_taint(cluster: Cluster, placement: Placement) -> Taint | None:
    """The first taint that keeps a workload out of a cluster where it has no share.

    A toleration with `tolerationSeconds` does not count for NoExecute: it would be evicted again.
    """
    tolerations = placement.cluster_tolerations
    lasting = [one for one in tolerations if one.toleration_seconds is None]
    for taint in cluster.spec.taints:
        if untolerated([taint], lasting if taint.effect == "NoExecute" else tolerations):
            return taint
    return None


def _evicting(given: FilterInput) -> Mask | None:
    tasks = given.binding.spec.graceful_eviction_tasks
    return given.fleet.named(task.from_cluster for task in tasks) if tasks else None


def _tainted(given: FilterInput) -> Mask:
    placement = placement_of(given.binding)
    return given.fleet.where(
        ("tainted", placement.cluster_tolerations),
        lambda cluster: bool(cluster.spec.taints and repelling_taint(cluster, placement)),
    )


def _taint_messages(binding: Binding, fleet: Fleet) -> list[str]:
    placement = placement_of(binding)
    taints = (repelling_taint(cluster, placement) for cluster in fleet.clusters)
    return fleet.remember(
        ("taint messages", placement.cluster_tolerations),
        lambda: [f"tainted {shorten(str(taint), 80)}" if taint else "" for taint in taints],
    )


def _lacks_api(given: FilterInput) -> Mask:
    api = given.binding.spec.resource.api_version, given.binding.spec.resource.kind
    return given.fleet.where(("lacks api", api), lambda cluster: not cluster.serves(*api))


def _lacks_spread_group(given: FilterInput) -> Mask | None:
    if not (spreads := placement_of(given.binding).spread_constraints):
        return None
    key = ("lacks group", *map(str, spreads))
    return given.fleet.where(key, lambda cluster: not all(groups_of(cluster, s) for s in spreads))


def _spread_messages(binding: Binding, fleet: Fleet) -> list[str]:
    spreads = placement_of(binding).spread_constraints
    lacking = (next((s for s in spreads if not groups_of(one, s)), "") for one in fleet.clusters)
    key = ("spread messages", *map(str, spreads))
    return fleet.remember(key, lambda: [f"without a {spread} to spread by" for spread in lacking])


def _lacks_affine_workloads(given: FilterInput) -> Mask | None:
    return None if given.info.together is None else ~given.fleet.named(given.info.together)


def _has_anti_affine_workload(given: FilterInput) -> Mask | None:
    return given.fleet.named(given.info.apart) if given.info.apart else None


FILTERS = (
    Filter(lambda given: given.fleet.deleting, "being deleted"),
    Filter(lambda given: given.tiers < 0, "outside the cluster affinity", "ClusterAffinity"),
    Filter(_evicting, "being evicted from", "ClusterEviction"),
    Filter(lambda given: ~given.fleet.ready, "not ready", only_new=True),
    Filter(_tainted, _taint_messages, "TaintToleration", only_new=True),
    Filter(_lacks_api, "without the API {api_version} {kind}", "APIEnablement", only_new=True),
    Filter(_lacks_spread_group, _spread_messages, "SpreadConstraint"),
    Filter(
        _lacks_affine_workloads,
        "without the workloads of its affinity group",
        "WorkloadAffinity",
        only_new=True,
    ),
    Filter(
        _has_anti_affine_workload,
        "with a workload of its anti-affinity group",
        "WorkloadAntiAffinity",
        only_new=True,
    ),
)
"""A cluster's verdict is the message of the first row that rules it out."""
