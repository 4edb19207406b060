"""Decide whether a copy that is no longer wanted may go. In doubt it stays."""

from msgspec.structs import replace

from restow.interpreter.fields import read
from restow.model.binding import Binding
from restow.model.view import decode
from restow.policy.claims import Claim
from restow.policy.ownership import decide_owner
from restow.propagator.bound import Bound
from restow.propagator.case import Case
from restow.propagator.hub import Hub
from restow.propagator.keeping import is_needed, may_be_needed_unseen
from restow.propagator.member import Copy, Member
from restow.propagator.objects import Ref
from restow.propagator.record import RECORD
from restow.propagator.removing import PINNED, free_claims, pin_needs, release, remove
from restow.propagator.replacing import UNREPLACED, Replacements
from restow.runtime.queue import StaleError


async def follow_deletion(
    hub: Hub, member: Member, ref: Ref, bound: Bound | None, copy: Copy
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
    hub: Hub, member: Member, replacements: Replacements, case: Case, copy: Copy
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


def _is_unplaced(case: Case, bound: Bound) -> bool:
    return case.is_purged if case.eviction else bound.may_shrink


async def _confirm(hub: Hub, bound: Bound) -> None:
    now = decode(await hub.api.get(bound.resource, bound.view.key), Binding).metadata
    if (now.uid, now.generation) != (bound.metadata.uid, bound.metadata.generation):
        raise StaleError("the binding has changed")
