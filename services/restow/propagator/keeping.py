"""Decide whether something else in a member may still use a copy."""

from collections.abc import Iterable

from restow.interpreter.operations import Target
from restow.model.binding import follows_workloads
from restow.propagator.case import Case
from restow.propagator.hub import Hub
from restow.propagator.member import Copy, Member
from restow.propagator.needs import Needs
from restow.propagator.objects import Kind, Ref
from restow.propagator.rendering import needs_of, render

_LOOK_AGAIN = 1.0


def is_needed(hub: Hub, member: Member, case: Case, copy: Copy) -> bool:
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


async def may_be_needed_unseen(hub: Hub, member: Member, case: Case, copy: Copy) -> bool:
    """Where a member cannot list a kind, any resource of it that the hub has bound may be there."""
    if _is_workload(case):
        return False
    for kind in [kind for kind in member.unlisted if not member.copies.synced(kind)]:
        if await _has_user(hub, kind, case, copy):
            member.queue.add_after(case.ref, 10 * _LOOK_AGAIN)
            return True
    return False


async def _has_user(hub: Hub, kind: Kind, case: Case, copy: Copy) -> bool:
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
            tree = await render(hub, Case(user, source, case.cluster))
            needs.put(user, await needs_of(hub, user, tree, bound.view), user)
    return bool(needs.terms(case.ref, copy.item.metadata.labels))


def _siblings(hub: Hub, case: Case) -> Iterable[Ref]:
    bound, resource = case.bound, case.source.resource
    traits = hub.interpreter.kind_traits(Target(resource.api_version, resource.kind))
    return hub.workloads_beside(bound) if bound and follows_workloads(bound.view, traits) else ()


def _is_workload(case: Case) -> bool:
    return case.bound is not None and case.bound.view.is_workload
