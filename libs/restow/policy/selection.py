"""Which resources a policy's selectors match, and how specifically: by kind, labels or name."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from restow.model.cluster import SYSTEM_NAMESPACE
from restow.model.meta import Meta, group_of
from restow.model.policy import ResourceSelector
from restow.model.view import Tree, convert

_HUB_GROUPS = {f"{name}.karmada.io" for name in ("cluster", "config", "policy", "work")}
_HUB_NAMESPACES = (SYSTEM_NAMESPACE, "karmada-cluster")


class Closeness(IntEnum):
    NONE = 0
    KIND = 1
    LABELS = 2
    NAME = 3


@dataclass(frozen=True, slots=True)
class Selectable:
    """The identity, labels and annotations of a resource that a policy may select."""

    api_version: str
    kind: str
    namespace: str
    name: str
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    aliases: Collection[str] = ()
    """The other apiVersions in which the hub serves this kind."""

    @classmethod
    def of(cls, tree: Tree) -> "Selectable":
        meta = convert(tree.get("metadata") or {}, Meta)
        return cls(tree["apiVersion"], tree["kind"], *meta.key, meta.labels, meta.annotations)


def closeness(
    selectors: Iterable[ResourceSelector], policy_namespace: str, subject: Selectable
) -> Closeness:
    """The most specific match. A namespaced policy matches nothing outside its own namespace."""
    if policy_namespace and policy_namespace != subject.namespace:
        return Closeness.NONE
    return max((_closeness(selector, subject) for selector in selectors), default=Closeness.NONE)


def _closeness(selector: ResourceSelector, subject: Selectable) -> Closeness:
    if (
        selector.kind != subject.kind
        or selector.namespace not in ("", subject.namespace)
        or selector.api_version not in (subject.api_version, *subject.aliases)
    ):
        return Closeness.NONE
    if selector.name:
        return Closeness.NAME if selector.name == subject.name else Closeness.NONE
    if selector.label_selector is None:
        return Closeness.KIND
    return Closeness.LABELS if selector.label_selector.matches(subject.labels) else Closeness.NONE


def stays_on_hub(api_version: str, kind: str, namespace: str) -> bool:
    """Whether the object is one of the hub's own, such as a credential, and is never propagated."""
    group = group_of(api_version)
    return (
        group in _HUB_GROUPS
        or (kind == "Event" and group in ("", "events.k8s.io"))
        or namespace in _HUB_NAMESPACES
        or namespace.startswith("kube-")
    )
