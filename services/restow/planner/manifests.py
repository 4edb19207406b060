"""Reads and validates the bindings and policies in a user's files, and rejects unknown fields."""

from collections.abc import Collection
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from restow.manifests.files import Manifest
from restow.manifests.unknown_fields import unknown_fields
from restow.model.binding import BINDING_API_VERSION, BINDING_KINDS, Binding
from restow.model.errors import InputError, blaming, quoted
from restow.model.meta import Meta, group_of
from restow.model.policy import OverridePolicy, Policy, ResourceSelector
from restow.model.view import Tree, View, convert, decode, decode_tree
from restow.policy.reading import GROUP, read_policy
from restow.policy.support import unreadable_settings
from restow.scheduling.room import demand

_VIEWS: dict[str, type[Policy] | type[OverridePolicy]] = {
    "PropagationPolicy": Policy,
    "ClusterPropagationPolicy": Policy,
    "OverridePolicy": OverridePolicy,
    "ClusterOverridePolicy": OverridePolicy,
}
_KINDS_BY_GROUP = {
    GROUP: (*_VIEWS, "ClusterTaintPolicy", "FederatedResourceQuota"),
    group_of(BINDING_API_VERSION): (*BINDING_KINDS, "Work"),
}

# Fields that exist, though the views leave them out.
_UNREAD = {"status"} | {
    f"metadata.{name}"
    for name in ("deletionGracePeriodSeconds", "generateName", "managedFields", "selfLink")
}
_UNREAD_IN_BINDING = _UNREAD | {
    "spec.conflictResolution",
    "spec.failover",
    "spec.preserveResourcesOnDeletion",
    "spec.propagateDeps",
    "spec.requiredBy",
}
_READ_IN_PART = ("metadata.ownerReferences[", "spec.gracefulEvictionTasks[", "spec.resource.")


class _Selectors(View):
    resource_selectors: tuple[ResourceSelector, ...] = ()
    priority: int = 0


class _Selecting(View):
    spec: _Selectors


def is_binding(manifest: Manifest) -> bool:
    group = group_of(manifest.api_version)
    return manifest.kind in BINDING_KINDS and group == group_of(BINDING_API_VERSION)


def policy_in(manifest: Manifest, namespace: str = "default") -> Policy | OverridePolicy | None:
    """The policy, or None for another kind. As on a hub, an invalid policy has a `fault`."""
    if group_of(manifest.api_version) != GROUP or manifest.kind not in _VIEWS:
        return None
    view = _VIEWS[manifest.kind]
    scope = "" if manifest.kind.startswith("Cluster") else manifest.namespace or namespace
    try:
        tree = decode_tree(manifest.raw) | {"kind": manifest.kind}
        return read_policy(msgspec.json.encode(in_namespace(tree, scope)), view)
    except InputError as error:
        # Keep the selectors if possible, or another policy would seem to own its resources.
        named = view(kind=manifest.kind, metadata=Meta(manifest.name, scope), fault=str(error))
        with suppress(InputError):
            spec = convert(decode(manifest.raw, _Selecting).spec, type(named.spec))
            return replace(named, spec=spec)
        return named


def in_namespace(tree: Tree, namespace: str) -> Tree:
    return tree | {"metadata": (tree.get("metadata") or {}) | {"namespace": namespace}}


def check_kind(manifest: Manifest) -> None:
    kinds = _KINDS_BY_GROUP.get(group_of(manifest.api_version))
    if kinds and manifest.kind not in kinds:
        raise InputError(f"{manifest}: kind: {manifest.api_version} has only {', '.join(kinds)}")


def fault_of(manifest: Manifest, policy: Policy | OverridePolicy) -> str:
    """Why the hub would reject the policy, or accept and then ignore it. Empty if neither."""
    if not manifest.name:
        return "metadata.name: missing"
    return (
        policy.fault
        or _unknown(manifest.tree() | {"spec": None}, type(policy), _UNREAD)
        or next(unreadable_settings(policy), "")
    )


def binding_in(manifest: Manifest, namespace: str) -> Binding:
    binding, tree = manifest.view(Binding), manifest.tree()
    with blaming(manifest):
        if fault := _unknown(tree | {"status": None}, Binding, _UNREAD_IN_BINDING):
            raise InputError(fault)
        check_binding(binding, attached="requiredBy" in (tree.get("spec") or {}))
    return replace(binding, metadata=replace(binding.metadata, namespace=namespace))


def check_binding(binding: Binding, attached: bool = False) -> None:
    """A binding that is `attached` to others as their dependency needs no placement."""
    spec = binding.spec
    for field, value in (
        ("metadata.name", binding.metadata.name),
        ("spec.resource.apiVersion", spec.resource.api_version),
        ("spec.resource.kind", spec.resource.kind),
        ("spec.placement", spec.placement or attached),
    ):
        if not value:
            raise InputError(f"{field}: missing")
    if len(binding.shares) < len(spec.clusters):
        raise InputError("spec.clusters: a cluster is named twice")
    with blaming("spec"):
        demand(binding)
    if spec.placement:
        with blaming("spec.placement"):
            spec.placement.check()


def _unknown(tree: Tree, view: type, unread: Collection[str]) -> str:
    for path in unknown_fields(tree, view):
        if path not in unread and not path.startswith(_READ_IN_PART):
            return f"unknown field {quoted(path)}"
    return ""
