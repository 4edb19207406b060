"""Bring what the members report to the binding, and its sum to the resource."""

from restow.model.text import shorten
from restow.model.view import Tree
from restow.propagator.bound import Bound
from restow.propagator.conditions import MAX_MESSAGE, with_condition
from restow.propagator.hub import Hub
from restow.propagator.lanes import Lanes
from restow.propagator.member import PENDING
from restow.propagator.members import Members
from restow.propagator.objects import Item, Ref

_GATHER = 0.05
_PATIENCE = 1.0
_HEALTH = {True: "Healthy", False: "Unhealthy", None: "Unknown"}


class Statuses:
    def __init__(self, hub: Hub, members: Members) -> None:
        self._hub, self._members = hub, members
        self.queue = Lanes("statuses")

    def reported(self, ref: Ref) -> None:
        """Members mostly answer together, and then one write serves them all."""
        self.queue.add_after(ref, _GATHER)

    def expect(self, ref: Ref) -> None:
        """A report is due. If none comes, the status must stop saying that the copy is applied."""
        self.queue.add_after(ref, _PATIENCE)

    async def reconcile(self, ref: Ref) -> None:
        hub = self._hub
        item, bound = hub.resources.living(ref), hub.binding(ref)
        if not (item and bound and bound.is_of(item.metadata.uid)):
            return
        tree = bound.tree()
        old = tree.get("status", {})
        before = {entry["clusterName"]: entry for entry in old.get("aggregatedStatus", ())}
        if not before and bound.shares and self._awaits_all(ref, bound):
            return  # there is nothing to say yet, and nothing outdated to take back
        placed = bound.members
        others = (before.keys() | self._holders(ref)) - placed
        names = sorted(placed | {name for name in others if self._lingers(name, ref)})
        entries = [self._entry(name, item, bound, before.get(name)) for name in names]
        if not (entries or "aggregatedStatus" in old):
            return
        status = _with_verdict(old | {"aggregatedStatus": entries}, bound)
        if status != old:
            written = await hub.api.replace(bound.resource, tree | {"status": status}, "status")
            hub.bindings_for(ref).observe(written)
        await self._aggregate(ref, item, entries)

    def _awaits_all(self, ref: Ref, bound: Bound) -> bool:
        members = map(self._members.connected.get, bound.shares)
        return all(each and each.reachable and ref not in each.reports for each in members)

    def _holders(self, ref: Ref) -> set[str]:
        return {each.name for each in self._members.concerned_with(ref) if ref in each.reports}

    def _lingers(self, name: str, ref: Ref) -> bool:
        """Whether a member with no share is still worth an entry."""
        member, cluster = self._members.connected.get(name), self._hub.cluster(name)
        copy = member and member.copy(ref)
        has_left = copy.is_deleting if copy else self._members.lacks(name, ref)
        return cluster is not None and cluster.ready and not has_left

    def _entry(self, name: str, item: Item, bound: Bound, before: Tree | None) -> Tree:
        member, cluster = self._members.connected.get(name), self._hub.cluster(name)
        ref, is_ready = bound.ref, cluster is not None and cluster.ready
        report = member.reports.get(ref) if member else None
        if report is None and before:  # after a restart, what was known stands until we know more
            return before if is_ready else before | {"health": _HEALTH[None]}
        current = self._members.current_report(name, ref, item, bound)
        problem = current.problem if current else PENDING
        entry: Tree = {
            "clusterName": name,
            "applied": not problem,
            "health": _HEALTH[current.healthy if current and is_ready else None],
        }
        if problem:
            entry["appliedMessage"] = shorten(problem, MAX_MESSAGE)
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


def _with_verdict(status: Tree, bound: Bound) -> Tree:
    entries = {entry["clusterName"]: entry for entry in status["aggregatedStatus"]}
    problems = [
        f"{name}: {entries[name].get('appliedMessage', PENDING)}"
        for name in bound.shares
        if not entries[name].get("applied")
    ]
    reason = "FullyAppliedFailed" if problems else "FullyAppliedSuccess"
    message = "; ".join(problems) or "Every member has its copy"
    return with_condition(status, "FullyApplied", not problems, reason, message)
