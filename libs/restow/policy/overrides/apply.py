"""Make a resource what a member should get, by the override policies that select it."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

import msgspec

from restow.model.cluster import Cluster
from restow.model.errors import InputError, blaming, shorten
from restow.model.meta import Key, Meta
from restow.model.policy import OverridePolicy, Overriders
from restow.model.view import TOO_DEEP, Tree, decode
from restow.policy.overrides.budget import WorkLimit
from restow.policy.overrides.overriders import OpenDocument, apply_overriders
from restow.policy.overrides.splicing import MAX_CHARACTERS
from restow.policy.selection import Closeness, Selectable, closeness

MAX_RULES = 10_000
_IDENTITY_CHANGED = "an override may not change the apiVersion, kind, namespace or name"


class MatchedRule(NamedTuple):
    policy: OverridePolicy
    overriders: Overriders


def selecting(subject: Selectable, policies: Iterable[OverridePolicy]) -> list[OverridePolicy]:
    """The policies that select the resource, in order: cluster-wide, less specific, by name."""
    found = []
    for policy in policies:
        policy_namespace, selectors = policy.metadata.namespace, policy.spec.resource_selectors
        is_in_scope = policy_namespace in ("", subject.namespace)
        everything = Closeness.KIND if is_in_scope else Closeness.NONE
        if close := closeness(selectors, policy_namespace, subject) if selectors else everything:
            found.append(((bool(policy_namespace), close, policy.metadata.name), policy))
    return [policy for _, policy in sorted(found, key=lambda entry: entry[0])]


class OverrideIndex:
    """An index of override policies by the kinds, namespaces and names that they select."""

    def __init__(self, policies: Iterable[OverridePolicy]) -> None:
        self._by: dict[tuple[str, str, str], dict[Key, OverridePolicy]] = {}
        for policy in policies:
            policy_namespace, selectors = policy.metadata.namespace, policy.spec.resource_selectors
            terms = [
                (each.kind, policy_namespace or each.namespace, each.name) for each in selectors
            ]
            for term in terms or [("", policy_namespace, "")]:
                self._by.setdefault(term, {})[policy.key] = policy

    def near(self, kind: str, namespace: str, name: str) -> dict[Key, OverridePolicy]:
        """The policies that may select the resource, depending on its labels and version."""
        found: dict[Key, OverridePolicy] = {}
        for term in product((kind, ""), (namespace, ""), (name, "")) if self._by else ():
            found |= self._by.get(term, {})
        return found

    def selecting(self, subject: Selectable) -> list[OverridePolicy]:
        return selecting(subject, self.near(subject.kind, subject.namespace, subject.name).values())


def rules_for(policies: Sequence[OverridePolicy], cluster: Cluster) -> list[MatchedRule]:
    """The rules of these policies whose `targetCluster` matches the member."""
    if sum(len(policy.rules) for policy in policies) > MAX_RULES:
        raise InputError(f"the override policies that select it have more than {MAX_RULES:,} rules")
    rules = []
    for policy in policies:
        if policy.fault:
            raise InputError(f"{policy}: {policy.fault}")
        for rule in policy.rules:
            if rule.target_cluster.matches(cluster):
                rules.append(MatchedRule(policy, rule.overriders))
    return rules


def apply_rules(resource: bytes, rules: Sequence[MatchedRule], budget: WorkLimit) -> bytes:
    """Apply the rules to a resource's JSON, and return the new JSON. This can take seconds."""
    budget.spend(len(rules), len(resource))
    tree = decode(resource, dict)
    identity = _identity(tree)
    for policy, overriders in rules:
        with blaming(policy):
            apply_overriders(tree, overriders, budget)
            # A change of identity would let a namespaced policy write anywhere.
            if not isinstance(tree.get("metadata"), dict) or identity != _identity(tree):
                raise InputError(_IDENTITY_CHANGED)
            if any(patch.path.startswith("/metadata") for patch in overriders.plaintext):
                _check_metadata(tree, budget)
    with blaming(shorten(", ".join(dict.fromkeys(str(rule.policy) for rule in rules)), 200)):
        try:
            result = msgspec.json.encode(tree, enc_hook=OpenDocument.text)
        except RecursionError:
            raise InputError(TOO_DEEP) from None
        if len(result) > max(MAX_CHARACTERS, len(resource)):
            raise InputError(f"the overrides make it larger than {MAX_CHARACTERS >> 20} MiB")
    return result


def _check_metadata(tree: Tree, budget: WorkLimit) -> None:
    encoded = msgspec.json.encode(tree["metadata"], enc_hook=lambda _document: "")
    budget.spend(len(encoded) // 100)
    with blaming("metadata"):
        decode(encoded, Meta)


def _identity(tree: Tree) -> tuple[object, ...]:
    metadata = tree["metadata"]
    return tree.get("apiVersion"), tree.get("kind"), metadata.get("namespace"), metadata.get("name")
