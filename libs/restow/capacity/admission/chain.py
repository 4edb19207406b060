"""Turn a template into the pod that its controller and the API server would make of it."""

from collections.abc import Mapping

from msgspec.structs import replace

from restow.capacity.admission import (
    limit_range,
    namespaces,
    running_pods,
    runtime_class,
    validation,
    webhooks,
)
from restow.capacity.pods.pod_info import JOB_NAME_LABELS, REVISION_LABELS, Demand, demand_of
from restow.capacity.pods.records import PodRecord, shape_of
from restow.capacity.pods.resources import Part, parts_of
from restow.capacity.request import EstimateRequest, Inexactness
from restow.capacity.store.cluster import Contents
from restow.capacity.store.objects import ObjectTable
from restow.model.admission import (
    LimitRange,
    Namespace,
    PriorityClass,
    ResourceQuota,
)
from restow.model.affinity import ANYWHERE
from restow.model.pod import PodSpec
from restow.model.taints import Toleration

_REQUESTS_ONLY = Inexactness(
    "requests-only", "the request does not tell the pod's labels, limits, ports or volumes"
)
_NEW_REVISION = "(new)"
_MOST_REVISIONS = 3
_TOLERATED = ("unschedulable", "disk-pressure", "memory-pressure", "pid-pressure")


def admit(contents: Contents, question: EstimateRequest) -> list[Demand]:
    """One demand, or one for each pod that it may become. The likeliest comes first."""
    # Most of the steps apply to few pods, and an estimate is so short that each call shows.
    objects, namespace, owner = contents.objects, question.namespace, question.owner
    spec, labels, refusal = question.template.spec, question.template.metadata.labels, None
    doubts = [_REQUESTS_ONLY] if question.requests_only else []
    home = objects.named(Namespace).get(namespace)
    if home and home.metadata.annotations:
        spec, refusal = namespaces.narrowed(home.metadata, spec, doubts)
    if (spec.runtime_class_name or spec.overhead) and not refusal:
        spec, refusal = runtime_class.apply(objects, spec, doubts)
    if spec.priority_class_name:
        _check_priority_class(objects, spec.priority_class_name, doubts)
    elif (ResourceQuota, namespace) in objects.held:
        spec = replace(spec, priority_class_name=_default_priority_class(objects))
    parts = parts_of(spec)
    if ranged := (LimitRange, namespace) in objects.held:
        parts = limit_range.with_defaults(objects, namespace, parts, doubts)
    if owner and owner.kind == "Job":
        labels = dict.fromkeys(JOB_NAME_LABELS, owner.name) | labels
    elif owner and owner.kind == "DaemonSet":
        spec = _with_daemon_set_tolerations(spec)
    records = contents.records_of(namespace, owner) if owner else {}
    mutable, witnesses = False, None
    if records or not objects.held.keys().isdisjoint(webhooks.KINDS):
        parts, mutable, witnesses = _mutated(contents, question, parts, records, doubts)
    validation.check(question, shape := shape_of(spec, parts))
    if not question.requests_only:
        refusal = refusal or validation.refusal(parts)
        refusal = refusal or (limit_range.refusal(objects, namespace, parts) if ranged else None)
    if home and not refusal:
        refusal = namespaces.refusal(home.metadata, question, mutable, doubts)
    others = running_pods.other_specs(question, spec, shape, witnesses, doubts) if witnesses else ()
    demands = []
    for each in _revisions(question, labels, records) if owner else (labels,):
        for other in others:
            demands.append(demand_of(question, other, each, shape, doubts, refusal))
        demands.append(demand_of(question, spec, each, shape, doubts, refusal))
    return demands


def _check_priority_class(objects: ObjectTable, name: str, doubts: list[Inexactness]) -> None:
    """Every cluster has its built-in classes, so with none at all we were not shown them."""
    if (known := objects.named(PriorityClass)) and name not in known:
        doubts.append(
            Inexactness("missing-object", f"PriorityClass {name} is not in the member yet")
        )


def _default_priority_class(objects: ObjectTable) -> str:
    """It matters only to the scopes of quotas."""
    defaults = [each for each in objects.ordered(PriorityClass) if each.global_default]
    return min(defaults, key=lambda each: each.value).metadata.name if defaults else ""


def _mutated(
    contents: Contents,
    question: EstimateRequest,
    parts: list[Part],
    records: Mapping[PodRecord, int],
    doubts: list[Inexactness],
) -> tuple[list[Part], bool, list[PodRecord] | None]:
    """The pod's parts, whether a mutating webhook matches it, and pods that show its work."""
    objects, labels = contents.objects, question.template.metadata.labels
    mutators = webhooks.mutators(objects, question.namespace, labels)
    if not question.requests_only and (kin := running_pods.kin(parts, labels, records)):
        mutable = bool(mutators) or not contents.knows_webhooks
        parts = running_pods.real_parts(parts, kin, mutable, doubts)
        return parts, bool(mutators), kin if mutable else None
    doubts += webhooks.doubts(objects, question.namespace, labels, mutators)
    return parts, bool(mutators), None


def _revisions(
    question: EstimateRequest, labels: dict[str, str], records: Mapping[PodRecord, int]
) -> list[dict[str, str]]:
    """A template does not say whether it is the one that runs, so both cases are tried."""
    given = REVISION_LABELS.get(question.owner.kind, ()) if question.owner else ()
    spec, own = question.template.spec, labels
    labels = dict.fromkeys(given, _NEW_REVISION) | labels  # A selector may ask that they exist.
    if spec.affinity is ANYWHERE and not spec.topology_spread_constraints:
        return [labels]
    used = _matched_keys(spec)
    if not (keys := [key for key in given if key in used and key not in own]):
        return [labels]
    seen = {tuple(record.labels.get(key, _NEW_REVISION) for key in keys) for record in records}
    values = [*sorted(seen)[:_MOST_REVISIONS], (_NEW_REVISION,) * len(keys)]
    return [labels | dict(zip(keys, each, strict=True)) for each in values]


def _matched_keys(spec: PodSpec) -> set[str]:
    keys = {key for each in spec.topology_spread_constraints for key in each.match_label_keys}
    for term in spec.affinity.pod_affinity.required + spec.affinity.pod_anti_affinity.required:
        keys.update(term.match_label_keys, term.mismatch_label_keys)
    return keys


def _with_daemon_set_tolerations(spec: PodSpec) -> PodSpec:
    names = (*_TOLERATED, "network-unavailable") if spec.host_network else _TOLERATED
    added = [Toleration(f"node.kubernetes.io/{name}", "Exists", "", "NoSchedule") for name in names]
    return replace(spec, tolerations=(*spec.tolerations, *added))
