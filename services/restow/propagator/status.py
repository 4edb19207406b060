"""Bring what the members report to the binding, and its sum to the resource."""

from restow.model.binding import Binding
from restow.model.text import shorten
from restow.model.view import Tree
from restow.propagator.conditions import with_condition
from restow.propagator.hub import Hub, members_of
from restow.propagator.member import PENDING
from restow.propagator.members import Members
from restow.propagator.objects import Item, Ref
from restow.runtime.queue import WorkQueue

_GATHER = 0.05
_PATIENCE = 1.0
_MAX_MESSAGE = 1024
_HEALTH = {True: "Healthy", False: "Unhealthy", None: "Unknown"}


class Statuses:
    def __init__(self, hub: Hub, members: Members) -> None:
        self._hub, self._members = hub, members
        self.queue: WorkQueue[Ref] = WorkQueue("statuses")

    def reported(self, ref: Ref) -> None:
        """Members mostly answer together, and then one write serves them all."""
        self.queue.add_after(ref, _GATHER)

    def expect(self, ref: Ref) -> None:
        """A report is due. If none comes, the status must stop saying that the copy is applied."""
        self.queue.add_after(ref, _PATIENCE)

    async def reconcile(self, ref: Ref) -> None:
        hub = self._hub
        item, bound = hub.resources.living(ref), hub.binding(ref)
        if not (item and bound) or bound.view.spec.resource.uid not in ("", item.metadata.uid):
            return
        tree = bound.tree()
        old = tree.get("status", {})
        before = {entry["clusterName"]: entry for entry in old.get("aggregatedStatus", ())}
        if not before and bound.view.shares and self._awaits_all(ref, bound.view):
            return  # there is nothing to say yet, and nothing outdated to take back
        names = sorted(members_of(bound.view) | before.keys() | self._holders(ref))
        found = (self._entry(name, ref, item, bound.view, before.get(name)) for name in names)
        entries = [entry for entry in found if entry]
        if not (entries or "aggregatedStatus" in old):
            return
        status = _with_verdict(old | {"aggregatedStatus": entries}, bound.view)
        if status != old:
            written = await hub.api.replace(bound.resource, tree | {"status": status}, "status")
            hub.bindings_for(ref).observe(written)
        await self._aggregate(ref, item, entries)

    def _awaits_all(self, ref: Ref, binding: Binding) -> bool:
        members = map(self._members.connected.get, binding.shares)
        return all(each and each.reachable and ref not in each.reports for each in members)

    def _holders(self, ref: Ref) -> set[str]:
        return {name for name, member in self._members.connected.items() if ref in member.reports}

    def _entry(
        self, name: str, ref: Ref, item: Item, binding: Binding, before: Tree | None
    ) -> Tree | None:
        member, cluster = self._members.connected.get(name), self._hub.cluster(name)
        is_ready = cluster is not None and cluster.ready
        copy = member and member.copy(ref)
        has_left = copy.is_deleting if copy else self._members.lacks(name, ref)
        if name not in members_of(binding) and (has_left or not is_ready):
            return None
        report = member.reports.get(ref) if member else None
        if report is None and before:  # after a restart, what was known stands until we know more
            return before if is_ready else before | {"health": _HEALTH[None]}
        current = self._members.current_report(name, ref, item, binding)
        problem = current.problem if current else PENDING
        entry: Tree = {
            "clusterName": name,
            "applied": not problem,
            "health": _HEALTH[current.healthy if current and is_ready else None],
        }
        if problem:
            entry["appliedMessage"] = shorten(problem, _MAX_MESSAGE)
        if report and isinstance(report.status, dict):
            entry["status"] = report.status
        return entry

    async def _aggregate(self, ref: Ref, item: Item, entries: list[Tree]) -> None:
        served = self._hub.resources.served.get(ref.kind)
        if served and "status" in served.subresources:
            tree = item.tree()
            status = (await self._hub.interpreter.aggregate_status(tree, entries)).get("status")
            if (status or {}) != tree.get("status", {}):
                written = await self._hub.api.replace(
                    item.resource, tree | {"status": status}, "status"
                )
                self._hub.resources.caches[ref.kind].observe(written)


def _with_verdict(status: Tree, binding: Binding) -> Tree:
    entries = {entry["clusterName"]: entry for entry in status["aggregatedStatus"]}
    problems = [
        f"{name}: {entries[name].get('appliedMessage', PENDING)}"
        for name in binding.shares
        if not entries[name].get("applied")
    ]
    reason = "FullyAppliedFailed" if problems else "FullyAppliedSuccess"
    message = "; ".join(problems) or "Every member has its copy"
    return with_condition(status, "FullyApplied", not problems, reason, message)
