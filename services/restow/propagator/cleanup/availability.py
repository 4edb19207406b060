"""Keep a copy's available replicas until other members have replaced them."""

from restow.interpreter.fields import count_at
from restow.interpreter.health import READY_COUNTS
from restow.interpreter.operations import ApiKind
from restow.model.binding import RETAIN_REPLICAS, Binding, Counts, MemberStatus
from restow.model.placement import Placement, Strategy
from restow.model.view import Tree, convert
from restow.policy.shares import is_replaced, replicas_to_keep
from restow.propagator.informers.hub import CachedBinding, Hub
from restow.propagator.informers.member import CopyContext, Member
from restow.scheduling.readiness import available_replicas

UNREPLACED = "it keeps its available replicas until others have replaced them"

_RETRY_AFTER = 1.0
_AVAILABLE_PODS = (*READY_COUNTS, "numberAvailable")


async def replicas_that_stay(
    member: Member, ctx: CopyContext, binding: CachedBinding, tree: Tree
) -> int:
    """How many replicas of the copy `tree` must stay for now. 0 unless that exceeds its share.

    A copy that is placed whole counts as one replica.
    """
    view, name = binding.view, member.name
    if await _must_stop_first(member.hub, ctx, view):
        return 0
    if not (own := await available_in(member.hub, view, tree)):
        return 0
    available = {
        peer.name: report.available
        for peer in member.peers.involved_with(ctx.ref)
        if peer.reachable
        and ctx.ref.kind not in peer.list_errors
        and (report := peer.reports.get(ctx.ref))
    } | {name: own}
    by_count = view.has_replicas and not _retains_replicas(tree)
    needed = view.spec.replicas if view.has_replicas else 1
    strategy = (view.spec.placement or Placement()).strategy
    if by_count and strategy is not Strategy.DUPLICATED:
        keep = replicas_to_keep(needed, name, binding.shares, available)
    elif ctx.share is None:
        needed = needed if by_count else min(needed, own)
        keep = 0 if is_replaced(needed, name, binding.shares, available) else own
    else:
        keep = 0
    if keep <= (ctx.share or 0):
        return 0
    member.queue.add_after(ctx.ref, _RETRY_AFTER)
    return keep


async def available_in(hub: Hub, binding: Binding, tree: Tree) -> int:
    """The available replicas that deleting the copy would lose.

    A copy that is placed whole counts as one if it is healthy or has any available pod.
    """
    is_serving = any(count_at(tree, f"status.{name}") for name in _AVAILABLE_PODS)
    healthy = await hub.interpreter.healthy(tree) is not False
    healthy |= is_serving and not binding.has_replicas
    status = await hub.interpreter.reflect_status(tree)
    return await count_available(hub, binding, tree, status, healthy)


async def available_toward_share(hub: Hub, ctx: CopyContext, tree: Tree, available: int) -> int:
    """If an override gives a copy fewer replicas than its share, those count as all of it."""
    if not (ctx.share and 0 < available < ctx.share) or _retains_replicas(tree):
        return available
    replicas = await hub.interpreter.replicas(tree)
    return ctx.share if replicas and available >= replicas.count else available


async def count_available(
    hub: Hub, binding: Binding, tree: Tree, status: Tree | None, healthy: bool
) -> int:
    """Count by the copy's status, or else by its health. One that is placed whole counts as 1."""
    if not binding.has_replicas:
        return int(healthy)
    counts = convert(status, Counts) if isinstance(status, dict) else None
    traits = hub.interpreter.kind_traits(ApiKind.of(tree))
    if (count := available_replicas(MemberStatus(status=counts), traits)) is not None:
        return count
    replicas = await hub.interpreter.replicas(tree) if healthy else None
    return replicas.count if replicas else 0


async def _must_stop_first(hub: Hub, ctx: CopyContext, binding: Binding) -> bool:
    """Whether the copy must not run beside its replacement, and so cannot wait for it.

    The scheduler delays an ordered replica's replacement only during a move.
    """
    traits = await hub.interpreter.traits(ctx.source.tree())
    is_ordered_move = traits.ordered and binding.state.move is not None
    return is_ordered_move or traits.runs_to_completion or traits.starts_jobs or ctx.is_purged


def _retains_replicas(tree: Tree) -> bool:
    """Whether the member owns the replica count, so that the share says nothing about it."""
    labels = tree["metadata"].get("labels") or {}
    return labels.get(RETAIN_REPLICAS) == "true"
