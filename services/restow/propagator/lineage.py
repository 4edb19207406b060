"""Tell how a resource was deleted from its binding, also after the resource has gone.

A binding is owned by its resource. The hub's garbage collector deletes it with the resource, but
after `--cascade=orphan` it only removes the reference, whether or not a propagator is running.
"""

from restow.model.view import Tree
from restow.propagator.bound import ORPHANED, OWNER, Orders
from restow.propagator.objects import Item

_REMEMBERED = 8


def with_owner(binding: Tree, item: Item | None) -> Tree:
    """One that says to preserve the copies has no owner: it must outlast the resource."""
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


def orphaned(binding: Tree, orders: Orders, uid: str) -> Tree:
    """The binding, telling every member to leave the pods of the resource with this uid."""
    binding = with_owner(binding, None)
    uids = [*orders.orphaned, uid][-_REMEMBERED:]
    binding["metadata"].setdefault("annotations", {})[ORPHANED] = ",".join(uids)
    return binding
