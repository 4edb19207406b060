"""Decide whether a copy that is no longer wanted may go. In doubt it stays.

Decide whether something else in a member may still use a copy.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from restow.interpreter.fields import read
from restow.interpreter.operations import Target
from restow.model.binding import Binding, follows_workloads
from restow.model.view import decode
from restow.policy.claims import Claim
from restow.policy.ownership import decide_owner
from restow.propagator.cleanup.availability import UNREPLACED, Replacements
from restow.propagator.cleanup.removal import PINNED, free_claims, pin_needs, release, remove
from restow.propagator.execution.rendering import needs_of, render
from restow.propagator.informers.bindings import CachedBinding
from restow.propagator.informers.dependencies import Needs
from restow.propagator.informers.hub import Hub
from restow.propagator.informers.member import Copy, CopyContext, Member
from restow.propagator.informers.record import RECORD
from restow.propagator.objects import Kind, Ref
from restow.runtime.queue import StaleError

_LOOK_AGAIN = 1.0


def is_needed(hub: Hub, member: Member, case: CopyContext, copy: Copy) -> bool:
    """By the copies that we see there, or are about to."""
    ref = case.ref
    if member.held.terms(ref, copy.item.metadata.labels):
        return True
    if _is_workload(case):
        return False
    if not all(member.knows(kind, ref) or kind in member.unlisted for kind in member.copies.caches):
        return True
    # What a policy sends beside a workload, such as its Service, stays as long as that does.
    if has_sibling := any(map(member.copy, _siblings(hub, case))):
        member.queue.add_after(ref, _LOOK_AGAIN)
    return has_sibling


async def may_be_needed_unseen(hub: Hub, member: Member, case: CopyContext, copy: Copy) -> bool:
    """Where a member cannot list a kind, any resource of it that the hub has bound may be there."""
    if _is_workload(case):
        return False
    for kind in [kind for kind in member.unlisted if not member.copies.synced(kind)]:
        if await _has_user(hub, kind, case, copy):
            member.queue.add_after(case.ref, 10 * _LOOK_AGAIN)
            return True
    return False


async def _has_user(hub: Hub, kind: Kind, case: CopyContext, copy: Copy) -> bool:
    hub.resources.want(kind)
    if kind in hub.resources.caches and not hub.resources.synced(kind):
        return True
    if any(sibling.kind == kind for sibling in _siblings(hub, case)):
        return True
    needs: Needs[Ref] = Needs()
    for user in list(hub.resources.find(kind)):
        source, bound = hub.resources.living(user), hub.binding(user)
        if not (source and bound):
            continue
        policy, is_beside = bound.view.policy, user.key.namespace == case.ref.key.namespace
        if bound.orders.with_needs and (is_beside or (policy and not policy.namespace)):
            tree = await render(hub, CopyContext(user, source, case.cluster))
            needs.put(user, await needs_of(hub, user, tree, bound.view), user)
    return bool(needs.terms(case.ref, copy.item.metadata.labels))


def _siblings(hub: Hub, case: CopyContext) -> Iterable[Ref]:
    bound, resource = case.bound, case.source.resource
    traits = hub.interpreter.kind_traits(Target(resource.api_version, resource.kind))
    return hub.workloads_beside(bound) if bound and follows_workloads(bound.view, traits) else ()


def _is_workload(case: CopyContext) -> bool:
    return case.bound is not None and case.bound.view.is_workload


async def follow_deletion(
    hub: Hub, member: Member, ref: Ref, bound: CachedBinding | None, copy: Copy
) -> None:
    """For a copy whose resource was deleted, as far as the hub's caches show."""
    record, orders = copy.record, bound.orders if bound else None
    policies = {record.policy, *member.held.terms(ref, copy.item.metadata.labels)}
    if record.policy:  # a hand-over since then has left no mark on the copy
        subject = hub.resources.subject(ref, copy.item)
        near = hub.policies.near(ref, subject.labels)
        heir = decide_owner(subject, near, hub.preemption, Claim(record.policy))
        policies.add(heir.owner.key if heir.owner else None)
    preserve = record.preserve or any(map(hub.preserves, policies))
    if bound and bound.view.spec.resource.uid == record.uid and not record.is_dependency:
        preserve = hub.is_preserved(bound)
    if orders and orders.owner == record.uid and not preserve:
        return  # the binding is about to go, or to say that the pods stay
    await hub.resources.confirm_gone(ref, record.uid)
    await hub.history.confirm(record.checkpoint)
    keeps_pods = record.uid in (*(orders.orphaned if orders else ()), *hub.orphaned)
    if preserve or keeps_pods:
        await pin_needs(member, copy)
    if preserve or PINNED in copy.item.metadata.annotations:
        await release(member, ref, copy)
    else:
        await remove(member, ref, copy, orphan=keeps_pods)


async def leave(
    hub: Hub, member: Member, replacements: Replacements, case: CopyContext, copy: Copy
) -> str:
    """For a copy whose resource lives on, with no share here and nobody being sent who needs it.

    Gives why it stays, if that is something to report.
    """
    ref, bound = case.ref, case.bound
    if copy.is_deleting or is_needed(hub, member, case, copy):
        return ""
    if not (_is_unplaced(case, bound) if bound else copy.record.is_dependency):
        return ""
    holds_data = (await hub.interpreter.traits(case.source.tree())).holds_data
    if bound and not holds_data and await replacements.to_keep(case, bound, copy.item.tree()):
        return UNREPLACED
    if bound:
        await _confirm(hub, bound)
    if await may_be_needed_unseen(hub, member, case, copy):
        if case.cluster.deleting:
            await release(member, ref, copy)
    # No move and no scaling deletes data. Only a deletion on the hub does.
    elif holds_data or _deletes_claims(copy):
        is_idle = holds_data or await _has_stopped(member, ref, copy)
        if is_idle and (case.cluster.deleting or case.eviction):
            await release(member, ref, copy, for_good=False)
    elif PINNED in copy.item.metadata.annotations:
        await release(member, ref, copy)
    else:
        await free_claims(member, ref, copy)
        await remove(member, ref, copy, with_its_pods=case.is_purged)
    return ""


def _deletes_claims(copy: Copy) -> bool:
    """As a StatefulSet may be told to."""
    match copy.item.tree():
        case {"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}}:
            return True
    return False


async def _has_stopped(member: Member, ref: Ref, copy: Copy) -> bool:
    """Scale it to zero, and tell whether its controller has followed."""
    tree = copy.item.tree()
    if not read(tree, "spec.replicas", 1):
        return not read(tree, "status.replicas", 0)
    marks = {"annotations": {RECORD: str(replace(copy.record, digest=""))}}
    await member.patch_copy(ref, copy, {"metadata": marks, "spec": {"replicas": 0}})
    return False


def _is_unplaced(case: CopyContext, bound: CachedBinding) -> bool:
    return case.is_purged if case.eviction else bound.may_shrink


async def _confirm(hub: Hub, bound: CachedBinding) -> None:
    now = decode(await hub.api.get(bound.resource, bound.view.key), Binding).metadata
    if (now.uid, now.generation) != (bound.metadata.uid, bound.metadata.generation):
        raise StaleError("the binding has changed")
