"""Size limits for policies, since each selector and rule costs time per resource and member."""

from collections.abc import Iterable, Sequence

from restow.model.errors import InputError
from restow.model.placement import ClusterAffinity, Placement
from restow.model.policy import OverridePolicy, ResourceSelector
from restow.model.selectors import LabelSelector, Requirement

MAX_SELECTORS = 1_000
_MAX_REQUIREMENTS = 32
_MAX_VALUES = 5_000


def check_selectors(selectors: Sequence[ResourceSelector]) -> None:
    _check("spec.resourceSelectors", len(selectors), MAX_SELECTORS, "entries")
    _check_labels("spec.resourceSelectors", [each.label_selector for each in selectors])


def check_rules(policy: OverridePolicy) -> None:
    field, rules = "spec.overrideRules", policy.rules
    _check(field, len(rules), 2_000, "entries")
    _check(field, sum(rule.overriders.changes for rule in rules), 10_000, "overriders and edits")
    _check_affinities(field, [rule.target_cluster for rule in rules])


def check_placement(placement: Placement) -> None:
    field, groups = "spec.placement", placement.cluster_affinities
    count = sum(1 + len(group.overflow_affinities) for group in groups)
    _check(f"{field}.clusterAffinities", count, 100, "groups")
    _check(f"{field}.clusterTolerations", len(placement.cluster_tolerations), 100, "entries")
    _check(f"{field}.spreadConstraints", len(placement.spread_constraints), 16, "entries")
    _check(field, len(placement.static_weights), 2_000, "static weights")
    _check_affinities(field, affinities_in(placement))


def affinities_in(placement: Placement) -> list[ClusterAffinity]:
    found = (
        placement.cluster_affinity,
        *placement.cluster_affinities,
        *(more for group in placement.cluster_affinities for more in group.overflow_affinities),
        *(weight.target_cluster for weight in placement.static_weights),
    )
    return [affinity for affinity in found if affinity]


def _check_affinities(field: str, affinities: Sequence[ClusterAffinity]) -> None:
    names = sum(len(each.cluster_names) + len(each.exclude) for each in affinities)
    _check(field, names, 50_000, "cluster names")
    _check_labels(field, [each.label_selector for each in affinities])
    by_fields = (each.field_selector for each in affinities)
    _check_requirements(field, [(0, each.match_expressions) for each in by_fields if each])


def _check_labels(field: str, selectors: Iterable[LabelSelector | None]) -> None:
    sizes = [(len(each.match_labels), each.match_expressions) for each in selectors if each]
    _check_requirements(field, sizes)


def _check_requirements(field: str, selectors: Iterable[tuple[int, Sequence[Requirement]]]) -> None:
    values = 0
    for labels, expressions in selectors:
        _check(field, labels + len(expressions), _MAX_REQUIREMENTS, "requirements in one selector")
        values += labels + sum(len(each.values) or 1 for each in expressions)
    _check(field, values, _MAX_VALUES, "values in selectors")


def _check(field: str, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{field}: {count:,} {what}, but the limit is {limit:,}")
