"""Let overrides see a resource from a file as they would see it once the hub has stored it.

An override applies to the hub's object, so it may name a field that no file mentions.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from restow.interpreter.builtin.defaults import DEFAULTS, Sent
from restow.interpreter.fields import copied
from restow.interpreter.interpreter import Interpreter
from restow.interpreter.operations import Target
from restow.interpreter.schemas import Schema
from restow.model.override import OverridePolicy, OverrideRule, PlaintextOverrider
from restow.model.view import Tree
from restow.policy.overrides.pointers import first_missing

_SET_BY_THE_HUB = re.compile(
    r"""
    \w+/metadata/(labels|annotations)
    | (Deployment|StatefulSet|ReplicaSet)/spec/replicas
    | .*/(template|jobTemplate|volumeClaimTemplate|volumeClaimTemplates/\d+)/metadata
    | .*/(ports/\d+/protocol|fieldRef/apiVersion|resourceFieldRef/divisor|volumeMode)
    | .*/(subjects/\d+|roleRef)/apiGroup
    | .*/volumes/\d+/(emptyDir|(azureDisk|image|iscsi|rbd|scaleIO)/\w+)
    | .*/(serviceAccountToken/expirationSeconds|spec/serviceAccount(Name)?)
    | StatefulSet/spec/(serviceName|volumeClaimTemplates/\d+/(apiVersion|kind|status))
    | Job/spec/(parallelism|completions|backoffLimit|podReplacementPolicy|selector
        |template/metadata/labels)
    | (Job|CronJob)/.*/onPodConditions/\d+/status
    | Pod/spec/(tolerations|priority|preemptionPolicy|.*/resources/(requests|limits)(/[^/]+)?)
    | Service/spec/(ipFamilies|ipFamilyPolicy|clusterIPs?|healthCheckNodePort|ports/\d+/nodePort)
    | Secret/data(/[^/]+)?
    | PersistentVolumeClaim/spec/storageClassName
    | PersistentVolume/spec/(persistentVolumeReclaimPolicy|hostPath/type|(azureDisk|iscsi|rbd)/\w+)
    | ClusterRole/rules
    | Namespace/(spec|spec/finalizers|metadata/labels/kubernetes.io~1metadata.name)
    | HorizontalPodAutoscaler/spec/(minReplicas|metrics|behavior/.+)
    | NetworkPolicy/spec/(policyTypes|podSelector)
    | Ingress/spec/ingressClassName
    | \w+WebhookConfiguration/webhooks/\d+/rules/\d+/scope
    """,
    re.VERBOSE,
)
"""A kind and a path that the hub may fill in besides DEFAULTS, with a value that is not known."""

_RBAC = "rbac.authorization.k8s.io/v1"
_KNOWN = {
    *DEFAULTS,
    *(Target("v1", kind) for kind in ("ConfigMap", "ServiceAccount", "ResourceQuota")),
    *(Target("networking.k8s.io/v1", kind) for kind in ("Ingress", "NetworkPolicy")),
    *(Target(_RBAC, kind) for kind in ("Role", "RoleBinding", "ClusterRoleBinding")),
    Target("policy/v1", "PodDisruptionBudget"),
}
"""The built-in kinds for which the two tables together are complete."""


class Stored(NamedTuple):
    tree: Tree
    policies: list[OverridePolicy]
    """Without the patches of fields that the file lacks, but that the hub may set."""
    unchecked: list[str]
    """The paths of those patches, if the kind's defaults are not known at all."""


def as_stored(tree: Tree, policies: Sequence[OverridePolicy], interpreter: Interpreter) -> Stored:
    """`policies` are those that select the resource, which has its CRD's defaults already."""
    if not policies:
        return Stored(tree, [], [])
    target, unchecked = Target.of(tree), dict[str, None]()
    _fill(tree := copied(tree), DEFAULTS.get(target, Schema()))
    is_known = target in _KNOWN or target in interpreter.tiers.custom_kinds

    def can_be_tried(patch: PlaintextOverrider) -> bool:
        needed = patch.path.rpartition("/")[0] if patch.operator == "add" else patch.path
        if not (missing := first_missing(tree, needed)):
            return True
        if _SET_BY_THE_HUB.fullmatch(target.kind + missing):
            return False
        if not is_known:
            unchecked[patch.path] = None
        return is_known

    def reduced(rule: OverrideRule) -> Any:
        kept = tuple(filter(can_be_tried, rule.overriders.plaintext))
        if len(kept) == len(rule.overriders.plaintext):
            return rule
        return replace(rule, overriders=replace(rule.overriders, plaintext=kept))

    specs = (
        replace(reduced(one.spec), override_rules=tuple(map(reduced, one.spec.override_rules)))
        for one in policies
    )
    tried = [replace(one, spec=spec) for one, spec in zip(policies, specs, strict=True)]
    return Stored(tree, tried, [*unchecked])


def _fill(value: Any, schema: Schema) -> None:
    for item in value if isinstance(value, list) and schema.items else ():
        _fill(item, schema.items or schema)
    for name, inner in schema.properties.items() if isinstance(value, dict) else ():
        default = inner.default(value) if callable(inner.default) else inner.default
        if value.get(name) is None and default is not None and not isinstance(default, Sent):
            value[name] = copied(default)
        _fill(value.get(name), inner)
