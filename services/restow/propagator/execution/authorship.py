"""Tell what users wrote in a resource from what the hub defaulted, allocated or admitted.

- What the hub allocated or its admission added has no manager in managedFields.
- Server-side apply is credited with exactly what it sent, and client-side apply keeps what it sent
  in an annotation.
- Any other write is credited with the defaults too. There, a field that has its default value
  counts as not written.
"""

from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from restow.interpreter.builtin.defaults import DEFAULTS, Sent
from restow.interpreter.operations import ApiKind, InterpretError, Operation
from restow.interpreter.schemas import Schema
from restow.model.errors import InputError
from restow.model.view import Tree
from restow.policy.overrides.apply import rules_for
from restow.policy.overrides.pointers import look_up
from restow.propagator.execution.managed_fields import (
    FieldSet,
    children,
    has_parts,
    key_of,
    rebuilt,
    union,
)
from restow.propagator.informers.hub import Hub
from restow.propagator.informers.member import CopyContext
from restow.propagator.objects import body
from restow.propagator.rendering import LAST_APPLIED, override_policies

_NO_DEFAULTS = Schema()
_ASKS_FOR_INJECTION = ("cert-manager.io/inject-", "service.beta.openshift.io/inject-cabundle")


class HubOwnedFields(NamedTuple):
    """The fields of one resource that the hub filled in, and that are not sent."""

    fields: FieldSet
    resource: Tree
    """The resource without the fields that a share or an override sets, which are always sent."""

    def removed_from(self, tree: Tree) -> Tree:
        result: Tree = without(tree, self.resource, self.fields)
        return result


async def hub_owned_fields(hub: Hub, ctx: CopyContext) -> HubOwnedFields:
    interpreter, source = hub.interpreter, ctx.source
    resource = source.tree(managed_fields=True)
    target = ApiKind.of(resource)
    if source.unwritten is None:
        custom = interpreter.tiers.custom_kinds.get(target)
        found = unwritten(resource, custom.schema if custom else DEFAULTS.get(target, _NO_DEFAULTS))
        source.unwritten = _shared(msgspec.json.encode(found))
    if not (fields := source.unwritten):
        return HubOwnedFields(fields, resource)
    resource["metadata"].pop("managedFields", None)
    binding = ctx.binding.view if ctx.binding else None
    if binding and binding.has_replicas and interpreter.tier(target, Operation.REVISE):
        # Revising to any other count shows which fields a share sets. A script may refuse it.
        with suppress(InterpretError):
            _forget_changed(resource, await interpreter.revise(resource, binding.spec.replicas + 1))
    for rule in rules_for(override_policies(hub, ctx), ctx.cluster):
        for patch in rule.overriders.plaintext:
            _forget(resource, patch.path)
    return HubOwnedFields(fields, resource)


def unwritten(resource: Tree, defaults: Schema) -> FieldSet:
    """The fields that no user wrote. `resource` has its managedFields."""
    metadata = resource["metadata"]
    annotations = metadata.get("annotations") or {}
    entries = [it for it in metadata.get("managedFields", ()) if it.get("subresource") != "status"]
    owned = union(it.get("fieldsV1", {}) for it in entries)
    applied = union(it.get("fieldsV1", {}) for it in entries if it.get("operation") == "Apply")
    # Another version may name its fields differently, and some objects' fields are not tracked.
    is_other_version = any(it.get("apiVersion") != resource["apiVersion"] for it in entries)
    if is_other_version or owned.keys() <= {"f:metadata"}:
        owned = {}  # which stands for the whole object
    elif "f:stringData" in owned:  # a Secret stores it as data
        owned["f:data"] = {}
    # Labels are always sent, since selectors on the hub and in members must find the same objects.
    examined = body(resource) | {"metadata": {"annotations": annotations}}
    if owned:
        owned["f:metadata"] = {"f:name": {}} | owned.get("f:metadata", {})
    is_injected = any(name.startswith(_ASKS_FOR_INJECTION) for name in annotations)
    return _Search(is_injected).below(examined, owned, applied, _manifest(annotations), defaults)


def without(tree: Any, original: Any, fields: FieldSet) -> Any:
    """Remove `fields` from `tree`, except where `tree` differs from its `original`."""
    if not (parts := children(tree, fields)):
        return tree
    before, kept = dict(parts if tree == original else children(original, fields)), []
    for step, child in parts:
        if step not in fields or step not in before:
            kept.append((step, child))
        elif fields[step]:
            kept.append((step, without(child, before[step], fields[step])))
        elif child != before[step]:
            whole: FieldSet = {inner: {} for inner, _ in children(before[step], {})}
            kept.append((step, without(child, before[step], whole) if whole else child))
    return rebuilt(tree, kept)


class _Search(NamedTuple):
    is_injected: bool
    """Whether each cluster's own controller fills in the resource's CA bundles."""

    def below(
        self, value: Any, owned: FieldSet, applied: FieldSet, manifest: Any, defaults: Schema
    ) -> FieldSet:
        found: FieldSet = {}
        stated, is_whole = dict(children(manifest, owned)), not has_parts(owned)
        for step, child in children(value, owned):
            schema = _schema_at(step, defaults)
            default = schema.default(value) if callable(schema.default) else schema.default
            if default is Sent.ALWAYS:
                continue
            is_nested = isinstance(child, dict | list)
            is_stated = step in applied or (step in stated and (is_nested or stated[step] == child))
            is_hubs = (
                default is Sent.NEVER
                or (step == "f:caBundle" and self.is_injected)
                or not (is_stated or is_whole or step in owned or _is_untracked(child))
                or (not is_stated and default is not None and child == default)
            )
            if is_hubs:
                found[step] = {}
            elif is_nested and child:
                inner = self.below(
                    child, owned.get(step, {}), applied.get(step, {}), stated.get(step), schema
                )
                for name in key_of(step) if inner and step.startswith("k:") else ():
                    inner.pop(f"f:{name}", None)  # a list item needs its key fields
                if default == {} and len(inner) == len(child) and not any(inner.values()):
                    found[step] = inner if is_stated else {}
                elif inner:
                    found[step] = inner
        return found


def _is_untracked(value: Any) -> bool:
    """Server-side apply records only the items of a list, so an empty list has no manager."""
    if isinstance(value, dict):
        return bool(value) and all(map(_is_untracked, value.values()))
    return isinstance(value, list) and not value


def _schema_at(step: str, parent: Schema) -> Schema:
    if not step.startswith("f:"):
        return parent.items or _NO_DEFAULTS
    schema = parent.properties.get(step[2:])
    if schema is None and isinstance(values := parent.additional_properties, Schema):
        return msgspec.structs.replace(values, default=None)  # a map's key is never defaulted
    return schema or _NO_DEFAULTS


def _manifest(annotations: Tree) -> Any:
    if LAST_APPLIED not in annotations:
        return None
    try:
        return msgspec.json.decode(annotations[LAST_APPLIED])
    except (msgspec.DecodeError, RecursionError):
        return None


@lru_cache(maxsize=1024)
def _shared(encoded: bytes) -> FieldSet:
    """Most resources of a kind leave out the same fields, so one set in memory serves them."""
    fields: FieldSet = msgspec.json.decode(encoded)
    return fields


def _forget_changed(value: Any, revised: Any) -> None:
    if isinstance(value, list) and isinstance(revised, list):
        for pair in zip(value, revised, strict=False):
            _forget_changed(*pair)
    elif isinstance(value, dict) and isinstance(revised, dict):
        for name in [name for name, child in value.items() if child != revised.get(name)]:
            if isinstance(value[name], dict | list):
                _forget_changed(value[name], revised.get(name))
            else:
                del value[name]


def _forget(resource: Tree, pointer: str) -> None:
    path, _, name = pointer.rpartition("/")
    with suppress(InputError):
        if isinstance(parent := look_up(resource, path), dict):
            parent.pop(name.replace("~1", "/").replace("~0", "~"), None)
