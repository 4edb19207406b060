"""Make a resource what a member should get, by the override policies that select it."""

from collections.abc import Iterable, Sequence

import msgspec

from restow.model.cluster import Cluster
from restow.model.errors import InputError, blaming
from restow.model.meta import Meta
from restow.model.override import OverridePolicy
from restow.model.view import Tree, convert
from restow.policy.overriders import apply_overriders
from restow.policy.selection import Closeness, Subject, closeness


def selecting(subject: Subject, policies: Iterable[OverridePolicy]) -> list[OverridePolicy]:
    """In the order to apply them: cluster-wide first, then the looser selector, then by name."""
    found = []
    for policy in policies:
        home, selectors = policy.metadata.namespace, policy.spec.resource_selectors
        everything = Closeness.KIND if home in ("", subject.namespace) else Closeness.NONE
        if close := closeness(selectors, home, subject) if selectors else everything:
            found.append(((bool(home), close, policy.metadata.name), policy))
    return [policy for _, policy in sorted(found, key=lambda entry: entry[0])]


def override(tree: Tree, policies: Sequence[OverridePolicy], cluster: Cluster) -> Tree:
    """Apply what `selecting` gave. If no rule concerns this member, the result is `tree` itself."""
    result = tree
    for policy in policies:
        with blaming(policy):
            if policy.fault:
                raise InputError(policy.fault)
            for rule in policy.spec.override_rules or (policy.spec,):
                if rule.target_cluster.matches(cluster):
                    if result is tree:
                        result = msgspec.json.decode(msgspec.json.encode(tree))
                    apply_overriders(result, rule.overriders)
                    _check_identity(tree, result)
    return result


def _check_identity(before: Tree, after: Tree) -> None:
    """Otherwise a namespaced policy could write anything anywhere in a member."""
    if not isinstance(after.get("metadata"), dict) or _identity(before) != _identity(after):
        raise InputError("an override may not change the apiVersion, kind, namespace or name")
    with blaming("metadata"):
        convert(after["metadata"], Meta)


def _identity(tree: Tree) -> tuple[object, ...]:
    metadata = tree["metadata"]
    return tree.get("apiVersion"), tree.get("kind"), metadata.get("namespace"), metadata.get("name")
