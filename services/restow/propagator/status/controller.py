"""Bring what the members report to the binding, and its sum to the resource."""

import time
from collections.abc import Collection, Mapping

from restow.model.binding_status import PENDING
from restow.model.text import shorten
from restow.model.traits import NO_TRAITS
from restow.model.view import Tree
from restow.policy.shares import is_scheduled
from restow.policy.unready import unready
from restow.propagator.cluster.connections import Members
from restow.propagator.execution.jobs import work_of
from restow.propagator.informers.bindings import CachedBinding
from restow.propagator.informers.hub import Hub
from restow.propagator.informers.member import Member
from restow.propagator.objects import Item, Ref
from restow.propagator.queues import QueuesByKind
from restow.propagator.status.conditions import MAX_MESSAGE, with_verdicts
from restow.propagator.status.dependencies import Prerequisites
from restow.propagator.status.jobs import Results

_GATHER = 0.05
_PATIENCE = 1.0
_LONGEST_WAIT = 3600.0
_WRITTEN_BY_US = {"generation", "resourceTemplateGeneration"}
_HEALTH = {True: "Healthy", False: "Unhealthy", None: "Unknown"}


class Statuses:
    def __init__(self, hub: Hub, members: Members) -> None:
        self._hub, self._members = hub, members
        self.queue = QueuesByKind("statuses")
        self._first_report_at: dict[Ref, float] = {}
        self._prerequisites = Prerequisites(hub, members, self.queue)

    def reported(self, ref: Ref) -> None:
        """Members mostly answer together, and then one write serves them all."""
        self.queue.add_after(ref, _GATHER)

    def expect(self, ref: Ref) -> None:
        """A report is due. If none comes, the status must stop saying that the copy is applied."""
        self.queue.add_after(ref, _PATIENCE)

    async def reconcile(self, ref: Ref) -> None:
        hub = self._hub
        for workload in self._prerequisites.affected_by(ref):
            self.reported(workload)
        item, bound = hub.resources.living(ref), hub.binding(ref)
        if not (item and bound and bound.is_of(item.metadata.uid)):
            self._prerequisites.follow(ref, ())
            self._first_report_at.pop(ref, None)
            return
        holders = self._members.concerned_with(ref)
        self._prerequisites.follow(ref, [copy for it in holders if (copy := it.copy(ref))])
        tree = bound.tree()
        old = tree.get("status", {})
        before = {entry["clusterName"]: entry for entry in old.get("aggregatedStatus", ())}
        if not before and bound.shares and self._awaits_reports(ref, bound):
            return  # there is nothing to say yet, and nothing outdated to take back
        work, ledger = await work_of(hub, item, bound), hub.ledgers.read(ref, item)
        results = Results(hub, item, bound, work, ledger) if work and ledger else None
        placed = bound.members | (results.members if results else set())
        others = (before.keys() | {it.name for it in holders if ref in it.reports}) - placed
        names = sorted(placed | {name for name in others if self._lingers(name, ref)})
        entries = {name: await self._entry(name, item, bound, before.get(name)) for name in names}
        if results:
            await self._report_parts(results, entries, before)
        elif entries or "aggregatedStatus" in old or _is_unschedulable(bound):
            left_in = await self._left_in(
                item, [it for it in holders if it.name not in entries], ref
            )
            if left_in:  # a member without an entry makes no report when its copy has gone
                self.queue.add_after(ref, 2 * _PATIENCE)
            await self._write_binding(bound, tree, entries, names, left_in=left_in)
            if work is None:  # work that ends is summed by its parts, and it has none yet
                await self._aggregate(item, bound, list(entries.values()))

    async def _report_parts(
        self, results: Results, reported: Mapping[str, Tree], before: Mapping[str, Tree]
    ) -> None:
        hub, item, bound, ref = self._hub, results.item, results.bound, results.bound.ref
        entries = {
            name: await results.entry(it, before.get(name, {})) for name, it in reported.items()
        }
        await results.settle(entries)
        needed = [name for name in entries if not results.is_done_with(name)]
        await self._write_binding(
            bound, bound.tree(), entries, needed, is_finished=results.ledger.finished
        )
        for name in {part.member for part in results.lost}:
            if (why := entries[name]["appliedMessage"]) != before.get(name, {}).get(
                "appliedMessage"
            ):
                hub.events.record(item.event_subject, "PartLost", f"{name}: {why}", warning=True)
        if summands := await results.summands(entries):
            item = await self._aggregate(item, bound, summands)
        if (left := await results.expire(item)) is not None:
            self.queue.add_after(ref, min(left, _LONGEST_WAIT))

    def _awaits_reports(self, ref: Ref, bound: CachedBinding) -> bool:
        """Whether to wait with a binding's first status.

        One write then serves all members, and does not race with the scheduler's own status.
        """
        members = [self._members.connected.get(name) for name in bound.shares]
        silent = sum(bool(each and each.reachable and ref not in each.reports) for each in members)
        if silent == len(members):
            return True
        if silent or not (is_scheduled(bound.view) or bound.view.scheduled):
            now = time.monotonic()
            if now < self._first_report_at.setdefault(ref, now) + _PATIENCE:
                self.expect(ref)
                return True
        self._first_report_at.pop(ref, None)
        return False

    def _is_ready(self, name: str) -> bool:
        cluster = self._hub.cluster(name)
        return cluster is not None and cluster.ready

    def _lingers(self, name: str, ref: Ref) -> bool:
        """Whether a member with no share is still worth an entry."""
        member = self._members.connected.get(name)
        copy = member and member.copy(ref)
        has_left = copy.is_deleting if copy else self._members.lacks(name, ref)
        return self._is_ready(name) and not has_left

    async def _left_in(self, item: Item, unplaced: list[Member], ref: Ref) -> list[str]:
        """The members that are not ready, and have a copy of what must never run twice over."""
        names = sorted(it.name for it in unplaced if it.copy(ref) and not self._is_ready(it.name))
        traits = await self._hub.interpreter.traits(item.tree()) if names else NO_TRAITS
        return names if traits.ordered or traits.starts_jobs else []

    async def _entry(
        self, name: str, item: Item, bound: CachedBinding, before: Tree | None
    ) -> Tree:
        member = self._members.connected.get(name)
        report = member.reports.get(bound.ref) if member else None
        if report is None and before:  # after a restart, what was known stands until we know more
            entry = dict(before)
        else:
            current = self._members.current_report(name, bound.ref, item, bound)
            problem = current.problem if current else PENDING
            health = _HEALTH[current.healthy if current else None]
            entry = {"clusterName": name, "applied": not problem, "health": health}
            if member and not problem and name in bound.shares:
                problem = await self._missing(member, bound.ref, before)
            if problem:
                entry["appliedMessage"] = shorten(problem, MAX_MESSAGE)
            if report and isinstance(report.status, dict):
                entry["status"] = report.status
        if why_unseen := member and member.unlisted.get(bound.ref.kind):
            message = shorten(f"it cannot list this kind: {why_unseen}", MAX_MESSAGE)
            entry |= {"applied": False, "appliedMessage": message}
        if why_unseen or not self._is_ready(name):
            entry["health"] = _HEALTH[None]
            if "status" in entry:
                entry["status"] = unready(entry["status"])
        return entry

    async def _missing(self, member: Member, ref: Ref, before: Tree | None) -> str:
        """The entry stays applied, since the member may have what it needs from elsewhere."""
        copy = member.copy(ref)
        problem = await self._prerequisites.problem(ref, member, copy) if copy else ""
        if problem is None:
            self.expect(ref)
            return str(before.get("appliedMessage", "")) if before and before.get("applied") else ""
        return problem

    async def _write_binding(
        self,
        bound: CachedBinding,
        tree: Tree,
        entries: Mapping[str, Tree],
        needed: Collection[str],
        *,
        left_in: Collection[str] = (),
        is_finished: bool = False,
    ) -> None:
        """`needed` are the members that must be ready for all to be well."""
        old = tree.get("status", {})
        status = with_verdicts(
            old | {"aggregatedStatus": list(entries.values())},
            bound.view,
            not_ready=[name for name in needed if not self._is_ready(name)],
            left_in=left_in,
            is_finished=is_finished,
        )
        if status != old:
            written = await self._hub.api.replace(
                bound.resource, tree | {"status": status}, "status"
            )
            self._hub.bindings_for(bound.ref).observe(written)

    async def _aggregate(self, item: Item, bound: CachedBinding, entries: list[Tree]) -> Item:
        """Gives the resource as it is afterwards."""
        hub, ref = self._hub, bound.ref
        if hub.resources.has_status(ref.kind):
            tree = item.tree()
            if _has_nothing_to_show(tree, entries):
                return item
            status = (await hub.interpreter.aggregate_status(tree, entries, bound.view)).get(
                "status"
            )
            if (status or {}) != tree.get("status", {}):
                written = await hub.api.replace(item.resource, tree | {"status": status}, "status")
                return hub.resources.caches[ref.kind].observe(written)
        return item


def _has_nothing_to_show(resource: Tree, entries: list[Tree]) -> bool:
    """Whether its copies are so new that no controller has seen one yet."""
    return (
        not resource.get("status")
        and bool(entries)
        and all(
            entry["applied"]
            and entry.get("status", {}).keys() <= _WRITTEN_BY_US
            and entry["health"] == _HEALTH[False]
            for entry in entries
        )
    )


def _is_unschedulable(bound: CachedBinding) -> bool:
    """A binding that only waits for the scheduler is not worth a write."""
    return (scheduled := bound.view.scheduled) is not None and scheduled.status == "False"
