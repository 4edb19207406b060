"""Decide whether a copy that is no longer wanted may go. In doubt it stays."""

from msgspec.structs import replace

from restow.interpreter.fields import read
from restow.model.binding import Binding, EvictionTask
from restow.model.view import decode
from restow.policy.claims import Claim
from restow.policy.ownership import decide_owner
from restow.propagator.bound import Bound
from restow.propagator.case import Case
from restow.propagator.hub import Hub
from restow.propagator.keeping import is_needed, may_be_needed_unseen
from restow.propagator.member import Copy, Member
from restow.propagator.metrics import MEMBER_WRITES
from restow.propagator.objects import VOLUMES, Ref
from restow.propagator.record import RECORD
from restow.propagator.removing import PINNED, pin_needs, release, remove
from restow.runtime.queue import StaleError


async def follow_deletion(
    hub: Hub, member: Member, ref: Ref, bound: Bound | None, copy: Copy
) -> None:
    """For a copy whose resource is not in the hub's cache."""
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
    keeps_pods = record.uid in (*(orders.orphaned if orders else ()), *hub.orphaned)
    if preserve or keeps_pods:
        await pin_needs(member, copy)
    if preserve or PINNED in copy.item.metadata.annotations:
        await release(member, ref, copy)
    else:
        await remove(member, ref, copy, orphan=keeps_pods)


async def leave(hub: Hub, member: Member, case: Case, copy: Copy) -> None:
    """For a copy whose resource lives on, with no share here and nobody being sent who needs it."""
    ref, bound = case.ref, case.bound
    if copy.is_deleting or is_needed(hub, member, case, copy):
        return
    if not (await _is_unplaced(hub, case, bound) if bound else copy.record.is_dependency):
        return
    if await may_be_needed_unseen(hub, member, case, copy):
        if case.cluster.deleting:
            await release(member, ref, copy)
        return
    # No move and no scaling deletes data. Only a deletion on the hub does.
    if ref.kind in VOLUMES or _deletes_claims(copy):
        is_idle = ref.kind in VOLUMES or await _has_stopped(member, ref, copy)
        if is_idle and (case.cluster.deleting or (bound and _task(case, bound))):
            await release(member, ref, copy)
    elif PINNED in copy.item.metadata.annotations:
        await release(member, ref, copy)
    else:
        await remove(member, ref, copy)


def _deletes_claims(copy: Copy) -> bool:
    """As a StatefulSet may be told to."""
    match copy.item.tree():
        case {"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}}:
            return True
    return False


async def _has_stopped(member: Member, ref: Ref, copy: Copy) -> bool:
    """Scale it to zero, and tell whether its controller has followed."""
    tree, version = copy.item.tree(), copy.item.metadata.resource_version
    if not read(tree, "spec.replicas", 1):
        return not read(tree, "status.replicas", 0)
    marks = {"annotations": {RECORD: str(replace(copy.record, digest=""))}}
    none = {"metadata": marks, "spec": {"replicas": 0}}
    written = await member.api.patch(copy.item.resource, ref.key, none, version=version)
    member.copies.caches[ref.kind].observe(written)
    MEMBER_WRITES.labels(member.name, "update").inc()
    return False


def _task(case: Case, bound: Bound) -> EvictionTask | None:
    tasks = bound.view.spec.graceful_eviction_tasks
    return next((each for each in tasks if each.from_cluster == case.cluster.name), None)


async def _is_unplaced(hub: Hub, case: Case, bound: Bound) -> bool:
    task = _task(case, bound)
    if not (task.purge_mode == "Directly" if task else bound.may_shrink):
        return False
    now = decode(await hub.api.get(bound.resource, bound.view.key), Binding).metadata
    if (now.uid, now.generation) != (bound.metadata.uid, bound.metadata.generation):
        raise StaleError("the binding has changed")
    return True
