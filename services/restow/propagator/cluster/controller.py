"""Keep each Cluster's status and taints current, and remove its finalizer once it is empty."""

import heapq
import time
from datetime import UTC, datetime
from itertools import islice

import msgspec

from restow.kube.hub_config import MEMBER_FINALIZER
from restow.kube.resources import CLUSTERS
from restow.model.cluster import Cluster
from restow.model.meta import Key, find_condition, is_true, with_condition
from restow.model.view import Tree
from restow.policy.eviction import wanted_taints
from restow.propagator.cluster.connections import Members
from restow.propagator.cluster.health import UNUSABLE, Health, Timing
from restow.propagator.informers.hub import Hub
from restow.propagator.informers.member import Member
from restow.propagator.metrics import CLUSTER_READY
from restow.propagator.objects import NAMESPACE, Ref, Stored
from restow.runtime.queue import WorkQueue

_MAX_NAMES = 5


class ClusterController:
    def __init__(self, hub: Hub, members: Members, timing: Timing) -> None:
        self._hub, self._members, self._timing = hub, members, timing
        self.queue: WorkQueue[str] = WorkQueue("clusters")

    async def reconcile(self, name: str) -> None:
        if (stored := self._hub.clusters.get(Key("", name))) is None:
            return
        if (health := self._members.health.get(name)) and health.reason:
            stored = await self._write_status(stored, health)
            CLUSTER_READY.labels(name).set(stored.view.ready)
        if stored.view.deleting:
            stored = await self._write_vacated(stored)
        await self._write_spec(stored.view)

    async def _write_status(self, stored: Stored[Cluster], health: Health) -> Stored[Cluster]:
        cluster, tree = stored.view, stored.tree()
        status = tree.get("status", {}) | health.status
        was_seen = bool(cluster.status.kubernetes_version)
        if health.passing and not was_seen and "resourceSummary" not in status:
            return stored  # the scheduler would take it for a member with no room
        ready = find_condition(cluster.status.conditions, "Ready")
        changes = ready is None or cluster.ready != health.passing
        if not changes or ready is None or not was_seen or health.has_lasted(self._timing):
            status = with_condition(
                status, "Ready", health.passing, health.reason, health.message, time.time()
            )
        if member := self._members.connected.get(cluster.name):
            status = _with_strays(status, cluster, member.strays)
        stored = await self._replace_status(stored, tree, status)
        if stored.view.ready != cluster.ready:
            self._hub.events.record(
                stored.event_subject, health.reason, health.message, warning=cluster.ready
            )
        return stored

    async def _write_vacated(self, stored: Stored[Cluster]) -> Stored[Cluster]:
        """Write the Vacated condition, which `restow unjoin` shows."""
        name, tree = stored.metadata.name, stored.tree()
        member = self._members.connected.get(name)
        if blocker := self._unjoin_blocker(name):
            condition = False, "Leaving", blocker
        elif member is None:
            condition = True, "CopiesLeft", "copies may be left in it: the hub cannot connect to it"
        elif unlisted := ", ".join(sorted(map(str, member.list_errors))):
            condition = True, "CopiesLeft", f"copies may be left in it: it cannot list {unlisted}"
        elif member.strays:
            condition = True, "CopiesLeft", f"the hub has no record of {_named(member.strays)}"
        else:
            condition = True, "Empty", ""
        status = with_condition(tree.get("status", {}), "Vacated", *condition, time.time())
        return await self._replace_status(stored, tree, status)

    async def _replace_status(
        self, stored: Stored[Cluster], tree: Tree, status: Tree
    ) -> Stored[Cluster]:
        if status == tree.get("status"):
            return stored
        written = await self._hub.api.replace(CLUSTERS, tree | {"status": status}, "status")
        return self._hub.clusters.observe(written)

    async def _write_spec(self, cluster: Cluster) -> None:
        now = datetime.now(UTC).replace(microsecond=0)
        taints = wanted_taints(cluster, self._hub.taint_policies, now)
        finalizers = set(cluster.metadata.finalizers)
        if not cluster.deleting:
            finalizers.add(MEMBER_FINALIZER)
        elif is_true(cluster.status.conditions, "Vacated"):
            finalizers.discard(MEMBER_FINALIZER)
        else:
            self.queue.add_after(cluster.name, 0.5)
        if taints != cluster.spec.taints or finalizers != set(cluster.metadata.finalizers):
            patch = {
                "metadata": {"finalizers": sorted(finalizers)},
                "spec": {"taints": msgspec.to_builtins(taints) or None},
            }
            key, version = cluster.metadata.key, cluster.metadata.resource_version
            await self._hub.api.patch(CLUSTERS, key, patch, version=version)

    def _unjoin_blocker(self, name: str) -> str:
        """Why the Cluster cannot go yet, or "". Namespaces and unusable members never block."""
        if self._hub.is_bound_to(name):
            return "shares have not moved away yet"
        if (member := self._members.connected.get(name)) is None:
            health = self._members.health.get(name)
            return "" if health and health.reason == UNUSABLE else "the hub has yet to connect"
        kinds = sorted(member.copies.caches.keys() - {NAMESPACE, *member.list_errors})
        if not all(map(member.copies.synced, kinds)):
            return "its copies have not been listed; is it up?"
        refs = (ref for kind in kinds for ref in member.copies.find(kind))
        copies = (ref for ref in refs if member.copy(ref) and ref not in member.strays)
        if left := ", ".join(_with_cause(member, ref) for ref in islice(copies, _MAX_NAMES)):
            return f"it {'still has' if member.reachable else 'does not answer, and has'} {left}"
        return ""


def _with_cause(member: Member, ref: Ref) -> str:
    report = member.reports.get(ref)
    return f"{ref} ({report.problem})" if report and report.problem else str(ref)


def _with_strays(status: Tree, cluster: Cluster, strays: set[Ref]) -> Tree:
    if strays:
        message = (
            f"The hub has no record of {_named(strays)}, as after a restore from an older backup. "
            "Apply them to the hub again to adopt them, or delete them in the member."
        )
        return with_condition(status, "Strays", True, "NotOnHub", message, time.time())
    if find_condition(cluster.status.conditions, "Strays"):
        return with_condition(status, "Strays", False, "AllOnHub", "", time.time())
    return status


def _named(refs: set[Ref]) -> str:
    more = f" and {len(refs) - _MAX_NAMES} more" if len(refs) > _MAX_NAMES else ""
    return ", ".join(map(str, heapq.nsmallest(_MAX_NAMES, refs))) + more
