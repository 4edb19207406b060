"""Delete the binding of a deleted resource, once no member needs it any more.

A binding is owned by its resource, so the hub's garbage collector deletes it with the resource.
After `--cascade=orphan` the collector only removes the owner reference. The binding thus shows how
the resource was deleted, even if no propagator was running at the time.
"""

import time

from restow.model.view import Tree
from restow.policy.bindings import with_claim
from restow.propagator.cluster.connections import Members
from restow.propagator.informers.hub import ORPHANED, OWNER, BindingDetails, CachedBinding, Hub
from restow.propagator.objects import Item, Ref

_REMEMBERED = 8
_RETRY_AFTER = 1.0
_KEPT_FOR_SUCCESSOR = 3600.0


class BindingDeleter:
    def __init__(self, hub: Hub, members: Members) -> None:
        self._hub, self._members = hub, members
        self._orphaned_at: dict[Ref, float] = {}

    def forget(self, ref: Ref) -> None:
        self._orphaned_at.pop(ref, None)

    async def delete(self, ref: Ref, binding: CachedBinding, is_replaced: bool) -> float | None:
        """Delete the binding, or return the seconds after which to try again."""
        hub, details, uid = self._hub, binding.details, binding.view.spec.resource.uid
        members = binding.members
        has_copies = not all(self._members.lacks(name, ref) for name in members)
        if uid in details.orphaned:
            if has_copies or self._awaits_successor(ref, members):
                return _RETRY_AFTER if has_copies else 60
        elif hub.is_preserved(binding):
            if has_copies and not is_replaced:
                return _RETRY_AFTER
        elif details.owner_was_removed or uid in hub.orphaned:
            await hub.resources.confirm_gone(ref, uid)
            tree = with_claim(_orphaned(binding.tree(), details, uid), None)
            await hub.replace_binding(binding, tree)
            return _RETRY_AFTER
        await hub.resources.confirm_gone(ref, uid)
        await hub.delete(binding)  # only this version, since a newer one may have lost its owner
        return None

    def _awaits_successor(self, ref: Ref, members: set[str]) -> bool:
        """A new resource of the same name inherits the shares, and so adopts the orphaned pods."""
        since = self._orphaned_at.setdefault(ref, time.monotonic())
        clusters = filter(None, map(self._hub.cluster, members))
        is_recent = time.monotonic() - since < _KEPT_FOR_SUCCESSOR
        return is_recent and not any(cluster.deleting for cluster in clusters)


def with_owner(binding: Tree, item: Item | None) -> Tree:
    """A binding that preserves its copies gets no owner, since it must outlast the resource."""
    metadata = binding["metadata"]
    annotations = dict(metadata.get("annotations", {}))
    before = annotations.pop(OWNER, "")
    owners = [each for each in metadata.get("ownerReferences", ()) if each["uid"] != before]
    if item and not binding["spec"].get("preserveResourcesOnDeletion"):
        uid, kind = item.metadata.uid, item.resource
        owner = {"apiVersion": kind.api_version, "kind": kind.kind, "name": item.metadata.name}
        owners = [*(each for each in owners if each["uid"] != uid), owner | {"uid": uid}]
        annotations[OWNER] = uid
    changed = metadata | {"annotations": annotations, "ownerReferences": owners}
    return binding | {"metadata": {name: value for name, value in changed.items() if value}}


def _orphaned(binding: Tree, details: BindingDetails, uid: str) -> Tree:
    """Mark the binding so that every member leaves the pods of the resource with this uid."""
    binding = with_owner(binding, None)
    uids = [*details.orphaned, uid][-_REMEMBERED:]
    binding["metadata"].setdefault("annotations", {})[ORPHANED] = ",".join(uids)
    return binding
