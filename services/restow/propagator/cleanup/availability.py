"""Keep a copy's available replicas until other members have replaced them."""

from restow.interpreter.fields import count_at
from restow.interpreter.health import READY_COUNTS
from restow.interpreter.operations import Target
from restow.model.binding import RETAIN_REPLICAS, Binding
from restow.model.binding_status import Counts, MemberStatus
from restow.model.placement import Placement, Strategy
from restow.model.view import Tree, convert
from restow.policy.availability import is_replaced, replicas_to_keep
from restow.propagator.informers.bindings import CachedBinding
from restow.propagator.informers.hub import Hub
from restow.propagator.informers.member import CopyContext, Member, Peers
from restow.scheduling.readiness import available_replicas

UNREPLACED = "it keeps its available replicas until others have replaced them"

_LOOK_AGAIN = 1.0
_AVAILABLE_PODS = (*READY_COUNTS, "numberAvailable")


async def at_stake(hub: Hub, binding: Binding, tree: Tree) -> int:
    """The available replicas that would go with this copy.

    A whole copy is one, also if it is not healthy but has some available pods.
    """
    is_serving = any(count_at(tree, f"status.{name}") for name in _AVAILABLE_PODS)
    healthy = await hub.interpreter.healthy(tree) is not False
    healthy |= is_serving and not binding.has_replicas
    status = await hub.interpreter.reflect_status(tree)
    return await available_by(hub, binding, tree, status, healthy)


async def share_covered(hub: Hub, case: CopyContext, tree: Tree, available: int) -> int:
    """An override may give a copy fewer replicas than its share. Then those stand for all of it."""
    if not (case.share and 0 < available < case.share) or _retains_replicas(tree):
        return available
    replicas = await hub.interpreter.replicas(tree)
    return case.share if replicas and available >= replicas.count else available


async def available_by(
    hub: Hub, binding: Binding, tree: Tree, status: Tree | None, healthy: bool
) -> int:
    """A copy's available replicas by its status, or else by its health. A whole copy is one."""
    if not binding.has_replicas:
        return int(healthy)
    counts = convert(status, Counts) if isinstance(status, dict) else None
    traits = hub.interpreter.kind_traits(Target.of(tree))
    if (count := available_replicas(MemberStatus(status=counts), traits)) is not None:
        return count
    replicas = await hub.interpreter.replicas(tree) if healthy else None
    return replicas.count if replicas else 0


class Replacements:
    """Whatever shrinks or removes a copy whose resource lives on asks here first."""

    def __init__(self, hub: Hub, member: Member, peers: Peers) -> None:
        self._hub, self._member, self._peers = hub, member, peers

    async def to_keep(self, case: CopyContext, bound: CachedBinding, there: Tree) -> int:
        """How many replicas of the object `there` must stay for now, if more than its share.

        It is 0 otherwise. What is placed whole counts as one.
        """
        binding, name = bound.view, self._member.name
        if await self._stops_first(case, binding):
            return 0
        if not (own := await at_stake(self._hub, binding, there)):
            return 0
        available = {
            peer.name: report.available
            for peer in self._peers.concerned_with(case.ref)
            if peer.reachable
            and case.ref.kind not in peer.unlisted
            and (report := peer.reports.get(case.ref))
        } | {name: own}
        by_count = binding.has_replicas and not _retains_replicas(there)
        needed = binding.spec.replicas if binding.has_replicas else 1
        strategy = (binding.spec.placement or Placement()).strategy
        if by_count and strategy is not Strategy.DUPLICATED:
            keep = replicas_to_keep(needed, name, bound.shares, available)
        elif case.share is None:
            needed = needed if by_count else min(needed, own)
            keep = 0 if is_replaced(needed, name, bound.shares, available) else own
        else:
            keep = 0
        if keep <= (case.share or 0):
            return 0
        self._member.queue.add_after(case.ref, _LOOK_AGAIN)
        return keep

    async def _stops_first(self, case: CopyContext, binding: Binding) -> bool:
        """What must never run twice over cannot wait for its replacement.

        Only in a move does the scheduler hold an ordered replica's successor back until it stops.
        """
        traits = await self._hub.interpreter.traits(case.source.tree())
        is_relayed = traits.ordered and binding.state.move is not None
        return is_relayed or traits.runs_to_completion or traits.starts_jobs or case.is_purged


def _retains_replicas(tree: Tree) -> bool:
    """Where members own the count, a share says nothing of how many replicas there should be."""
    labels = tree["metadata"].get("labels") or {}
    return labels.get(RETAIN_REPLICAS) == "true"
