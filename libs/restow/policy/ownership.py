"""Decide which policy owns a resource, from current state alone, and say why the others lost.

The owner's claim on a resource is recorded in Karmada's labels and annotations.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from restow.model.binding import (
    CLUSTER_POLICY_ID,
    CLUSTER_POLICY_NAME,
    POLICY_ID,
    POLICY_NAME,
    POLICY_NAMESPACE,
)
from restow.model.meta import Key
from restow.model.policy import Policy
from restow.policy.parts import PARTS, RUN_AGAIN
from restow.policy.selection import Closeness, Selectable, closeness, stays_on_hub

DORMANT = "restow.dev/dormant"
"""Marks a resource that a Lazy policy claimed. It is propagated once its content changes."""

MARKS = frozenset(
    (POLICY_ID, CLUSTER_POLICY_ID, POLICY_NAME, POLICY_NAMESPACE, CLUSTER_POLICY_NAME, DORMANT)
)
_BOOKKEEPING = MARKS | {PARTS, RUN_AGAIN}
GATE = "PropagationPolicyPreemption"

NAMESPACED_KINDS = {
    "v1": ("ConfigMap", "PersistentVolumeClaim", "Pod", "Secret", "Service", "ServiceAccount"),
    "apps/v1": ("DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"),
    "batch/v1": ("CronJob", "Job"),
    "networking.k8s.io/v1": ("Ingress", "NetworkPolicy"),
}
"""The kinds known to be namespaced without asking a hub."""
_BY = {Closeness.KIND: "kind", Closeness.LABELS: "labels", Closeness.NAME: "name"}


class PolicyClaim(NamedTuple):
    policy: Key
    id: str = ""

    def names(self, policy: Policy) -> bool:
        """Whether the claim is this policy's, and not that of a deleted one of the same name."""
        return self.policy == policy.key and (not (self.id and policy.id) or self.id == policy.id)

    def __str__(self) -> str:
        return f"{'' if self.policy.namespace else 'Cluster'}PropagationPolicy {self.policy}"


def read_claim(labels: Mapping[str, str], annotations: Mapping[str, str]) -> PolicyClaim | None:
    name, policy_namespace = annotations.get(POLICY_NAME), annotations.get(POLICY_NAMESPACE)
    if name and policy_namespace:
        return PolicyClaim(Key(policy_namespace, name), labels.get(POLICY_ID, ""))
    if name := annotations.get(CLUSTER_POLICY_NAME):
        return PolicyClaim(Key("", name), labels.get(CLUSTER_POLICY_ID, ""))
    return None


def claim_marks(policy: Policy | None) -> dict[str, dict[str, str]]:
    """The `labels` and `annotations` that record the policy's claim."""
    if policy is None:
        return {"labels": {}, "annotations": {}}
    policy_namespace, name = policy.key
    if policy_namespace:
        names = {POLICY_NAMESPACE: policy_namespace, POLICY_NAME: name}
    else:
        names = {CLUSTER_POLICY_NAME: name}
    return {"labels": {policy.id_label: policy.id or "new"}, "annotations": names}


def unmarked(entries: Mapping[str, str] | None) -> dict[str, str]:
    return {key: value for key, value in (entries or {}).items() if key not in _BOOKKEEPING}


def _known_namespaced(api_version: str, kind: str) -> bool:
    return kind in NAMESPACED_KINDS.get(api_version, ())


@dataclass(frozen=True, slots=True)
class Preemption:
    enabled: bool = False
    """Whether the feature gate PropagationPolicyPreemption is on."""
    namespaced: Callable[[str, str], bool] = _known_namespaced
    """Tells from an apiVersion and a kind whether the kind is namespaced."""

    def flaw(self, policy: Policy, namespaced_kind: str = "") -> str:
        """Why the policy's selectors are too broad for preemption. Empty if they are not."""
        for index, selector in enumerate(policy.spec.resource_selectors):
            if not selector.name:
                return f"spec.resourceSelectors[{index}] has no name"
            if not (policy.metadata.namespace or selector.namespace) and (
                selector.kind == namespaced_kind
                or self.namespaced(selector.api_version, selector.kind)
            ):
                return f"spec.resourceSelectors[{index}] has no namespace for a {selector.kind}"
        return ""

    def obstacle(self, rival: Policy, owner: Policy, namespaced_kind: str = "") -> str:
        """Why `rival` may not take from `owner`. Empty if it may."""
        if owner.metadata.namespace and not rival.metadata.namespace:
            return "a ClusterPropagationPolicy never takes from a PropagationPolicy"
        same_kind = bool(owner.metadata.namespace) == bool(rival.metadata.namespace)
        if same_kind and rival.spec.priority <= owner.spec.priority:
            return f"its priority {rival.spec.priority} is not above {owner.spec.priority}"
        if rival.spec.preemption != "Always":
            return "its preemption is Never"
        if flaw := rival.fault or self.flaw(rival, namespaced_kind):
            return f"it preempts nothing: {flaw}"
        return "" if self.enabled else f"the gate {GATE} is off"


class Rival(NamedTuple):
    policy: Policy
    reason: str


@dataclass(frozen=True, slots=True)
class Ownership:
    owner: Policy | None
    rivals: tuple[Rival, ...] = ()
    """The other policies that select the resource, best first."""
    claim: PolicyClaim | None = None
    """The claim before this decision."""
    preempted: Policy | None = None
    """The policy that held the claim and still selects the resource, if it loses it now."""

    @property
    def changes(self) -> bool:
        if self.owner is None or self.claim is None:
            return not (self.owner is None and self.claim is None)
        return not self.claim.names(self.owner)


class _Candidate(NamedTuple):
    policy: Policy
    closeness: Closeness

    @property
    def rank(self) -> tuple[bool, int, int, str]:
        """A sort key: the policy with the lowest rank wins."""
        policy_namespace, name = self.policy.key
        return not policy_namespace, -self.policy.spec.priority, -self.closeness, name


def decide_owner(
    subject: Selectable,
    policies: Iterable[Policy],
    preemption: Preemption,
    remembered: PolicyClaim | None = None,
) -> Ownership:
    """The `remembered` claim applies if the resource has none, as after `kubectl replace`."""
    claim = read_claim(subject.labels, subject.annotations) or remembered
    candidates = _candidates(subject, policies)
    if not candidates:
        return Ownership(None, claim=claim)
    holder = next((each.policy for each in candidates if claim and claim.names(each.policy)), None)
    if holder is None:
        best, *others = candidates
        rivals = (Rival(other.policy, _outranked(other, best)) for other in others)
        return Ownership(best.policy, tuple(rivals), claim)
    kind = subject.kind if subject.namespace else ""
    ranked = [candidate.policy for candidate in candidates]
    owner = next((each for each in ranked if not preemption.obstacle(each, holder, kind)), holder)

    def reason(rival: Policy) -> str:
        if rival is holder:
            return f"preempted by {owner}"
        return f"the resource is claimed, and {preemption.obstacle(rival, owner, kind)}"

    rivals = (Rival(policy, reason(policy)) for policy in ranked if policy is not owner)
    return Ownership(owner, tuple(rivals), claim, None if owner is holder else holder)


def _candidates(subject: Selectable, policies: Iterable[Policy]) -> list[_Candidate]:
    is_namespace = (subject.api_version, subject.kind) == ("v1", "Namespace")
    namespace = subject.name if is_namespace else subject.namespace
    if stays_on_hub(subject.api_version, subject.kind, namespace):
        return []
    found = (
        _Candidate(policy, closeness(policy.spec.resource_selectors, policy.key.namespace, subject))
        for policy in policies
        if policy.metadata.deletion_timestamp is None
    )
    return sorted((each for each in found if each.closeness), key=lambda each: each.rank)


def _outranked(loser: _Candidate, winner: _Candidate) -> str:
    if loser.rank[0] != winner.rank[0]:
        return "a PropagationPolicy comes before a ClusterPropagationPolicy"
    if (priority := loser.policy.spec.priority) != winner.policy.spec.priority:
        return f"its priority {priority} is below {winner.policy.spec.priority}"
    if loser.closeness != winner.closeness:
        return f"it selects by {_BY[loser.closeness]}, and the owner by {_BY[winner.closeness]}"
    return f"it ties with the owner, whose name {winner.policy.metadata.name} comes first"
