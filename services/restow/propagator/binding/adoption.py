"""Add to a binding the copies that run without its knowledge, as after a restore of the hub."""

import time

from restow.model.binding import Binding
from restow.model.cluster import Cluster
from restow.model.placement import Placement
from restow.model.view import Tree, convert
from restow.policy.adoption import Running, adopt, is_known
from restow.propagator.cleanup.availability import available_in
from restow.propagator.informers.hub import CachedBinding, Hub
from restow.propagator.informers.member import Copy, CopyContext, Member, Peers
from restow.propagator.objects import Item, Ref

_RETRY_AFTER = 1.0


def adoptable_copy(member: Member, ref: Ref, uid: str) -> Copy | None:
    """The member's copy that belongs to the resource with this uid, or that it would take over.

    The copy may predate a restore or a rebuild of the hub, but its resource must not have been
    deleted. Another hub's copy always counts, since our history says nothing about it.
    """
    if (copy := member.copy(ref)) is None:
        return member.other_hubs_copy(ref)
    is_deleted = copy.record.uid != uid and member.hub.history.has(copy.record.checkpoint)
    return None if is_deleted else copy


def awaits_adoption(member: Member, ctx: CopyContext) -> bool:
    """Whether the binding may be older than the members' copies. Then no copy is touched."""
    hub, ref, binding, uid = member.hub, ctx.ref, ctx.binding, ctx.source.metadata.uid
    if not (binding and binding.is_claimed):
        return False
    if ctx.copy or ctx.share is None:
        is_behind = _unknown_copy(member, ref, uid, binding) is not None
    elif not hub.initial_sync.check_done(ref, member.queue):
        return True
    else:  # the workload may have moved from here since the backup that the binding is from
        others = () if binding.is_complete else member.peers.involved_with(ref)
        is_behind = any(
            _unknown_copy(each, ref, uid, binding) or _is_being_purged(each, binding)
            for each in others
        )
        binding.is_complete = not is_behind
    if is_behind:
        hub.on_unknown_copy(ref)
        member.queue.add_after(ref, _RETRY_AFTER)
    return is_behind


async def with_adopted(
    hub: Hub, members: Peers, ref: Ref, item: Item, binding: CachedBinding | None, tree: Tree
) -> Tree:
    """Add the unknown copies to `tree`, which is about to be written over `binding`."""
    copies = {
        member.name: copy
        for member in members.involved_with(ref)
        if (copy := _unknown_copy(member, ref, item.metadata.uid, binding))
    }
    if not copies:
        return tree
    view, found = convert(tree, Binding), {}
    for name, copy in copies.items():
        cluster = hub.cluster(name)
        if cluster and (copy.record.hub == hub.identity or _is_admitted(view, cluster)):
            available = await available_in(hub, view, copy.item.tree())
            share = await _share_of(hub, view, copy)
            found[name] = Running(share, available, str(copy.record.origin or ""))
    if not found:
        return tree
    empty = [name for name in view.shares.keys() - found.keys() if members.lacks(name, ref)]
    return adopt(tree, found, empty, time.time())


async def _share_of(hub: Hub, binding: Binding, copy: Copy) -> int:
    """An override or an autoscaler may have changed the count, so a recorded share comes first."""
    if not binding.has_replicas:
        return 0
    if copy.record.origin:
        return copy.record.origin.share
    replicas = await hub.interpreter.replicas(copy.item.tree())
    return replicas.count if replicas else 0


def _is_admitted(binding: Binding, cluster: Cluster) -> bool:
    """Whether our policy allows the cluster. Elsewhere, another hub's copy may be a live hub's."""
    placement = binding.spec.placement or Placement()
    groups = placement.cluster_affinities
    affinities = [*groups, *(more for group in groups for more in group.overflow_affinities)]
    affinities += filter(None, [placement.cluster_affinity])
    return not affinities or any(each.matches(cluster) for each in affinities)


def _is_being_purged(member: Member, binding: CachedBinding) -> bool:
    """Whether a purged copy is still terminating. Its eviction task may have been lost."""
    copy = member.copy(binding.ref) if binding.details.purges_directly else None
    return copy is not None and copy.is_deleting and member.name not in binding.members


def _unknown_copy(member: Member, ref: Ref, uid: str, binding: CachedBinding | None) -> Copy | None:
    """The member's copy, if it runs without the binding's knowledge."""
    copy, cluster = adoptable_copy(member, ref, uid), member.hub.cluster(member.name)
    if not (copy and cluster) or copy.is_deleting:
        return None
    record, is_external = copy.record, binding and not binding.details.source_digest
    if is_external or record.is_dependency or not record.digest:
        return None
    if binding is None:
        return copy
    if binding.details.adopted.get(member.name) == str(record.origin or ""):
        return None
    if record.hub != member.hub.identity:
        return copy if _is_admitted(binding.view, cluster) else None
    is_its = record.origin is None or is_known(record.origin, binding.metadata, cluster.metadata)
    return None if is_its else copy
