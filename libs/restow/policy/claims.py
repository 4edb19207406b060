"""The owner's claim on a resource is recorded in Karmada's labels and annotations."""

from collections.abc import Mapping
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

DORMANT = "restow.dev/dormant"
"""Marks a resource that a Lazy policy claimed. It is propagated once its content changes."""

MARKS = frozenset(
    (POLICY_ID, CLUSTER_POLICY_ID, POLICY_NAME, POLICY_NAMESPACE, CLUSTER_POLICY_NAME, DORMANT)
)
_BOOKKEEPING = MARKS | {PARTS, RUN_AGAIN}


class Claim(NamedTuple):
    policy: Key
    id: str = ""

    def names(self, policy: Policy) -> bool:
        """Whether the claim is this policy's, and not that of a deleted one of the same name."""
        return self.policy == policy.key and (not (self.id and policy.id) or self.id == policy.id)

    def __str__(self) -> str:
        return f"{'' if self.policy.namespace else 'Cluster'}PropagationPolicy {self.policy}"


def read_claim(labels: Mapping[str, str], annotations: Mapping[str, str]) -> Claim | None:
    if (name := annotations.get(POLICY_NAME)) and (
        policy_namespace := annotations.get(POLICY_NAMESPACE)
    ):
        return Claim(Key(policy_namespace, name), labels.get(POLICY_ID, ""))
    if name := annotations.get(CLUSTER_POLICY_NAME):
        return Claim(Key("", name), labels.get(CLUSTER_POLICY_ID, ""))
    return None


def claim_marks(policy: Policy | None) -> dict[str, dict[str, str]]:
    """The `labels` and `annotations` that record the policy's claim."""
    if policy is None:
        return {"labels": {}, "annotations": {}}
    policy_namespace, name = policy.key
    names = (
        {POLICY_NAMESPACE: policy_namespace, POLICY_NAME: name}
        if policy_namespace
        else {CLUSTER_POLICY_NAME: name}
    )
    return {"labels": {policy.id_label: policy.id or "new"}, "annotations": names}


def unmarked(entries: Mapping[str, str] | None) -> dict[str, str]:
    return {key: value for key, value in (entries or {}).items() if key not in _BOOKKEEPING}
