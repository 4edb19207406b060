"""Claims with no volume yet: where their storage class can make or find one."""

from collections.abc import Sequence

import msgspec
import numpy as np

from restow.capacity.layers import Layer
from restow.capacity.rules.stock import stock_of
from restow.capacity.rules.volume_topology import allowed_by
from restow.capacity.store.contents import Contents
from restow.capacity.store.free_volumes import Place
from restow.capacity.tally import Tally
from restow.model.meta import Meta
from restow.model.storage import Claim, CsiDriver, CsiNode, StorageClass

_BY_HAND = ("", "kubernetes.io/no-provisioner")


def shared(tally: Tally, claim: Claim) -> None:
    """All replicas follow the volume, which goes where the first of them does."""
    name = claim.metadata.name
    if not (storage_class := _class_of(tally, claim)):
        return
    late = storage_class.volume_binding_mode == "WaitForFirstConsumer"
    stock = stock_of(tally.contents, [claim], storage_class.metadata.name)
    if storage_class.provisioner in _BY_HAND:
        tally.keep("volume", name, stock.ids != 0, f"no free volume for the claim {name}")
    else:
        _provision(tally, storage_class, together=True)
    # A volume that is there already is taken before one is made.
    if len(stock.counts) > 1:
        tally.confine_to("volume", name, stock.ids, None if late else stock.ids != 0)
    if stock.partial or not late:
        tally.doubt("unbound-claim", f"the claim {name} has no volume yet")


def own(tally: Tally, claims: Sequence[Claim], kept: Sequence[Place]) -> None:
    """Each replica gets these claims of one class for itself. The next ones have `kept`."""
    if not (storage_class := _class_of(tally, claims[0], kept)):
        return
    if storage_class.provisioner not in _BY_HAND:
        _provision(tally, storage_class, together=False)
        return
    name = storage_class.metadata.name
    stock = stock_of(tally.contents, claims, name, kept)
    tally.keep("volume", name, stock.ids != 0, f"no free volume of class {name}")
    tally.layers.append(
        Layer("volume", name, stock.ids, np.floor_divide(stock.counts, len(claims)))
    )
    tally.strangers += tally.rivals.volumes
    if storage_class.volume_binding_mode != "WaitForFirstConsumer" and len(stock.counts) > 2:
        tally.confine_to("volume", name, stock.ids, stock.ids != 0)
    if stock.partial or len({msgspec.json.encode(claim.spec) for claim in claims}) > 1:
        tally.doubt("order", f"the count depends on which volumes of class {name} are picked")


def _class_of(tally: Tally, claim: Claim, kept: Sequence[Place] = ()) -> StorageClass | None:
    name = tally.contents.attachments.class_name(claim)
    if found := tally.contents.objects.named(StorageClass).get(name):
        return found
    # Volumes made by hand may name a class that does not exist, or none.
    if len(stock_of(tally.contents, [claim], name, kept).counts) > 1:
        return StorageClass(metadata=Meta(name))
    what = f"the storage class {name}" if name else "a default storage class"
    tally.doubt("missing-object", f"{what} is not in the member yet")
    return None


def _provision(tally: Tally, storage_class: StorageClass, together: bool) -> None:
    name, driver = storage_class.metadata.name, storage_class.driver
    objects = tally.contents.objects
    allowed = allowed_by(tally.contents.nodes, storage_class)
    tally.keep("storage-class", name, allowed, f"outside the topology of storage class {name}")
    keys = objects.derived(CsiNode, driver, lambda: _topology_keys(tally.contents, driver))
    keys = keys or sorted(
        {e.key for term in storage_class.allowed_topologies for e in term.match_label_expressions}
    )
    if storage_class.volume_binding_mode != "WaitForFirstConsumer":
        # The volume is made before the pod is scheduled, in a zone that may have no room.
        tally.confine("storage-class", keys, allowed & tally.present)
    elif together:
        tally.confine("storage-class", keys, None)
    found = objects.named(CsiDriver).get(driver)
    if found and found.spec.storage_capacity:
        tally.doubt("storage-capacity", f"the space that {driver} has left is not modelled")


def _topology_keys(contents: Contents, driver: str) -> list[str]:
    drivers = (
        each for node in contents.objects.named(CsiNode).values() for each in node.spec.drivers
    )
    return sorted({key for each in drivers if each.name == driver for key in each.topology_keys})
