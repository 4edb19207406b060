"""Bring one resource's copy in one member to what the hub says, and report on it."""

import dataclasses

from msgspec.structs import replace

from restow.interpreter.builtin.apps import TEMPLATE_GENERATION
from restow.interpreter.operations import InterpretError
from restow.model.errors import RestowError
from restow.policy.shares import is_suspended
from restow.propagator.binding.adoption import awaits_adoption
from restow.propagator.cleanup.availability import Replacements, available_by, share_covered
from restow.propagator.cleanup.decision import follow_deletion, leave
from restow.propagator.cleanup.garbage_collection import Remains
from restow.propagator.execution.applier import Applier
from restow.propagator.execution.cron_jobs import JOBS_RUNNING, awaits_its_jobs, why_not_yet
from restow.propagator.execution.jobs import Completion
from restow.propagator.execution.sender import Sender
from restow.propagator.informers.hub import Hub
from restow.propagator.informers.member import (
    PENDING,
    Copy,
    CopyContext,
    Member,
    Peers,
    Report,
    Terms,
)
from restow.propagator.informers.record import RECORD
from restow.propagator.objects import NAMESPACE, Item, Ref
from restow.runtime.queue import StaleError
from restow.runtime.tasks import running

_LOOKING_AT_ONCE = 2


class Dispatcher:
    def __init__(self, hub: Hub, member: Member, peers: Peers) -> None:
        self._hub, self._member, self._applier = hub, member, Applier(hub, member)
        self._remains, self._replacements = Remains(member), Replacements(hub, member, peers)
        self._sender = Sender(hub, member, peers, self._applier, self._remains, self._replacements)
        self._peers, self._completion = peers, Completion(hub, member, peers.connected)
        self._reported: dict[Ref, str] = {}
        """The version of each copy that was last reported. Our own writes come back as changes."""

    async def run(self) -> None:
        async with running(self._remains.queue.run(self._remains.reconcile, _LOOKING_AT_ONCE)):
            await self._member.queue.run(self.reconcile)

    async def reconcile(self, ref: Ref) -> None:
        hub, member = self._hub, self._member
        cluster = hub.cluster(member.name)
        if not (cluster and member.reachable and hub.resources.known(ref, member.queue)):
            return
        source, bound, copy = hub.resources.living(ref), hub.binding(ref), member.copy(ref)
        if ref.kind in member.copies.caches and not member.knows(ref.kind, ref):
            if source and (why := member.unlisted.get(ref.kind)):
                self._complain(source, f"it cannot list this kind: {why}")
            return
        is_its_own = source and bound and bound.is_of(source.metadata.uid)
        case = (
            CopyContext(ref, source, cluster, bound if is_its_own else None, copy)
            if source
            else None
        )
        is_wanted = case is not None and (
            case.share is not None or bool(member.intended.terms(ref, case.source.metadata.labels))
        )
        is_urgent = cluster.deleting and not (case and case.is_purged)
        self._remains.follow(ref, is_wanted, is_urgent)
        alive = copy if copy and not copy.is_deleting else None
        is_absent = alive and not (source and source.metadata.uid == alive.record.uid)
        is_deleted = alive and is_absent and hub.history.has(alive.record.checkpoint)
        # A resource that was applied again after a restore takes over the copy of its name.
        has_heir = case and (is_wanted or case.bound or ref.kind == NAMESPACE)
        member.mark_stray(ref, bool(is_absent and not (is_deleted or has_heir)))
        if case is None or is_deleted or ref in member.strays:
            member.intend(ref, (), Terms())
            self._completion.forget(ref)
            if alive and is_deleted:
                await follow_deletion(hub, member, ref, bound, alive)
            else:
                self._forget(ref)
            return
        settled = member.queue.settled
        if alive and ref in settled and self._applier.is_as_accepted(case, alive.item):
            if alive.item.metadata.resource_version != self._reported.get(ref):
                await self._report(case, "")
            return
        settled.add(ref)  # until something changes meanwhile, or it turns out not to be sent
        problem = PENDING
        try:
            if alive and not hub.history.has(alive.record.checkpoint):
                case = await self._with_checkpoint(case, alive)
            problem = await self._bring(case)
        except StaleError:
            raise
        except RestowError as error:
            if ref not in member.reports or member.reports[ref].problem != str(error):
                self._complain(case.source, str(error))
            await self._report(case, str(error))
            raise
        finally:
            if problem:
                settled.discard(ref)
        await self._report(case, problem)

    async def _with_checkpoint(self, case: CopyContext, copy: Copy) -> CopyContext:
        """Note on the copy that the hub has its resource, so that a later deletion is followed."""
        hub, uid = self._hub, case.source.metadata.uid
        await hub.resources.confirm_living(case.ref, uid)  # our cache may predate a restore
        record = replace(copy.record, uid=uid, checkpoint=await hub.history.checkpoint(uid))
        await self._member.patch_copy(
            case.ref, copy, {"metadata": {"annotations": {RECORD: str(record)}}}
        )
        return dataclasses.replace(case, copy=self._member.copy(case.ref))

    async def _bring(self, case: CopyContext) -> str:
        """Gives why the copy is not as it should be, or nothing."""
        hub, member, bound = self._hub, self._member, case.bound
        if awaits_adoption(hub, member, self._peers, case):
            return PENDING
        turn = await self._completion.follow(case)
        if turn or case.share is None:  # then its status can decide what happens next
            member.queue.settled.discard(case.ref)
        if turn and not turn.is_sent:
            member.intend(case.ref, (), Terms())
            return turn.problem
        # A binding that no policy claims is left as it is, and so are its copies.
        if bound and (case.share is not None or turn) and bound.metadata.labels:
            if bound.orders.source not in ("", hub.content(case.source)):
                return PENDING
            obstacle = await why_not_yet(hub, member, self._peers, case, bound)
            return obstacle or await self._sender.send_share(case, bound)
        member.intend(case.ref, (), Terms())
        if bound and is_suspended(bound.view, member.name):
            return ""
        if terms := member.intended.terms(case.ref, case.source.metadata.labels):
            return await self._sender.send_along(case, terms)
        if case.share is not None:
            return "" if case.copy else "no policy selects it"
        if bound and await awaits_its_jobs(hub, case, bound):
            return await self._sender.send_share(case, bound, suspended=True) or JOBS_RUNNING
        if case.copy and not case.copy.is_deleting and case.ref.kind == NAMESPACE:
            return await self._sender.send_along(case, set())
        return await leave(hub, member, self._replacements, case, case.copy) if case.copy else ""

    async def _report(self, case: CopyContext, problem: str) -> None:
        member, interpreter = self._member, self._hub.interpreter
        basis = case.share, self._hub.content(case.source)
        # The pods of a copy that is being deleted must not count as ready.
        if (copy := member.copy(case.ref)) and not copy.is_deleting:
            tree, generation = copy.item.tree(), case.source.metadata.generation
            if not problem and case.bound and case.bound.metadata.labels:
                # A copy that needed no change stands for the hub's latest generation too.
                tree["metadata"]["annotations"][TEMPLATE_GENERATION] = str(generation)
            try:
                healthy = await interpreter.healthy(tree, case.source.tree) is not False
                status = await interpreter.reflect_status(tree)
                available = 0
                if case.bound:
                    available = await available_by(
                        self._hub, case.bound.view, tree, status, healthy
                    )
                if not problem:
                    available = await share_covered(self._hub, case, tree, available)
            except InterpretError as error:  # or a move would trust the last report
                self._publish(case, Report(basis, problem or str(error), None, None))
                raise
            self._reported[case.ref] = copy.item.metadata.resource_version
            self._publish(
                case, Report(basis, problem, None if problem else healthy, status, available)
            )
        elif problem or case.share is not None:
            self._publish(case, Report(basis, problem or PENDING, None, None))
        else:
            self._forget(case.ref)

    def _publish(self, case: CopyContext, report: Report) -> None:
        """The resource may have been replaced by another of its name while we worked on it."""
        source = self._hub.resources.get(case.ref)
        if source and source.metadata.uid == case.source.metadata.uid:
            self._member.report(case.ref, report)

    def _complain(self, source: Item, cause: str) -> None:
        message = f"Cannot apply it to {self._member.name}: {cause}"
        self._hub.events.record(source.event_subject, "SyncFailed", message, warning=True)

    def _forget(self, ref: Ref) -> None:
        self._applier.forget(ref)
        self._reported.pop(ref, None)
        self._member.queue.settled.discard(ref)
        self._member.report(ref, None)
