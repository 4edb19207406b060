"""Keep the ledger of work that runs to completion, and let a member's copy follow it."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from restow.interpreter.fields import count_at
from restow.interpreter.operations import Operation, Target
from restow.kube.cache import Cache
from restow.model.meta import Object
from restow.model.placement import Strategy
from restow.model.traits import Progress
from restow.model.view import Tree, decode
from restow.policy.parts import (
    PARTS,
    Ledger,
    Sighting,
    Step,
    Work,
    advance,
    next_step,
    replicas_for,
    with_reported,
)
from restow.policy.shares import is_suspended
from restow.propagator.binding.adoption import copy_for
from restow.propagator.cleanup.removal import remove
from restow.propagator.informers.bindings import CachedBinding
from restow.propagator.informers.hub import Hub
from restow.propagator.informers.member import PENDING, Copy, CopyContext, Member
from restow.propagator.informers.record import record_of
from restow.propagator.objects import Item, Kind, Ref
from restow.runtime.queue import StaleError

_MAY_BE_THE_SAME = (
    "another hub's copy in {} may be the same work; "
    "if this hub replaces that one, set conflictResolution to Overwrite"
)


class Turn(NamedTuple):
    is_sent: bool
    """If not, the copy is neither written nor removed."""
    problem: str = ""


_WAIT = Turn(False, PENDING)


class Completion:
    """One member's side of it. Its dispatcher calls `follow` before it acts on a copy."""

    def __init__(self, hub: Hub, member: Member, peers: Mapping[str, Member]) -> None:
        self._hub, self._member, self._peers = hub, member, peers
        self._followed: dict[Kind, Cache[Item]] = {}
        self._deleted: dict[Ref, Copy] = {}
        """Copies as they were when we saw them being deleted, until the ledger has that."""

    async def follow(self, case: CopyContext) -> Turn | None:
        """None for work that does not end, and for a copy that may leave in the ordinary way."""
        hub, member, ref, bound = self._hub, self._member, case.ref, case.bound
        if bound is None:
            return Turn(False) if hub.ledgers.read(ref, case.source) else None
        if (work := await work_of(hub, case.source, bound)) is None:
            return None
        if case.share is not None:
            await member.sent_kinds.register(case.source.resource)
        if ref.kind in member.copies.caches:
            self._watch_deletions(ref.kind)
            if not member.knows(ref.kind, ref):
                return _WAIT
        before = hub.ledgers.read(ref, case.source)
        begun = before or await self._begin(case, bound, work)
        copies, doubtful = await self._copies(case, bound, begun)
        deleted = self._deleted.get(ref)
        last = None
        if deleted and deleted.record.uid == case.source.metadata.uid:
            last = replace(await sighting(hub, deleted.item), is_deleting=True)
        if member.copy(ref) != case.copy:
            raise StaleError("the copy has changed")
        ledger = advance(begun, work, member.name, copies, last)
        step = next_step(ledger, work, member.name, copies.get(member.name))
        is_starting = step is Step.REPLACE or (step is Step.SEND and member.name not in copies)
        if is_starting and doubtful:
            return Turn(False, _MAY_BE_THE_SAME.format(", ".join(doubtful)))
        if step is Step.HOLD and member.name in copies and not case.copy and bound.orders.overwrite:
            step = Step.SEND  # to take another hub's copy over, so that it follows a deletion
        if ledger != begun or (before is None and (ledger.parts or ledger.finished)):
            await hub.ledgers.store(ref, case.source, ledger)
            member.queue.add(ref)
            raise StaleError("the ledger has changed")
        if self._deleted.get(ref) is deleted:
            self._deleted.pop(ref, None)
        return await self._take(step, case, bound, is_starting)

    def forget(self, ref: Ref) -> None:
        """Call it when the resource has gone from the hub."""
        self._deleted.pop(ref, None)

    async def _take(
        self, step: Step, case: CopyContext, bound: CachedBinding, is_starting: bool
    ) -> Turn | None:
        if step is Step.RELEASE or not bound.metadata.labels:
            return None if step is Step.RELEASE else Turn(False)
        if step is Step.SEND and await self._awaits_room(case, bound):
            return _WAIT
        if is_starting:  # a new leader's cache may be behind what the last one stored
            now = decode(await self._hub.api.get(case.source.resource, case.ref.key), Object)
            if now.metadata.annotations.get(PARTS) != case.source.metadata.annotations[PARTS]:
                raise StaleError("the ledger has changed")
        if step is Step.REPLACE and case.copy:
            if is_suspended(bound.view, self._member.name):
                return Turn(False, "dispatching is suspended")
            await remove(self._member, case.ref, case.copy)
            return _WAIT
        return Turn(step is Step.SEND)

    async def _awaits_room(self, case: CopyContext, bound: CachedBinding) -> bool:
        """Suspended work holds no room, so it resumes only once the scheduler has found some."""
        run = bound.view.state.run
        if not (run and run.suspended and bound.view.is_workload):
            return False
        return not (await self._hub.interpreter.traits(case.source.tree())).suspended

    async def _begin(self, case: CopyContext, bound: CachedBinding, work: Work) -> Ledger:
        """Work may be under way with no ledger, as after an upgrade or `kubectl replace`."""
        interpreter, tree = self._hub.interpreter, case.source.tree()
        progress, reported = await interpreter.progress(tree), {}
        is_inherited = progress is Progress.NOT_STARTED and bound.orders.orphaned
        entries = bound.tree().get("status", {}).get("aggregatedStatus", ())
        for entry in () if is_inherited else entries:  # those of a forerunner of the same name
            status = entry.get("status")
            there = await interpreter.progress(tree | {"status": status or {}})
            if there is not Progress.NOT_STARTED:
                reported[entry["clusterName"]] = Sighting("", there, status=status)
        return with_reported(Ledger(finished=progress is Progress.FINISHED), work, reported)

    async def _copies(
        self, case: CopyContext, bound: CachedBinding, ledger: Ledger
    ) -> tuple[dict[str, Sighting], list[str]]:
        """This member's, and any other that the ledger lacks, as on a restored hub.

        Also the members where another hub's copy may or may not be this very work.
        """
        hub, found, doubtful = self._hub, {}, []
        known = {part.uid for part in ledger.parts}
        for name in sorted({self._member.name, *hub.whereabouts.get(case.ref, ())}):
            peer = self._peers.get(name)
            if not (copy := peer and copy_for(hub, peer, case.ref, case.source.metadata.uid)):
                continue
            is_known = copy.item.metadata.uid in known
            is_ours = is_known or copy.record.hub == hub.identity
            if not (is_ours or (name in bound.shares and bound.orders.overwrite)):
                doubtful += [name] if name in bound.shares else []
            elif peer is self._member or not is_known:
                found[name] = await sighting(hub, copy.item)
        return found, doubtful

    def _watch_deletions(self, kind: Kind) -> None:
        """An operator may delete a copy the moment that it finishes, before our next look."""
        hub, cache = self._hub, self._member.copies.caches[kind]

        def changed(old: Item | None, new: Item | None) -> None:
            if old and not new and cache.watch.failure is None:  # a new list cannot tell its end
                ref = Ref(kind, old.metadata.key)
                source = hub.resources.living(ref)
                record = record_of(hub.identity, ref, old.metadata)
                if record and source and PARTS in source.metadata.annotations:
                    self._deleted[ref] = Copy(old, record)

        if self._followed.get(kind) is not cache:
            self._followed[kind] = cache
            cache.subscribe(changed)


async def work_of(hub: Hub, source: Item, bound: CachedBinding) -> Work | None:
    """None unless the resource runs to completion."""
    interpreter, binding = hub.interpreter, bound.view
    target = Target(source.resource.api_version, source.resource.kind)
    if not interpreter.may_run_to_completion(target):
        return None
    traits = await interpreter.traits(tree := source.tree())
    if not traits.runs_to_completion:
        return None
    placement = binding.spec.placement
    is_divisible = binding.has_replicas and interpreter.tier(target, Operation.REVISE)
    is_divided = placement is not None and placement.strategy is not Strategy.DUPLICATED
    run = binding.state.run  # the scheduler changes no share for an edit of the strategy
    return Work(
        bound.shares,
        divided=run.divided if run and run.parts else is_divided,
        completions=count_at(tree, "spec.completions"),
        indivisible=traits.indivisible or not is_divisible,
    )


async def sighting(hub: Hub, copy: Item) -> Sighting:
    tree = copy.tree()
    status = await hub.interpreter.reflect_status(tree)
    return Sighting(
        copy.metadata.uid,
        await hub.interpreter.progress(tree),
        count_at(tree, "spec.completions"),
        status if isinstance(status, dict) else None,
        copy.metadata.deletion_timestamp is not None,
    )


async def fit_to_part(hub: Hub, tree: Tree, case: CopyContext, bound: CachedBinding) -> Tree:
    """The copy with its part's completions, and with enough replicas to finish them."""
    ledger = hub.ledgers.read(case.ref, case.source)
    part = ledger.latest(case.cluster.name) if ledger else None
    work = await work_of(hub, case.source, bound) if part else None
    if not (ledger and part and work):
        return tree
    interpreter = hub.interpreter
    if bound.view.has_replicas and interpreter.tier(Target.of(tree), Operation.REVISE):
        there = case.copy and await interpreter.replicas(case.copy.item.tree())
        wanted, running = bound.view.spec.replicas, there.count if there else 0
        if (count := replicas_for(ledger, work, part, wanted, running)) != case.share:
            tree = await interpreter.revise(tree, count)
    if part.completions is not None:
        tree = tree | {"spec": tree["spec"] | {"completions": part.completions}}
    return interpreter.without_time_to_live(tree)
