"""Finds the webhooks and admission policies that match a pod, which make an estimate inexact.

Their matchConditions are not evaluated, and are assumed to be true.
"""

from collections.abc import Mapping

from restow.capacity.admission import running_pods
from restow.capacity.pods.records import PodRecord
from restow.capacity.pods.resources import Part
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
from restow.model.text import shorten

KINDS = {
    (MutatingWebhookConfiguration, ""),
    (ValidatingWebhookConfiguration, ""),
    (ValidatingAdmissionPolicyBinding, ""),
}

_Configuration = type[MutatingWebhookConfiguration] | type[ValidatingWebhookConfiguration]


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
    if not request.requests_only and (own := running_pods.of_template(parts, labels, records)):
        mutable = bool(mutators) or not store.knows_webhooks
        parts = running_pods.real_parts(parts, own, mutable, inexact)
        return parts, bool(mutators), own if mutable else None
    # The workload has no pod here that could show what the webhooks and policies do.
    if mutators:
        message = f"the pod may be changed by the mutating webhook {_listed(mutators)}"
        inexact.append(Inexactness("webhook", message))
    validators = _webhooks(objects, ValidatingWebhookConfiguration, namespace, labels)
    if validators := validators + _policies(objects, namespace, labels):
        inexact.append(Inexactness("policy", f"the pod may be refused by {_listed(validators)}"))
    return parts, bool(mutators), None


def _webhooks(
    objects: ObjectTable, view: _Configuration, namespace: str, labels: Mapping[str, str]
) -> list[str]:
    def for_pods() -> list[Webhook]:
        return [
            webhook
            for configuration in objects.ordered(view)
            for webhook in configuration.webhooks
            if any(map(_sees_new_pods, webhook.rules))
        ]

    hooks = objects.derived(view, "pods", for_pods)
    ns_labels = objects.namespace_labels(namespace) if hooks else {}
    return [each.name for each in hooks if _selects(each, ns_labels, labels)]


def _policies(objects: ObjectTable, namespace: str, labels: Mapping[str, str]) -> list[str]:
    def policies() -> dict[str, MatchResources]:
        named = objects.named(ValidatingAdmissionPolicy).items()
        return {n: e.spec.match_constraints for n, e in named if _covers(e.spec.match_constraints)}

    def bindings() -> list[tuple[str, MatchResources]]:
        specs = [each.spec for each in objects.ordered(ValidatingAdmissionPolicyBinding)]
        return [
            (each.policy_name, each.match_resources)
            for each in specs
            if "Deny" in each.validation_actions and _covers(each.match_resources)
        ]

    if not (known := objects.derived(ValidatingAdmissionPolicy, "pods", policies)):
        return []
    ns_labels = objects.namespace_labels(namespace)
    return [
        name
        for name, match in objects.derived(ValidatingAdmissionPolicyBinding, "pods", bindings)
        if name in known
        and _selects(match, ns_labels, labels)
        and _selects(known[name], ns_labels, labels)
    ]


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
