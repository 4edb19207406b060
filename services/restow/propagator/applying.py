"""Write a copy into a member, unless it is already as it should be."""

import time
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from restow.interpreter.builtin.apps import TEMPLATE_GENERATION
from restow.kube.errors import ConflictError, NotFoundError
from restow.kube.resources import NAMESPACES
from restow.model.errors import RestowError
from restow.model.meta import Key, Object
from restow.model.view import Tree
from restow.propagator.case import Case
from restow.propagator.drift import has_marks, looks_untouched, merged
from restow.propagator.hub import Hub
from restow.propagator.member import Member
from restow.propagator.metrics import MEMBER_WRITES
from restow.propagator.objects import NAMESPACE, Item, Ref, body, digest, storing
from restow.propagator.record import HUB_LABEL, MANAGED_LABEL, RECORD, Record, record_of
from restow.propagator.rendering import new_record, render
from restow.runtime.queue import StaleError

_SKIP_NAMESPACE = "namespace.karmada.io/skip-auto-propagation"
_BETWEEN_REPAIRS = 2.0


@dataclass(frozen=True, slots=True)
class Order:
    """One copy as it should be."""

    case: Case
    tree: Tree
    record: Record
    overwrite: bool = False


class Applier:
    def __init__(self, hub: Hub, member: Member) -> None:
        self._hub, self._member = hub, member
        self._accepted: dict[Ref, str] = {}
        """The digest of each body as the member stored it, after its defaults and webhooks."""
        self._next_repair: dict[Ref, float] = {}
        self._refused: set[Ref] = set()

    def forget(self, ref: Ref) -> None:
        self._accepted.pop(ref, None)
        self._next_repair.pop(ref, None)
        self._refused.discard(ref)

    async def is_applied(self, order: Order) -> bool:
        ref, copy = order.case.ref, order.case.copy
        if not copy or not _is_same(copy.record, order.record):
            return False
        observed = copy.item.tree()
        if ref not in self._accepted:
            desired = await self._hub.interpreter.retain(order.tree, observed)
            if not looks_untouched(desired, copy.item.tree(managed_fields=True)):
                return False
            self._accepted[ref] = digest(body(observed))
        if self._accepted[ref] != digest(body(observed)):
            return False
        return has_marks(order.tree, observed) or has_marks(
            await self._hub.interpreter.retain(order.tree, observed), observed
        )

    async def apply(self, order: Order) -> None:
        """A create cannot overwrite and an update names its version, so no race harms others'."""
        ref, resource = order.case.ref, order.case.source.resource
        if order.case.copy:
            return await self._update(order, order.case.copy.item)
        if ref not in self._refused:
            with suppress(ConflictError):
                return self._wrote(ref, await self._create(order), "create")
        self._refused.discard(ref)
        if (raw := await self._member.api.find(resource, ref.key)) is None:
            raise StaleError(f"{ref} has just gone")
        return await self._update(order, storing(resource, Object).read(raw))

    async def _update(self, order: Order, there: Item) -> None:
        ref, observed = order.case.ref, there.tree()
        previous = record_of(self._hub.identity, ref, there.metadata)
        if previous is None and not order.overwrite:
            self._refused.add(ref)
            raise RestowError(
                "it is already there, and Restow did not create it; "
                "to take it over, set the policy's conflictResolution to Overwrite"
            )
        is_repair = previous is not None and _is_same(previous, order.record)
        # A controller in the member may be changing it back each time.
        if is_repair and time.monotonic() < self._next_repair.get(ref, 0):
            raise StaleError(f"{ref} was repaired a moment ago")
        if previous and not previous.digest:  # the zero is ours, and no count for it to retain
            observed["spec"]["replicas"] = order.tree["spec"].get("replicas", 1)
        desired = await self._hub.interpreter.retain(order.tree, observed)
        tree = _marked(merged(desired, observed, previous), order)
        written = await self._member.api.replace(there.resource, tree)
        if is_repair:
            self._next_repair[ref] = time.monotonic() + _BETWEEN_REPAIRS
        self._wrote(ref, written, "repair" if is_repair else "update")

    def _wrote(self, ref: Ref, written: bytes, action: str) -> None:
        MEMBER_WRITES.labels(self._member.name, action).inc()
        item = self._member.copies.caches[ref.kind].observe(written)
        self._accepted[ref] = digest(body(item.tree()))

    async def _create(self, order: Order) -> bytes:
        resource, tree = order.case.source.resource, _marked(order.tree, order)
        try:
            return await self._member.api.create(resource, tree)
        except NotFoundError as error:
            if not str(error).startswith("namespaces "):
                raise RestowError(f"the member does not serve {resource}") from None
            await self._create_namespace(order.case)
            return await self._member.api.create(resource, tree)

    async def _create_namespace(self, inside: Case) -> None:
        ref = Ref(NAMESPACE, Key("", inside.ref.key.namespace))
        if (source := self._hub.resources.living(ref)) is None:
            raise StaleError(f"the hub has no {ref}")
        if source.metadata.labels.get(_SKIP_NAMESPACE) == "true":
            raise RestowError(f"the member has no {ref}, which has the label {_SKIP_NAMESPACE}")
        tree = render(self._hub, case := Case(ref, source, inside.cluster))
        order = Order(case, tree, new_record(self._hub, case, tree))
        with suppress(ConflictError):
            await self._member.api.create(NAMESPACES, _marked(tree, order))


def _is_same(old: Record, new: Record) -> bool:
    """A change of policy alone is no reason to write."""
    return replace(old, policy=new.policy) == new


def _marked(tree: Tree, order: Order) -> Tree:
    metadata = tree["metadata"]
    labels = (metadata.get("labels") or {}) | {HUB_LABEL: order.record.hub, MANAGED_LABEL: "true"}
    annotations = (metadata.get("annotations") or {}) | {RECORD: str(order.record)}
    if generation := order.case.source.metadata.generation:
        annotations[TEMPLATE_GENERATION] = str(generation)
    return tree | {"metadata": metadata | {"labels": labels, "annotations": annotations}}
