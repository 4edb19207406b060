"""Make a member's copy from the hub's resource: its share, its overrides and its needs.

Choose which fields of a rendered copy are sent: what users wrote, and what Restow set.
"""

from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from restow.hub.overrides import overridden
from restow.interpreter.builtin.apps import TEMPLATE_GENERATION
from restow.interpreter.builtin.defaults import DEFAULTS
from restow.interpreter.builtin.kinds import strip
from restow.interpreter.fields import count_at, find, write
from restow.interpreter.operations import InterpretError, Operation, Target
from restow.interpreter.schemas import Schema
from restow.model.binding import Binding
from restow.model.errors import InputError
from restow.model.override import OverridePolicy
from restow.model.placement import Strategy
from restow.model.view import Tree
from restow.policy.claims import MARKS
from restow.policy.overrides.apply import rules_for, selecting
from restow.policy.overrides.pointers import look_up
from restow.policy.partitions import partitions_of
from restow.policy.parts import PARTS, RUN_AGAIN
from restow.policy.selection import stays_on_hub
from restow.propagator.execution.authorship import LAST_APPLIED, unwritten, without
from restow.propagator.fieldsets import FieldSet
from restow.propagator.informers.bindings import CachedBinding
from restow.propagator.informers.dependencies import Need
from restow.propagator.informers.hub import Hub
from restow.propagator.informers.member import CopyContext, Peers
from restow.propagator.informers.record import HUB_LABEL, MANAGED_LABEL, RECORD, VERSION, Record
from restow.propagator.objects import Kind, Ref, digest

_NO_DEFAULTS = Schema()
# Without the claim, a hand-over between policies changes nothing in a member.
_NOT_SENT = {
    *MARKS,
    *(HUB_LABEL, MANAGED_LABEL, RECORD, TEMPLATE_GENERATION),
    *(PARTS, RUN_AGAIN, LAST_APPLIED),
}


class Unsent(NamedTuple):
    """The hub's own fields of one resource."""

    fields: FieldSet
    resource: Tree
    """It lacks what a share or an override sets, which is sent even if the hub has that value."""

    def taken_from(self, tree: Tree) -> Tree:
        result: Tree = without(tree, self.resource, self.fields)
        return result


async def unsent(hub: Hub, case: CopyContext) -> Unsent:
    interpreter, source = hub.interpreter, case.source
    resource = source.tree(managed_fields=True)
    target = Target.of(resource)
    if source.unwritten is None:
        custom = interpreter.tiers.custom_kinds.get(target)
        found = unwritten(resource, custom.schema if custom else DEFAULTS.get(target, _NO_DEFAULTS))
        source.unwritten = _shared(msgspec.json.encode(found))
    if not (fields := source.unwritten):
        return Unsent(fields, resource)
    resource["metadata"].pop("managedFields", None)
    binding = case.bound.view if case.bound else None
    if binding and binding.has_replicas and interpreter.tier(target, Operation.REVISE):
        # Revising to any other count shows which fields a share sets. A script may refuse it.
        with suppress(InterpretError):
            _forget_changed(resource, await interpreter.revise(resource, binding.spec.replicas + 1))
    for rule in rules_for(override_policies(hub, case), case.cluster):
        for patch in rule.overriders.plaintext:
            _forget(resource, patch.path)
    return Unsent(fields, resource)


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


def override_policies(hub: Hub, case: CopyContext) -> list[OverridePolicy]:
    subject = hub.resources.subject(case.ref, case.source)
    return selecting(subject, hub.overrides.near(case.ref, subject.labels, case.cluster.name))


async def render(hub: Hub, case: CopyContext, revised: Tree | None = None) -> Tree:
    """With the hub's defaults, which overrides and scripts may rely on. They are not sent."""
    tree = revised or strip(case.source.tree())
    tree = await overridden(tree, override_policies(hub, case), case.cluster, patient=False)
    metadata = tree["metadata"]
    for part in ("labels", "annotations"):
        entries = metadata.get(part) or {}
        metadata[part] = {key: value for key, value in entries.items() if key not in _NOT_SENT}
    return tree


async def render_share(hub: Hub, peers: Peers, case: CopyContext, bound: CachedBinding) -> Tree:
    tree, interpreter, binding = strip(case.source.tree()), hub.interpreter, bound.view
    if binding.has_replicas and interpreter.tier(Target.of(tree), Operation.REVISE):
        tree = await interpreter.revise(tree, case.share or 0)
        if field := _divided_partition(hub, tree, binding):
            current = {
                peer.name: count_at(copy.item.tree(), field) or 0
                for peer in peers.concerned_with(case.ref)
                if (copy := peer.copy(case.ref))
            }
            if own := partitions_of(
                bound.shares, binding.spec.replicas, find(tree, field), current
            ):
                write(tree, field, own.get(case.cluster.name, 0))
    return await render(hub, case, tree)


async def enlarge(
    hub: Hub, case: CopyContext, bound: CachedBinding, tree: Tree, count: int
) -> Tree:
    """A rendered copy with more replicas than its share. A partition holds the others back too."""
    tree = await hub.interpreter.revise(tree, count)
    field = _divided_partition(hub, case.source.tree(), bound.view)
    if field and type(own := find(tree, field)) is int:
        write(tree, field, own + max(count - (case.share or 0), 0))
    return tree


def _divided_partition(hub: Hub, resource: Tree, binding: Binding) -> str:
    """The path of the partition, if the resource has one and its replicas are divided."""
    field, placement = hub.interpreter.partition_field(Target.of(resource)), binding.spec.placement
    is_divided = placement is not None and placement.strategy is not Strategy.DUPLICATED
    return field if field and is_divided and find(resource, field) not in (None, 0, "0%") else ""


def new_record(hub: Hub, case: CopyContext, tree: Tree) -> Record:
    metadata = tree["metadata"]
    return Record(
        VERSION,
        hub.identity,
        str(case.ref),
        case.source.metadata.uid,
        digest(tree, hub.identity),
        tuple(sorted(metadata.get("labels", ()))),
        tuple(sorted(metadata.get("annotations", ()))),
    )


async def needs_of(hub: Hub, ref: Ref, tree: Tree, binding: Binding) -> tuple[Need, ...]:
    """Only a cluster-wide policy sends what is outside the workload's namespace."""
    home, needs = ref.key.namespace, []
    is_wide = binding.policy is not None and not binding.policy.namespace
    for each in await hub.interpreter.dependencies(tree):
        kind = Kind.of(each.api_version, each.kind)
        served = hub.resources.served.get(kind)
        namespace = "" if served and not served.resource.namespaced else each.namespace or home
        selector = None if each.name else each.label_selector
        if (
            (each.name or selector)
            and (is_wide or namespace == home)
            and not stays_on_hub(each.api_version, each.kind, namespace)
        ):
            needs.append(Need(kind, namespace, each.name, selector))
    return tuple(needs)
