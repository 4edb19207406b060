"""Accounts for webhooks and admission policies, which can change or refuse a pod in any way.

A workload's running pods show what they really do to its template, such as adding a sidecar. Until
it has pods, a match makes the estimate inexact. matchConditions are assumed to be true.
"""

from collections.abc import Collection, Hashable, Iterable, Mapping

from msgspec.structs import replace

from restow.capacity.pods.constraints import Constraints, constraints_of
from restow.capacity.pods.records import PodRecord, Shape, claims_of
from restow.capacity.pods.resources import Part, frozen, raise_to
from restow.capacity.request import EstimateRequest, Inexactness
from restow.capacity.store.cluster import ClusterStore
from restow.capacity.store.objects import ObjectTable
from restow.model.admission import (
    MatchResources,
    MutatingWebhookConfiguration,
    ValidatingAdmissionPolicy,
    ValidatingAdmissionPolicyBinding,
    ValidatingWebhookConfiguration,
    Webhook,
    WebhookRule,
)
from restow.model.affinity import NodeAffinity
from restow.model.errors import shorten
from restow.model.pod import PodSpec

KINDS = {
    (MutatingWebhookConfiguration, ""),
    (ValidatingWebhookConfiguration, ""),
    (ValidatingAdmissionPolicyBinding, ""),
}

_Configuration = type[MutatingWebhookConfiguration] | type[ValidatingWebhookConfiguration]
_MOST_VARIANTS = 3
_UNEXPLAINED = Inexactness(
    "webhook",
    "the workload's pods differ from the template in where they may run; "
    "a mutating webhook may do the same to new ones",
)


def apply(
    store: ClusterStore,
    request: EstimateRequest,
    parts: list[Part],
    records: Mapping[PodRecord, int],
    inexact: list[Inexactness],
) -> tuple[list[Part], bool, list[PodRecord] | None]:
    """Returns the real containers, whether a mutating webhook matches, and pods that it changed."""
    objects, namespace, labels = store.objects, request.namespace, request.template.metadata.labels
    mutators = _webhooks(objects, MutatingWebhookConfiguration, namespace, labels)
    if not request.requests_only and (own := _pods_of_template(parts, labels, records)):
        mutable = bool(mutators) or not store.knows_webhooks
        parts = _real_parts(parts, own, mutable, inexact)
        return parts, bool(mutators), own if mutable else None
    # The workload has no pod here that could show what the webhooks and policies do.
    if mutators:
        message = f"the pod may be changed by the mutating webhook {_listed(mutators)}"
        inexact.append(Inexactness("webhook", message))
    validators = _webhooks(objects, ValidatingWebhookConfiguration, namespace, labels)
    if validators := validators + _policies(objects, namespace, labels):
        inexact.append(Inexactness("policy", f"the pod may be refused by {_listed(validators)}"))
    return parts, bool(mutators), None


def other_specs(
    request: EstimateRequest,
    spec: PodSpec,
    shape: Shape,
    records: list[PodRecord],
    inexact: list[Inexactness],
) -> list[PodSpec]:
    """Returns the spec with each node selector, affinity and tolerations that a webhook may add.

    These are only candidates: a running pod's extra constraint may also come from an older
    template.
    """
    wanted = constraints_of(spec, request.owner)
    others: dict[Hashable, Constraints | None] = {}
    claims = len(request.claim_templates) + (len(claims_of(spec.volumes)) if spec.volumes else 0)
    is_shown, is_uncounted = False, False
    for record in records:
        constraints = record.constraints
        if not constraints or not (constraints is wanted or constraints.includes(wanted)):
            continue  # It is of another revision, or was rewritten.
        is_shown = True
        is_uncounted |= constraints.inter_pod != wanted.inter_pod or len(record.claims) > claims
        is_uncounted |= _needs(record.shape) != _needs(shape)
        if constraints is not wanted and (key := _of_nodes(constraints)) != _of_nodes(wanted):
            if record.pending_spec:  # It may be stuck on a constraint of an older template.
                others.setdefault(key, None)
            else:
                others[key] = constraints
    placed = [each for each in others.values() if each]
    if is_uncounted or not is_shown or len(others) > min(len(placed), _MOST_VARIANTS):
        inexact.append(_UNEXPLAINED)
    return [_with_constraints(spec, each) for each in placed[:_MOST_VARIANTS]]


def _webhooks(
    objects: ObjectTable, view: _Configuration, namespace: str, labels: Mapping[str, str]
) -> list[str]:
    def for_pods() -> list[Webhook]:
        webhooks = [webhook for each in objects.ordered(view) for webhook in each.webhooks]
        return [webhook for webhook in webhooks if any(map(_sees_new_pods, webhook.rules))]

    hooks = objects.derived(view, "pods", for_pods)
    ns_labels = objects.namespace_labels(namespace) if hooks else {}
    return [each.name for each in hooks if _selects(each, ns_labels, labels)]


def _policies(objects: ObjectTable, namespace: str, labels: Mapping[str, str]) -> list[str]:
    def policies() -> dict[str, MatchResources]:
        named = objects.named(ValidatingAdmissionPolicy).items()
        return {n: e.spec.match_constraints for n, e in named if _covers(e.spec.match_constraints)}

    def bindings() -> list[tuple[str, MatchResources]]:
        specs = [each.spec for each in objects.ordered(ValidatingAdmissionPolicyBinding)]
        denying = [each for each in specs if "Deny" in each.validation_actions]
        covering = [each for each in denying if _covers(each.match_resources)]
        return [(each.policy_name, each.match_resources) for each in covering]

    if not (known := objects.derived(ValidatingAdmissionPolicy, "pods", policies)):
        return []
    ns_labels = objects.namespace_labels(namespace)
    bound = objects.derived(ValidatingAdmissionPolicyBinding, "pods", bindings)
    names = [name for name, match in bound if name in known and _selects(match, ns_labels, labels)]
    return [name for name in names if _selects(known[name], ns_labels, labels)]


def _covers(match: MatchResources) -> bool:
    """Whether the rules match new pods. A binding without rules covers all that its policy does."""
    return (not match.resource_rules or any(map(_sees_new_pods, match.resource_rules))) and not any(
        _sees_new_pods(rule) and not rule.resource_names for rule in match.exclude_resource_rules
    )


def _selects(
    match: Webhook | MatchResources, ns_labels: Mapping[str, str], labels: Mapping[str, str]
) -> bool:
    return match.namespace_selector.matches(ns_labels) and match.object_selector.matches(labels)


def _listed(names: list[str]) -> str:
    return shorten(", ".join(dict.fromkeys(names)), 200)


def _sees_new_pods(rule: WebhookRule) -> bool:
    return (
        rule.scope != "Cluster"
        and not {"CREATE", "*"}.isdisjoint(rule.operations)
        and not {"", "*"}.isdisjoint(rule.api_groups)
        and not {"pods", "pods/*", "*", "*/*"}.isdisjoint(rule.resources)
    )


def _pods_of_template(
    parts: list[Part], labels: dict[str, str], records: Iterable[PodRecord]
) -> list[PodRecord]:
    """Returns the pod records that may come from this template. A workload may have several."""
    names = {part.name for part in parts if part.role == "app"}
    # A StatefulSet has a record for each pod, but few shapes.
    distinct: dict[Hashable, PodRecord] = {}
    for record in records:
        key = record.shape, record.constraints, len(record.claims), bool(record.pending_spec)
        if key not in distinct and labels.items() <= record.labels.items():
            distinct[key] = record
    return [r for r in distinct.values() if any(part.name in names for part in r.shape.parts)]


def _real_parts(
    parts: list[Part], records: Collection[PodRecord], mutable: bool, inexact: list[Inexactness]
) -> list[Part]:
    """Returns the containers of a new pod. `mutable` says that a webhook may rewrite them."""
    wanted = {part.name: part for part in parts}
    seen = {record.shape.parts for record in records}
    agreeing = [each for each in seen if _agrees(wanted, each)]
    # Without a webhook, extra containers may be ones that the template has since dropped.
    if len(agreeing) == 1 and (mutable or len(agreeing[0]) == len(parts)):
        return list(agreeing[0])
    # Pods that differ from the template were either rewritten or are of another revision.
    # A stuck pod of a bad revision says nothing about the one that is to replace it.
    placed = {record.shape.parts for record in records if not record.pending_spec}
    merged: dict[str, Part] = {}
    for each in sorted(agreeing or seen, key=lambda each: (-len(each), each)):
        for part in each:
            if part.name in wanted and not (mutable and each in placed):
                part = wanted[part.name]
            if part.name or part.name in wanted or mutable:
                merged[part.name] = _larger(merged.get(part.name, part), part)
    for part in parts:
        merged[part.name] = _larger(part, merged.get(part.name, part))
    if merged != wanted or (mutable and not agreeing):
        message = "the workload's pods differ from the template; the larger requests were taken"
        inexact.append(Inexactness("running-pods", message))
    return list(merged.values())


def _needs(shape: Shape) -> Hashable:
    return shape.ports, shape.overhead, shape.uses_devices, len(shape.ephemeral_classes)


def _of_nodes(constraints: Constraints) -> Hashable:
    return constraints.selector, constraints.affinity, constraints.tolerations


def _with_constraints(spec: PodSpec, constraints: Constraints) -> PodSpec:
    affinity = spec.affinity
    if constraints.affinity:
        affinity = replace(affinity, node_affinity=NodeAffinity(constraints.affinity))
    selector, tolerations = dict(constraints.selector), tuple(constraints.tolerations)
    return replace(spec, node_selector=selector, affinity=affinity, tolerations=tolerations)


def _agrees(wanted: dict[str, Part], parts: tuple[Part, ...]) -> bool:
    own = [part for part in parts if part.name in wanted or part.role == "pod"]
    return len(own) == len(wanted) and all(wanted.get(part.name) == part for part in own)


def _larger(one: Part, other: Part) -> Part:
    requests, limits = dict(one.requests), dict(one.limits)
    raise_to(requests, other.requests)
    raise_to(limits, other.limits)
    raise_to(limits, [(name, value) for name, value in requests.items() if name in limits])
    return replace(one, requests=frozen(requests), limits=frozen(limits))
