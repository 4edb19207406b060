"""Make a member's copy from the hub's resource: its share, its overrides and its needs."""

from restow.interpreter.builtin.apps import TEMPLATE_GENERATION
from restow.interpreter.builtin.kinds import strip
from restow.interpreter.operations import Operation, Target
from restow.model.binding import Binding
from restow.model.view import Tree
from restow.policy.claims import MARKS
from restow.policy.overrides import override, selecting
from restow.policy.selection import stays_on_hub
from restow.propagator.bound import Bound
from restow.propagator.case import Case
from restow.propagator.hub import Hub
from restow.propagator.needs import Need
from restow.propagator.objects import Kind, Ref, digest
from restow.propagator.record import HUB_LABEL, MANAGED_LABEL, RECORD, VERSION, Record

# Without the claim, a hand-over between policies changes nothing in a member.
_NOT_SENT = {
    *MARKS,
    *(HUB_LABEL, MANAGED_LABEL, RECORD, TEMPLATE_GENERATION),
    "kubectl.kubernetes.io/last-applied-configuration",
}


def render(hub: Hub, case: Case, revised: Tree | None = None) -> Tree:
    subject = hub.resources.subject(case.ref, case.source)
    policies = selecting(subject, hub.overrides.near(case.ref, subject.labels, case.cluster.name))
    tree = override(revised or strip(case.source.tree()), policies, case.cluster)
    metadata = tree["metadata"]
    for part in ("labels", "annotations"):
        entries = metadata.get(part) or {}
        metadata[part] = {key: value for key, value in entries.items() if key not in _NOT_SENT}
    return tree


async def render_share(hub: Hub, case: Case, bound: Bound) -> Tree:
    tree, interpreter = strip(case.source.tree()), hub.interpreter
    if bound.view.has_replicas and interpreter.tier(Target.of(tree), Operation.REVISE):
        tree = await interpreter.revise(tree, bound.shares[case.cluster.name])
    return render(hub, case, tree)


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
