"""Bring one resource's copy in one member to what the hub says, and report on it."""

from restow.interpreter.builtin.apps import TEMPLATE_GENERATION
from restow.interpreter.operations import InterpretError
from restow.model.errors import RestowError
from restow.policy.shares import is_suspended
from restow.propagator.applying import Applier
from restow.propagator.case import Case
from restow.propagator.hub import Hub
from restow.propagator.leaving import follow_deletion, leave
from restow.propagator.member import PENDING, Member, Report, Terms
from restow.propagator.objects import NAMESPACE, Item, Ref
from restow.propagator.remains import Remains
from restow.propagator.sending import Sender
from restow.runtime.queue import StaleError
from restow.runtime.tasks import running

_LOOKING_AT_ONCE = 2


class Dispatcher:
    def __init__(self, hub: Hub, member: Member) -> None:
        self._hub, self._member, self._applier = hub, member, Applier(hub, member)
        self._remains = Remains(member)
        self._sender = Sender(hub, member, self._applier, self._remains)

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
        case = Case(ref, source, cluster, bound if is_its_own else None, copy) if source else None
        is_wanted = case is not None and (
            case.share is not None or bool(member.intended.terms(ref, case.source.metadata.labels))
        )
        self._remains.follow(ref, is_wanted, is_urgent=cluster.deleting)
        is_running = copy is not None and not copy.is_deleting
        if case is None or (copy and is_running and copy.record.uid != case.source.metadata.uid):
            member.intend(ref, (), Terms())
            if copy and is_running:
                await follow_deletion(hub, member, ref, bound, copy)
            else:
                self._forget(ref)
            return
        try:
            problem = await self._bring(case)
        except StaleError:
            raise
        except RestowError as error:
            if ref not in member.reports or member.reports[ref].problem != str(error):
                self._complain(case.source, str(error))
            await self._report(case, str(error))
            raise
        await self._report(case, problem)

    async def _bring(self, case: Case) -> str:
        """Gives why the copy is not as it should be, or nothing."""
        hub, member, bound = self._hub, self._member, case.bound
        # A binding that no policy claims is left as it is, and so are its copies.
        if bound and case.share is not None and bound.metadata.labels:
            is_current = bound.orders.source in ("", hub.content(case.source))
            return await self._sender.send_share(case, bound) if is_current else PENDING
        member.intend(case.ref, (), Terms())
        if bound and is_suspended(bound.view, member.name):
            return ""
        if terms := member.intended.terms(case.ref, case.source.metadata.labels):
            return await self._sender.send_along(case, terms)
        if case.share is not None:
            return "" if case.copy else "no policy selects it"
        if case.copy and not case.copy.is_deleting and case.ref.kind == NAMESPACE:
            return await self._sender.send_along(case, set())
        if case.copy:
            await leave(hub, member, case, case.copy)
        return ""

    async def _report(self, case: Case, problem: str) -> None:
        member, interpreter = self._member, self._hub.interpreter
        basis = case.share, self._hub.content(case.source)
        # The pods of a copy that is being deleted must not count as ready.
        if (copy := member.copy(case.ref)) and not copy.is_deleting:
            tree, generation = copy.item.tree(), case.source.metadata.generation
            if not problem and case.bound and case.bound.metadata.labels:
                # A copy that needed no change stands for the hub's latest generation too.
                tree["metadata"]["annotations"][TEMPLATE_GENERATION] = str(generation)
            try:
                healthy = None if problem else await interpreter.healthy(tree) is not False
                status = await interpreter.reflect_status(tree)
            except InterpretError as error:  # or a move would trust the last report
                member.report(case.ref, Report(basis, problem or str(error), None, None))
                raise
            member.report(case.ref, Report(basis, problem, healthy, status))
        elif problem or case.share is not None:
            member.report(case.ref, Report(basis, problem or PENDING, None, None))
        else:
            self._forget(case.ref)

    def _complain(self, source: Item, cause: str) -> None:
        message = f"Cannot apply it to {self._member.name}: {cause}"
        self._hub.events.record(source.event_subject, "SyncFailed", message, warning=True)

    def _forget(self, ref: Ref) -> None:
        self._applier.forget(ref)
        self._member.report(ref, None)
