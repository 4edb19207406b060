"""Reconcile the copy of one resource in one member, and report the result."""

import dataclasses

from msgspec.structs import replace

from restow.interpreter.builtin.apps import TEMPLATE_GENERATION
from restow.interpreter.operations import InterpretError
from restow.model.binding import PENDING
from restow.model.errors import RestowError
from restow.propagator.binding.adoption import awaits_adoption
from restow.propagator.cleanup import decision
from restow.propagator.cleanup.availability import available_toward_share, count_available
from restow.propagator.cleanup.decision import Keep, SourceState
from restow.propagator.cleanup.removal import TerminatingCopies
from restow.propagator.execution.applier import Applier
from restow.propagator.execution.jobs import JobTracker
from restow.propagator.execution.sender import Sender, wait_for_old_cron_job
from restow.propagator.informers.hub import CachedBinding
from restow.propagator.informers.member import Copy, CopyContext, Member, Report
from restow.propagator.informers.record import RECORD
from restow.propagator.objects import Item, Ref
from restow.runtime.queue import StaleError
from restow.runtime.tasks import running

_DELETION_WORKERS = 2
_JOBS_RUNNING = "it is suspended, and stays until the jobs that it started have finished"


class Dispatcher:
    """Works one member's queue. A "problem" says why a copy is not in sync, and is "" if it is."""

    def __init__(self, member: Member) -> None:
        self._hub, self._member, self._jobs = member.hub, member, JobTracker(member)
        self._applier, self._terminating = Applier(member), TerminatingCopies(member)
        self._sender = Sender(member, self._applier, self._terminating)
        self._reported: dict[Ref, str] = {}
        """The resourceVersion of each copy at its last report, to skip the echo of our writes."""

    async def run(self) -> None:
        deletions = self._terminating.queue.run(self._terminating.reconcile, _DELETION_WORKERS)
        async with running(deletions):
            await self._member.queue.run(self.reconcile)

    async def reconcile(self, ref: Ref) -> None:
        hub, member = self._hub, self._member
        cluster = hub.cluster(member.name)
        if not (cluster and member.reachable and hub.resources.check_synced(ref, member.queue)):
            return
        source, binding, copy = hub.resources.living(ref), hub.binding(ref), member.copy(ref)
        if self._awaits_list(ref, source):
            return
        own = binding if source and binding and binding.is_of(source.metadata.uid) else None
        ctx = CopyContext(ref, source, cluster, own, copy) if source else None
        is_wanted = ctx is not None and self._is_wanted(ctx)
        self._terminating.update(ref, is_wanted, cluster.deleting and not (ctx and ctx.is_purged))
        live = copy if copy and not copy.is_deleting else None
        state = decision.source_state(hub, ref, ctx, live, is_wanted) if live else None
        member.mark_stray(ref, state is SourceState.UNKNOWN)

        if live and state is SourceState.DELETED:
            self._stop_sending(ref)
            await decision.handle_deleted_resource(member, ref, binding, live)
        elif ctx is None or state is SourceState.UNKNOWN:
            self._stop_sending(ref)
            self._forget(ref)
        elif live and ref in member.queue.in_sync and self._applier.is_unchanged(ctx, live.item):
            if live.item.metadata.resource_version != self._reported.get(ref):
                await self._report(ctx, "")  # only the copy's status has changed
        else:
            await self._sync_and_report(ctx, live)

    async def _sync(self, ctx: CopyContext) -> str:
        """Write, keep or delete the copy of a resource that is on the hub. Return the problem."""
        member, binding = self._member, ctx.binding
        if awaits_adoption(member, ctx):
            return PENDING
        job = await self._jobs.decide(ctx)
        if job or ctx.share is None:  # a change of its status may change what happens next
            member.queue.in_sync.discard(ctx.ref)
        if job and not job.send:
            member.require_deps(ctx.ref, ())
            return job.problem
        if binding and binding.is_claimed and (ctx.share is not None or job):
            return await self._sync_share(ctx, binding)
        member.require_deps(ctx.ref, ())
        return await self._sync_without_share(ctx)

    async def _sync_share(self, ctx: CopyContext, binding: CachedBinding) -> str:
        if binding.details.source_digest not in ("", self._hub.content(ctx.source)):
            return PENDING  # the binding has yet to catch up with an edit of the resource
        problem = await wait_for_old_cron_job(self._member, ctx, binding)
        return problem or await self._sender.send_share(ctx, binding)

    async def _sync_without_share(self, ctx: CopyContext) -> str:
        member, sender = self._member, self._sender
        match await decision.reason_to_keep(member, ctx):
            case Keep.DEPENDENCY | Keep.NAMESPACE:
                return await sender.send_without_share(ctx)
            case Keep.NO_POLICY if not ctx.copy:
                return "no policy selects it"
            case Keep.JOBS_RUNNING if ctx.binding:
                return await sender.send_share(ctx, ctx.binding, suspended=True) or _JOBS_RUNNING
            case None if ctx.copy:
                return await decision.handle_lost_share(member, ctx, ctx.copy)
        return ""  # There is no copy, or it is suspended or has no policy, and is left as it is.

    async def _sync_and_report(self, ctx: CopyContext, live: Copy | None) -> None:
        member, ref, problem = self._member, ctx.ref, PENDING
        member.queue.in_sync.add(ref)  # any change on the hub from now on removes it again
        try:
            if live and not self._hub.history.has(live.record.checkpoint):
                ctx = await self._with_checkpoint(ctx, live)
            problem = await self._sync(ctx)
        except StaleError:
            raise
        except RestowError as error:
            if ref not in member.reports or member.reports[ref].problem != str(error):
                self._warn(ctx.source, str(error))
            await self._report(ctx, str(error))
            raise
        finally:
            if problem:
                member.queue.in_sync.discard(ref)
        await self._report(ctx, problem)

    def _awaits_list(self, ref: Ref, source: Item | None) -> bool:
        """Whether the member's copies of this kind have yet to be listed."""
        member = self._member
        if ref.kind not in member.copies.caches or member.check_listed(ref.kind, ref):
            return False
        if source and (error := member.list_errors.get(ref.kind)):
            self._warn(source, f"it cannot list this kind: {error}")
        return True

    def _is_wanted(self, ctx: CopyContext) -> bool:
        required, labels = self._member.required_deps, ctx.source.metadata.labels
        return ctx.share is not None or bool(required.lookup(ctx.ref, labels))

    def _stop_sending(self, ref: Ref) -> None:
        self._member.require_deps(ref, ())
        self._jobs.forget(ref)

    async def _with_checkpoint(self, ctx: CopyContext, copy: Copy) -> CopyContext:
        """Record on the copy that the hub has its resource, so that a deletion will reach it."""
        hub, uid = self._hub, ctx.source.metadata.uid
        await hub.resources.confirm_living(ctx.ref, uid)  # our cache may predate a restore
        record = replace(copy.record, uid=uid, checkpoint=await hub.history.checkpoint(uid))
        patch = {"metadata": {"annotations": {RECORD: str(record)}}}
        await self._member.patch_copy(ctx.ref, copy, patch)
        return dataclasses.replace(ctx, copy=self._member.copy(ctx.ref))

    async def _report(self, ctx: CopyContext, problem: str) -> None:
        hub, member, interpreter = self._hub, self._member, self._hub.interpreter
        inputs = ctx.share, self._hub.content(ctx.source)
        # The pods of a copy that is being deleted must not count as ready.
        if (copy := member.copy(ctx.ref)) and not copy.is_deleting:
            tree, generation = copy.item.tree(), ctx.source.metadata.generation
            if not problem and ctx.binding and ctx.binding.is_claimed:
                # A copy that needed no change stands for the hub's latest generation too.
                tree["metadata"]["annotations"][TEMPLATE_GENERATION] = str(generation)
            try:
                healthy = await interpreter.healthy(tree, ctx.source.tree) is not False
                status = await interpreter.reflect_status(tree)
                available = 0
                if ctx.binding:
                    available = await count_available(hub, ctx.binding.view, tree, status, healthy)
                if not problem:
                    available = await available_toward_share(hub, ctx, tree, available)
            except InterpretError as error:  # replace the last report, which a move would trust
                self._publish(ctx, Report(inputs, problem or str(error), None, None))
                raise
            self._reported[ctx.ref] = copy.item.metadata.resource_version
            report = Report(inputs, problem, None if problem else healthy, status, available)
            self._publish(ctx, report)
        elif problem or ctx.share is not None:
            self._publish(ctx, Report(inputs, problem or PENDING, None, None))
        else:
            self._forget(ctx.ref)

    def _publish(self, ctx: CopyContext, report: Report) -> None:
        """Drop the report if the resource was replaced by another of its name meanwhile."""
        source = self._hub.resources.get(ctx.ref)
        if source and source.metadata.uid == ctx.source.metadata.uid:
            self._member.report(ctx.ref, report)

    def _warn(self, source: Item, cause: str) -> None:
        message = f"Cannot apply it to {self._member.name}: {cause}"
        self._hub.events.record(source.event_subject, "SyncFailed", message, warning=True)

    def _forget(self, ref: Ref) -> None:
        self._applier.forget(ref)
        self._reported.pop(ref, None)
        self._member.queue.in_sync.discard(ref)
        self._member.report(ref, None)
