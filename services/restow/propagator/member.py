"""What the propagator knows of one member while it is connected to it."""

import asyncio
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec

from restow.kube.api import Api
from restow.kube.listing import Scope
from restow.kube.resources import CLUSTERS, NAMESPACES, Resource
from restow.model.cluster import Cluster
from restow.model.errors import InputError
from restow.model.meta import Key
from restow.model.view import Tree, decode
from restow.propagator.hub import Hub
from restow.propagator.kinds import Kinds
from restow.propagator.lanes import Lanes
from restow.propagator.needs import Need, Needs
from restow.propagator.objects import Item, Kind, Ref
from restow.propagator.record import HUB_LABEL, Record, record_of

SENT_KINDS = "restow.dev/kinds"
"""On a Cluster: every kind that the member was ever sent, to look for copies of after a restart."""

URGENT = 1
PENDING = "waiting to be applied"


class Terms(NamedTuple):
    """What a workload's policy also means for its dependencies."""

    overwrite: bool = False
    preserve: bool = False


class Report(NamedTuple):
    """A copy's part of its binding's status."""

    basis: tuple[int | None, str]
    """The share and the content that it was judged against."""
    problem: str
    """Why the copy is not as the hub wants it. Empty if it is."""
    healthy: bool | None
    status: Tree | None


class Copy(NamedTuple):
    item: Item
    record: Record

    @property
    def is_deleting(self) -> bool:
        return self.item.metadata.deletion_timestamp is not None


class _SentKinds(msgspec.Struct):
    version: int = 1
    kinds: list[Resource] = []


class Member:
    def __init__(self, name: str, api: Api, hub: Hub, on_report: Callable[[Ref], None]) -> None:
        self.name, self.api, self._hub, self._on_report = name, api, hub, on_report
        self.reachable = False
        self.queue = Lanes(f"member {name}")
        self.reports: dict[Ref, Report] = {}
        self.intended: Needs[Terms] = Needs()
        """Of the workloads that are being dispatched: these are sent."""
        self.held: Needs[Key | None] = Needs()
        """Of the copies that are there: these are never removed. The terms are their policies."""
        self.unlisted: dict[Kind, str] = {}
        """Why each of these has failed to be listed for a while, though the member answers."""
        self._failing_since: dict[Kind, float] = {}
        self.copies = Kinds(api, Scope(labels=f"{HUB_LABEL}={hub.identity}"))
        self.copies.on_change = self._copy_changed
        self.copies.watch(NAMESPACES)
        self._registering = asyncio.Lock()

    def follow(self, cluster: Cluster) -> None:
        """Watch the kinds that an earlier leader sent."""
        for resource in _sent_kinds(cluster):
            if Kind.of(resource.api_version, resource.kind) not in self.copies.caches:
                self.copies.watch(resource)

    async def register(self, resource: Resource) -> None:
        """Note the kind on the Cluster before its first copy is made."""
        kind = Kind.of(resource.api_version, resource.kind)
        if kind in self.copies.caches and self.copies.caches[kind].watch.resource == resource:
            return
        async with self._registering:
            cluster = self._hub.cluster(self.name)
            if cluster and resource not in (sent := _sent_kinds(cluster)):
                others = [each for each in sent if Kind.of(each.api_version, each.kind) != kind]
                text = msgspec.json.encode(_SentKinds(kinds=[*others, resource])).decode()
                patch = {"metadata": {"annotations": {SENT_KINDS: text}}}
                key, version = Key("", self.name), cluster.metadata.resource_version
                written = await self._hub.api.patch(CLUSTERS, key, patch, version=version)
                self._hub.clusters.observe(written)
        self.copies.watch(resource)

    def copy(self, ref: Ref) -> Copy | None:
        item = self.copies.get(ref)
        record = item and record_of(self._hub.identity, ref, item.metadata)
        return Copy(item, record) if item and record else None

    def knows(self, kind: Kind, waiting: Ref) -> bool:
        """Whether the kind has been listed. If not, `waiting` is queued again when it is."""
        if not self.copies.synced(kind):
            self.copies.park(kind, self.queue, waiting)
        return self.copies.synced(kind)

    def review_kinds(self, patience: float) -> None:
        """After each probe."""
        now, caches = time.monotonic(), self.copies.caches if self.reachable else {}
        failures = {kind: it.watch.failure for kind, it in caches.items() if it.watch.failure}
        self._failing_since = {kind: self._failing_since.get(kind, now) for kind in failures}
        lasting = [kind for kind, since in self._failing_since.items() if now - since >= patience]
        before, self.unlisted = self.unlisted, {kind: str(failures[kind]) for kind in lasting}
        for kind in self.unlisted.keys() - before.keys():
            self.copies.wake(kind)

    def intend(self, workload: Ref, needs: tuple[Need, ...], terms: Terms) -> None:
        changed = self.intended.put(workload, needs, terms)
        for need in changed:
            self._locate(need.ref)
        self._revisit(changed)

    def refs(self) -> list[Ref]:
        return [ref for kind in self.copies.caches for ref in self.copies.find(kind)]

    def lacks(self, ref: Ref) -> bool:
        """Whether it is known to have no copy."""
        cache = self.copies.caches.get(ref.kind)
        return cache is None or (self.reachable and cache.watch.live and not self.copy(ref))

    def report(self, ref: Ref, report: Report | None) -> None:
        if self.reports.get(ref) != report:
            if report is None:
                del self.reports[ref]
            else:
                self.reports[ref] = report
            self._locate(ref)
            self._on_report(ref)

    def revisit_all(self) -> None:
        for ref in {*self._hub.bound_to(self.name), *self.refs(), *self.reports}:
            self.queue.add(ref)

    def close(self) -> None:
        for ref in (*self.refs(), *self.reports, *self.intended):
            self._hub.whereabouts.put(ref, self.name, is_in=False)

    def _locate(self, ref: Ref) -> None:
        is_here = ref in self.reports or ref in self.intended or self.copies.get(ref) is not None
        self._hub.whereabouts.put(ref, self.name, is_here)

    def _revisit(self, needs: Iterable[Need]) -> None:
        for need in needs:
            self._hub.resources.want(need.kind)
            for kinds in (self._hub.resources, self.copies):
                for ref in kinds.find(need.kind, need.namespace, need.name, need.selector):
                    self.queue.add(ref, URGENT + 1)  # ahead of the workloads that wait for it

    def _copy_changed(self, ref: Ref, _old: Item | None, _new: Item | None) -> None:
        copy = self.copy(ref)
        self._hub.resources.want(ref.kind)
        needs, policy = (copy.record.needs, copy.record.policy) if copy else ((), None)
        self._revisit(self.held.put(ref, needs, policy))
        self._locate(ref)
        self.queue.add(ref)


def _sent_kinds(cluster: Cluster) -> list[Resource]:
    try:
        return decode(cluster.metadata.annotations.get(SENT_KINDS, "{}").encode(), _SentKinds).kinds
    except InputError:
        return []
