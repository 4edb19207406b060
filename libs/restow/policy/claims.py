"""A policy's claim on a resource, in Karmada's labels and annotations."""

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
"""On a resource that a Lazy policy has claimed: the content whose change it waits for."""

MARKS = frozenset(
    (POLICY_ID, CLUSTER_POLICY_ID, POLICY_NAME, POLICY_NAMESPACE, CLUSTER_POLICY_NAME, DORMANT)
)
_BOOKKEEPING = MARKS | {PARTS, RUN_AGAIN}


class Claim(NamedTuple):
    policy: Key
    id: str = ""

    def names(self, policy: Policy) -> bool:
        """A policy that was deleted and made again is another one."""
        return self.policy == policy.key and (not (self.id and policy.id) or self.id == policy.id)

    def __str__(self) -> str:
        return f"{'' if self.policy.namespace else 'Cluster'}PropagationPolicy {self.policy}"


def read_claim(labels: Mapping[str, str], annotations: Mapping[str, str]) -> Claim | None:
    if (name := annotations.get(POLICY_NAME)) and (home := annotations.get(POLICY_NAMESPACE)):
        return Claim(Key(home, name), labels.get(POLICY_ID, ""))
    if name := annotations.get(CLUSTER_POLICY_NAME):
        return Claim(Key("", name), labels.get(CLUSTER_POLICY_ID, ""))
    return None


def claim_marks(policy: Policy | None) -> dict[str, dict[str, str]]:
    """The `labels` and `annotations` that show its claim."""
    if policy is None:
        return {"labels": {}, "annotations": {}}
    home, name = policy.key
    names = {POLICY_NAMESPACE: home, POLICY_NAME: name} if home else {CLUSTER_POLICY_NAME: name}
    return {"labels": {policy.id_label: policy.id or "new"}, "annotations": names}


def unmarked(entries: Mapping[str, str] | None) -> dict[str, str]:
    return {key: value for key, value in (entries or {}).items() if key not in _BOOKKEEPING}
