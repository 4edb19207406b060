"""Send a resource to a member: for its own share, or because something there needs it."""

from collections.abc import Collection

from msgspec.structs import replace

from restow.interpreter.operations import Operation, Target
from restow.model.binding import Binding
from restow.model.view import Tree, decode
from restow.policy.adoption import origin_in
from restow.policy.shares import is_suspended
from restow.propagator.cleanup.availability import UNREPLACED, Replacements
from restow.propagator.cleanup.garbage_collection import Remains
from restow.propagator.execution.applier import Applier, Order
from restow.propagator.execution.jobs import fit_to_part
from restow.propagator.execution.rendering import (
    enlarge,
    needs_of,
    new_record,
    render,
    render_share,
)
from restow.propagator.informers.bindings import CachedBinding
from restow.propagator.informers.dependencies import Need
from restow.propagator.informers.hub import Hub
from restow.propagator.informers.member import PENDING, CopyContext, Member, Peers, Terms
from restow.propagator.informers.record import Record
from restow.runtime.queue import StaleError

_CONFLICT_RESOLUTION = "work.karmada.io/conflict-resolution"
_UNCONFIRMED = "waiting for the scheduler before it shrinks"


class Sender:
    """Each method gives why the copy is not as it should be, or nothing."""

    def __init__(
        self,
        hub: Hub,
        member: Member,
        peers: Peers,
        applier: Applier,
        remains: Remains,
        replacements: Replacements,
    ) -> None:
        self._hub, self._member, self._applier, self._remains = hub, member, applier, remains
        self._peers, self._replacements = peers, replacements

    async def send_share(
        self, case: CopyContext, bound: CachedBinding, *, suspended: bool = False
    ) -> str:
        hub, binding, orders = self._hub, bound.view, bound.orders
        if problem := await self._prepare(case):
            return problem
        terms, obstacle = Terms(orders.overwrite, orders.preserve), _obstacle(case, binding)
        overwrite = _may_overwrite(case, [terms])
        tree = await render_share(hub, self._peers, case, bound)
        if kept := await self._to_keep(case, bound, tree, overwrite):
            tree = await enlarge(hub, case, bound, tree, kept)
        tree = await fit_to_part(hub, tree, case, bound)
        if suspended:
            tree = tree | {"spec": tree["spec"] | {"suspend": True}}
        needs = await needs_of(hub, case.ref, tree, binding) if orders.with_needs else ()
        self._member.intend(case.ref, () if obstacle else needs, terms)
        record = replace(
            await self._new_record(case, tree),
            policy=binding.policy,
            preserve=terms.preserve,
            origin=origin_in(bound.metadata, case.cluster.metadata, kept or case.share or 0),
        )
        record = replace(record, needs=(*needs, *await self._still_needed(case, record, needs)))
        order = Order(case, tree, record, overwrite)
        if not await self._applier.is_applied(order):
            if obstacle:
                return obstacle
            if case.copy and not hub.bindings_for(case.ref).watch.live:
                raise StaleError("the hub's bindings may have changed unseen")
            await self._applier.apply(order)
        return (UNREPLACED if bound.may_shrink else _UNCONFIRMED) if kept else ""

    async def send_along(self, case: CopyContext, needed_on: Collection[Terms]) -> str:
        if problem := await self._prepare(case):
            return problem
        tree = await render(self._hub, case)
        record = replace(
            await self._new_record(case, tree),
            is_dependency=bool(needed_on),
            preserve=any(terms.preserve for terms in needed_on),
        )
        order = Order(case, tree, record, _may_overwrite(case, needed_on))
        if not await self._applier.is_applied(order):
            await self._applier.apply(order)
        return ""

    async def _new_record(self, case: CopyContext, tree: Tree) -> Record:
        checkpoint = case.copy.record.checkpoint if case.copy else None
        checkpoint = checkpoint or await self._hub.history.checkpoint(case.source.metadata.uid)
        return replace(new_record(self._hub, case, tree), checkpoint=checkpoint)

    async def _to_keep(
        self, case: CopyContext, bound: CachedBinding, tree: Tree, overwrite: bool
    ) -> int:
        """The replicas that cannot go yet, if they are more than `tree` has. Otherwise 0."""
        interpreter, origin = self._hub.interpreter, case.copy and case.copy.record.origin
        if origin and 0 < origin.share <= (case.share or 0):
            return 0
        if not (bound.view.has_replicas and interpreter.tier(Target.of(tree), Operation.REVISE)):
            return 0
        if (there := await self._there(case, overwrite)) is None:
            return 0
        wanted, running = await interpreter.replicas(tree), await interpreter.replicas(there)
        if not (wanted and running and running.count > wanted.count):
            return 0
        keep = running.count
        if bound.may_shrink:
            keep = min(keep, await self._replacements.to_keep(case, bound, there))
        return keep if keep > wanted.count else 0

    async def _there(self, case: CopyContext, overwrite: bool) -> Tree | None:
        """The copy, or else the member's own object that is about to be taken over."""
        if case.copy or not overwrite:
            return case.copy.item.tree() if case.copy else None
        raw = await self._member.api.find(case.source.resource, case.ref.key)
        return decode(raw, dict) if raw else None

    async def _prepare(self, case: CopyContext) -> str:
        await self._member.sent_kinds.register(case.source.resource)
        if not self._member.knows(case.ref.kind, case.ref):
            return PENDING
        if self._member.copy(case.ref) != case.copy:
            raise StaleError("the member's copies were listed in the meantime")
        if case.copy.is_deleting if case.copy else case.ref in self._remains:
            return "the member is still deleting an earlier copy"
        return ""

    async def _still_needed(
        self, case: CopyContext, new: Record, needs: Collection[Need]
    ) -> list[Need]:
        """The pods of an earlier template need theirs until the rollout is done."""
        if case.copy is None:
            return []
        earlier = [need for need in case.copy.record.needs if need not in needs]
        if earlier:
            self._member.queue.settled.discard(case.ref)
        if earlier and case.copy.record.digest == new.digest:
            is_rolling = await self._hub.interpreter.healthy(case.copy.item.tree()) is False
            return earlier if is_rolling else []
        return earlier


def _may_overwrite(case: CopyContext, terms: Collection[Terms]) -> bool:
    choice = case.source.metadata.annotations.get(_CONFLICT_RESOLUTION)
    return choice == "overwrite" if choice else any(each.overwrite for each in terms)


def _obstacle(case: CopyContext, binding: Binding) -> str:
    if is_suspended(binding, case.cluster.name):
        return "dispatching is suspended"
    for task in binding.spec.graceful_eviction_tasks:
        if task.purge_mode == "Directly":
            return f"waiting for the copy in {task.from_cluster} to go"
    return ""
