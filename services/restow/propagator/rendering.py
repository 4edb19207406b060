"""Render a member's copy from the hub's resource, with its share and its overrides."""

from restow.hub.overrides import overridden
from restow.interpreter.builtin.apps import TEMPLATE_GENERATION
from restow.interpreter.builtin.kinds import strip
from restow.interpreter.fields import count_at, find, write
from restow.interpreter.operations import ApiKind, Operation
from restow.model.binding import Binding
from restow.model.placement import Strategy
from restow.model.policy import OverridePolicy
from restow.model.view import Tree
from restow.policy.overrides.apply import selecting
from restow.policy.ownership import MARKS
from restow.policy.parts import PARTS, RUN_AGAIN
from restow.policy.selection import stays_on_hub
from restow.policy.shares import partitions_of
from restow.propagator.informers.dependencies import DependencyRef
from restow.propagator.informers.hub import CachedBinding, Hub
from restow.propagator.informers.member import CopyContext, Peers
from restow.propagator.informers.record import HUB_LABEL, MANAGED_LABEL, RECORD, VERSION, Record
from restow.propagator.objects import Kind, Ref, digest

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

# The policy's marks are not sent, so a change of policy rewrites no copy.
_NOT_SENT = {
    *MARKS,
    *(HUB_LABEL, MANAGED_LABEL, RECORD, TEMPLATE_GENERATION),
    *(PARTS, RUN_AGAIN, LAST_APPLIED),
}


async def render(hub: Hub, ctx: CopyContext, revised: Tree | None = None) -> Tree:
    """Apply the overrides. The hub's defaults stay in for them, and the applier removes them."""
    tree = revised or strip(ctx.source.tree())
    tree = await overridden(tree, override_policies(hub, ctx), ctx.cluster, patient=False)
    metadata = tree["metadata"]
    for part in ("labels", "annotations"):
        entries = metadata.get(part) or {}
        metadata[part] = {key: value for key, value in entries.items() if key not in _NOT_SENT}
    return tree


async def render_share(hub: Hub, peers: Peers, ctx: CopyContext, binding: CachedBinding) -> Tree:
    tree, interpreter, view = strip(ctx.source.tree()), hub.interpreter, binding.view
    if view.has_replicas and interpreter.tier(ApiKind.of(tree), Operation.REVISE):
        tree = await interpreter.revise(tree, ctx.share or 0)
        if field := _divided_partition(hub, tree, view):
            current = {
                peer.name: count_at(copy.item.tree(), field) or 0
                for peer in peers.involved_with(ctx.ref)
                if (copy := peer.copy(ctx.ref))
            }
            if own := partitions_of(binding.shares, view.spec.replicas, find(tree, field), current):
                write(tree, field, own.get(ctx.cluster.name, 0))
    return await render(hub, ctx, tree)


async def enlarge(
    hub: Hub, ctx: CopyContext, binding: CachedBinding, tree: Tree, count: int
) -> Tree:
    """Scale a rendered copy above its share. Its partition grows by the extra replicas."""
    tree = await hub.interpreter.revise(tree, count)
    field = _divided_partition(hub, ctx.source.tree(), binding.view)
    if field and type(own := find(tree, field)) is int:
        write(tree, field, own + max(count - (ctx.share or 0), 0))
    return tree


async def new_record(hub: Hub, ctx: CopyContext, tree: Tree) -> Record:
    checkpoint = ctx.copy.record.checkpoint if ctx.copy else None
    checkpoint = checkpoint or await hub.history.checkpoint(ctx.source.metadata.uid)
    metadata = tree["metadata"]
    return Record(
        VERSION,
        hub.identity,
        str(ctx.ref),
        ctx.source.metadata.uid,
        digest(tree, hub.identity),
        tuple(sorted(metadata.get("labels", ()))),
        tuple(sorted(metadata.get("annotations", ()))),
        checkpoint=checkpoint,
    )


def with_marks(tree: Tree, ctx: CopyContext, record: Record) -> Tree:
    metadata = tree["metadata"]
    labels = (metadata.get("labels") or {}) | {HUB_LABEL: record.hub, MANAGED_LABEL: "true"}
    annotations = (metadata.get("annotations") or {}) | {RECORD: str(record)}
    if generation := ctx.source.metadata.generation:
        annotations[TEMPLATE_GENERATION] = str(generation)
    return tree | {"metadata": metadata | {"labels": labels, "annotations": annotations}}


async def dependencies_of(
    hub: Hub, ref: Ref, tree: Tree, binding: Binding
) -> tuple[DependencyRef, ...]:
    """Only a ClusterPropagationPolicy sends dependencies outside the workload's namespace."""
    home, deps = ref.key.namespace, []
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
            deps.append(DependencyRef(kind, namespace, each.name, selector))
    return tuple(deps)


def override_policies(hub: Hub, ctx: CopyContext) -> list[OverridePolicy]:
    subject = hub.resources.subject(ctx.ref, ctx.source)
    return selecting(subject, hub.overrides.candidates(ctx.ref, subject.labels, ctx.cluster.name))


def _divided_partition(hub: Hub, resource: Tree, binding: Binding) -> str:
    """The path of the partition, if the resource has one and its replicas are divided."""
    field, placement = hub.interpreter.partition_field(ApiKind.of(resource)), binding.spec.placement
    is_divided = placement is not None and placement.strategy is not Strategy.DUPLICATED
    return field if field and is_divided and find(resource, field) not in (None, 0, "0%") else ""
