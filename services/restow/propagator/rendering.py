"""Make a member's copy from the hub's resource: its share, its overrides and its needs."""

from restow.fleet.overriding import overridden
from restow.interpreter.builtin.apps import TEMPLATE_GENERATION
from restow.interpreter.builtin.kinds import strip
from restow.interpreter.fields import count_at, find, write
from restow.interpreter.operations import Operation, Target
from restow.model.binding import Binding
from restow.model.override import OverridePolicy
from restow.model.placement import Strategy
from restow.model.view import Tree
from restow.policy.claims import MARKS
from restow.policy.overrides import selecting
from restow.policy.partitions import partitions_of
from restow.policy.parts import PARTS, RUN_AGAIN
from restow.policy.selection import stays_on_hub
from restow.propagator.authorship import LAST_APPLIED
from restow.propagator.bound import Bound
from restow.propagator.case import Case
from restow.propagator.hub import Hub
from restow.propagator.member import Peers
from restow.propagator.needs import Need
from restow.propagator.objects import Kind, Ref, digest
from restow.propagator.record import HUB_LABEL, MANAGED_LABEL, RECORD, VERSION, Record

# Without the claim, a hand-over between policies changes nothing in a member.
_NOT_SENT = {
    *MARKS,
    *(HUB_LABEL, MANAGED_LABEL, RECORD, TEMPLATE_GENERATION),
    *(PARTS, RUN_AGAIN, LAST_APPLIED),
}


def override_policies(hub: Hub, case: Case) -> list[OverridePolicy]:
    subject = hub.resources.subject(case.ref, case.source)
    return selecting(subject, hub.overrides.near(case.ref, subject.labels, case.cluster.name))


async def render(hub: Hub, case: Case, revised: Tree | None = None) -> Tree:
    """With the hub's defaults, which overrides and scripts may rely on. They are not sent."""
    tree = revised or strip(case.source.tree())
    tree = await overridden(tree, override_policies(hub, case), case.cluster, patient=False)
    metadata = tree["metadata"]
    for part in ("labels", "annotations"):
        entries = metadata.get(part) or {}
        metadata[part] = {key: value for key, value in entries.items() if key not in _NOT_SENT}
    return tree


async def render_share(hub: Hub, peers: Peers, case: Case, bound: Bound) -> Tree:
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


async def enlarge(hub: Hub, case: Case, bound: Bound, tree: Tree, count: int) -> Tree:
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


def new_record(hub: Hub, case: Case, tree: Tree) -> Record:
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
