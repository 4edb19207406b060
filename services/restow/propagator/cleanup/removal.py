"""The requests that delete a copy, or release it to the member. `decision` says when."""

from http import HTTPStatus

from restow.kube.api import Api
from restow.kube.discovery import discover
from restow.kube.errors import ApiError
from restow.kube.resources import CLAIMS, Resource
from restow.model.errors import RestowError
from restow.model.meta import Meta, group_of
from restow.propagator.cleanup.garbage_collection import (
    deletable_kinds,
    has_controller,
    list_metadata,
)
from restow.propagator.informers.member import Copy, Member
from restow.propagator.informers.record import HUB_LABEL, MANAGED_LABEL, RECORD, record_of
from restow.propagator.metrics import MEMBER_WRITES
from restow.propagator.objects import NAMESPACE, Kind, Ref
from restow.runtime.queue import StaleError

PINNED = "restow.dev/pinned"
"""On a dependency of pods that were left running: it is released, never deleted."""

_CRD = Kind("apiextensions.k8s.io", "CustomResourceDefinition")
_CONTAINERS = (NAMESPACE, _CRD)
"""Deleting an object of these kinds deletes every object in it."""
_IN_EVERY_NAMESPACE = {("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")}


async def delete(
    member: Member, ref: Ref, copy: Copy, *, orphan: bool = False, wait_for_pods: bool = False
) -> None:
    """A namespace or a CRD that holds somebody else's objects is released instead."""
    item, is_container = copy.item, ref.kind in _CONTAINERS
    if is_container and await _holds_foreign_objects(member, ref, copy):
        await release(member, ref, copy)
        return
    # In the foreground, the pods and claims would go while an operator's finalizer needs them.
    # A purge needs the foreground all the same: it waits for the pods by watching the copy.
    awaits_operator = item.metadata.finalizers and not wait_for_pods
    is_owner = has_controller(item) and not (is_container or awaits_operator)
    if await member.api.delete(
        item.resource,
        ref.key,
        uid=item.metadata.uid,
        version=item.metadata.resource_version,
        cascade="Orphan" if orphan else "Foreground" if is_owner else "Background",
    ):
        MEMBER_WRITES.labels(member.name, "delete").inc()


async def release(member: Member, ref: Ref, copy: Copy, *, permanently: bool = True) -> None:
    """Remove our labels. Unless `permanently`, the record stays, so that we can take it back."""
    marks = {
        "labels": {HUB_LABEL: None, MANAGED_LABEL: None},
        "annotations": {RECORD: None, PINNED: None} if permanently else {},
    }
    version = copy.item.metadata.resource_version
    await member.api.patch(copy.item.resource, ref.key, {"metadata": marks}, version=version)
    MEMBER_WRITES.labels(member.name, "release").inc()


async def pin_dependencies(member: Member, workload: Copy) -> None:
    pin = {"metadata": {"annotations": {PINNED: "true"}}}
    for dep in workload.record.dependencies:
        if member.copies.is_pending(dep.kind):
            raise StaleError(f"the member's {dep.kind} copies are not listed yet")
        for ref in list(member.copies.find(dep.kind, dep.namespace, dep.name, dep.selector)):
            if copy := member.copy(ref):
                written = await member.api.patch(copy.item.resource, ref.key, pin)
                member.copies.caches[ref.kind].observe(written)


async def detach_claims(member: Member, ref: Ref, owner: Copy) -> None:
    """Keep the claims that an operator made for a copy from being deleted along with it."""
    if "." not in ref.kind.group or not has_controller(owner.item):
        return  # Kubernetes' own kinds own no claims; `decision` handles StatefulSets
    uid = owner.item.metadata.uid
    try:
        claims = await list_metadata(member.api, CLAIMS, ref.key.namespace)
    except ApiError as error:
        if error.code == HTTPStatus.FORBIDDEN:  # a role that hides claims must not stop all moves
            return
        raise
    for claim in claims:
        if any(each.uid == uid for each in claim.owner_references):
            patch = {"metadata": {"ownerReferences": [{"$patch": "delete", "uid": uid}]}}
            await member.api.patch(CLAIMS, claim.key, patch, type="strategic-merge")


async def _holds_foreign_objects(member: Member, ref: Ref, copy: Copy) -> bool:
    """Whether a namespace or CRD holds others' objects. Raises StaleError while it holds ours."""
    api = member.api
    has_ours, namespace = False, ref.key.name if ref.kind == NAMESPACE else ""
    resources = await _kinds_inside(api, ref)
    inside = {Kind.of(each.api_version, each.kind) for each in resources}
    for resource in resources:
        try:
            listed = await list_metadata(api, resource, namespace)
        except ApiError as error:
            if error.code == HTTPStatus.FORBIDDEN:  # what we may not list may be there
                return True
            raise
        for meta in (each for each in listed if not each.deletion_timestamp):
            inner = Ref(Kind.of(resource.api_version, resource.kind), meta.key)
            is_marked = HUB_LABEL in meta.labels and record_of(copy.record.hub, inner, meta)
            if is_marked and inner not in member.strays:
                has_ours = True
            elif ref.kind == _CRD or not _is_generated(resource.kind, meta, inside):
                return True
    if has_ours:
        raise StaleError(f"{ref} still holds copies")
    return False


def _is_generated(kind: str, meta: Meta, inside: set[Kind]) -> bool:
    """Whether Kubernetes, or an owner in the same namespace, made the object."""
    return (
        any(Kind.of(owner.api_version, owner.kind) in inside for owner in meta.owner_references)
        or (kind, meta.name) in _IN_EVERY_NAMESPACE
        or (kind == "Endpoints" and HUB_LABEL in meta.labels)  # they get their Service's labels
    )


async def _kinds_inside(api: Api, ref: Ref) -> list[Resource]:
    discovery = await discover(api)
    stored = deletable_kinds(discovery)
    if ref.kind == _CRD:
        return [resource for resource in stored if str(resource) == ref.key.name]
    if down := sorted(map(group_of, discovery.stale)):
        raise RestowError(f"cannot see what {ref} holds while {', '.join(down)} is down")
    return [it for it in stored if it.namespaced]
