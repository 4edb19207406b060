"""Stay connected to every member. Each has its own tasks and queue, so none delays another."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import structlog

from restow.kube.api import Api
from restow.kube.errors import KubeError
from restow.kube.hub_config import member_connection
from restow.kube.kubeconfig import Connection
from restow.model.cluster import Cluster
from restow.model.errors import InputError
from restow.propagator.cluster.health import UNUSABLE, Health, Outage, Timing, probe
from restow.propagator.cluster.summary import Summary
from restow.propagator.informers.dependencies import by_labels
from restow.propagator.informers.hub import CachedBinding, Hub
from restow.propagator.informers.member import Member, Report
from restow.propagator.metrics import forget_member
from restow.propagator.objects import Item, Ref, Stored
from restow.runtime.tasks import cancel, running

log = structlog.get_logger()

_SUMMARY_EVERY = 1.0
_INITIAL_LIST_TIMEOUT = 60.0


class Members:
    def __init__(
        self, hub: Hub, timing: Timing, dispatch: Callable[[Member], Awaitable[None]]
    ) -> None:
        self.connected: dict[str, Member] = {}
        self.health: dict[str, Health] = {}
        self.on_health: Callable[[str], None] = lambda _: None
        self.on_report: Callable[[Ref], None] = lambda _: None
        self._hub, self._timing, self._dispatcher = hub, timing, dispatch
        self._changed, self._leading = asyncio.Event(), asyncio.Event()
        self.outage = Outage(hub, self.health, timing)
        hub.clusters.subscribe(self._cluster_changed)

    def _cluster_changed(self, old: Stored[Cluster] | None, new: Stored[Cluster] | None) -> None:
        if not (old and new and old.metadata.uid == new.metadata.uid):
            self._changed.set()

    def involved_with(self, ref: Ref) -> list[Member]:
        """The members that have a copy of the resource or a report on it, or may depend on it."""
        locations = self._hub.locations
        names = {*locations.get(ref, ()), *locations.get(by_labels(ref), ())}
        return [self.connected[name] for name in names if name in self.connected]

    def lacks(self, name: str, ref: Ref) -> bool:
        member = self.connected.get(name)
        return member.lacks(ref) if member else self._hub.cluster(name) is None

    def are_all_listed(self, ref: Ref) -> bool:
        """Whether no member can have a copy that we do not see."""
        return all(
            (member := self.connected.get(name)) and not member.copies.is_pending(ref.kind)
            for name, health in self.health.items()
            if health.reason != UNUSABLE
        )

    def current_report(self, name: str, item: Item, binding: CachedBinding) -> Report | None:
        """The member's report, unless it is about an earlier share or an earlier resource."""
        report = self.connected[name].reports.get(binding.ref) if name in self.connected else None
        inputs = binding.shares.get(name), self._hub.content(item)
        return report if report and report.inputs == inputs else None

    async def run(self) -> None:
        tasks: dict[tuple[str, str], asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while await self._changed.wait():
                self._changed.clear()
                now = {(each.metadata.name, each.metadata.uid) for each in self._hub.clusters}
                for name, uid in tasks.keys() - now:
                    cancel(tasks[name, uid])
                    await asyncio.wait([tasks.pop((name, uid))])
                    del self.health[name]
                    self._hub.initial_sync.end(name)
                    self.outage.update(name)
                    forget_member(name)
                for name, uid in now - tasks.keys():
                    self.health[name] = Health()
                    self._hub.initial_sync.begin(name)
                    tasks[name, uid] = group.create_task(self._stay_connected(name))

    async def lead(self) -> None:
        """Start the dispatchers. A standby only watches, and no write is sent without the Lease."""
        self._leading.set()

    async def _stay_connected(self, name: str) -> None:
        while True:
            try:
                await self._serve(name, await self._connection(name))
            except KubeError:  # the hub's fault, which says nothing of the member
                self._hub.initial_sync.end(name)
                await asyncio.sleep(1)
            except Exception as error:  # one bad Cluster must not stop the others
                if not isinstance(error, InputError):
                    log.error("unexpected error; will connect again", member=name, exc_info=error)
                self.health[name].note(UNUSABLE, str(error))
                self._hub.initial_sync.end(name)
                self.outage.update(name)
                self.on_health(name)
                await asyncio.sleep(self._timing.period)

    async def _connection(self, name: str) -> Connection:
        cluster = self._hub.cluster(name)
        if cluster is None or cluster.spec.sync_mode == "Pull":
            raise InputError("Restow's propagator serves only members with syncMode: Push")
        return await member_connection(self._hub.api, cluster)

    async def _serve(self, name: str, connection: Connection) -> None:
        """Run the member's tasks until its address or its credentials change."""
        async with Api(connection) as api:
            api.before_write = lambda: self._hub.api.before_write()
            member, summary = Member(name, api, self._hub, self), Summary(api)
            if cluster := self._hub.cluster(name):
                member.sent_kinds.follow(cluster)
            self.connected[name] = member
            try:
                async with running(
                    member.copies.caches.run(),
                    self._initial_list(member),
                    *(watch.run() for watch in summary.watches),
                    self._dispatch(member),
                    self._summarize(name, summary),
                ):
                    await self._probe_while_current(member, connection)
            finally:
                del self.connected[name]
                member.close()

    async def _probe_while_current(self, member: Member, connection: Connection) -> None:
        health = self.health[member.name]
        while True:
            await probe(member.api, health, self._timing)
            was_reachable, member.reachable = member.reachable, health.passing
            member.probed.set()
            if not member.reachable:
                self._hub.initial_sync.end(member.name)
            elif not was_reachable:
                member.enqueue_all()
            member.update_list_errors(self._timing.failure_threshold)
            self.outage.update(member.name)
            self.on_health(member.name)
            await asyncio.sleep(self._timing.period)
            with suppress(KubeError):
                if await self._connection(member.name) != connection:
                    return

    async def _initial_list(self, member: Member) -> None:
        self._hub.initial_sync.begin(member.name)
        asyncio.get_running_loop().call_later(
            _INITIAL_LIST_TIMEOUT, self._hub.initial_sync.end, member.name
        )
        await member.sent_kinds.load()
        for cache in list(member.copies.caches.values()):
            await cache.watch.first_try()
        await member.probed.wait()  # until then it does not count as lacking any copy
        self._hub.initial_sync.end(member.name)

    async def _dispatch(self, member: Member) -> None:
        await self._leading.wait()
        await self._dispatcher(member)

    async def _summarize(self, name: str, summary: Summary) -> None:
        for watch in summary.watches:
            await watch.synced.wait()
        status, seen = self.health[name].status, None
        while True:
            if seen != (seen := [watch.version for watch in summary.watches]):
                started, fields = time.monotonic(), summary.status()
                if any(status.get(field) != value for field, value in fields.items()):
                    status.update(fields)
                    self.on_health(name)
                # A large, busy member may take a fiftieth of our time and no more.
                await asyncio.sleep(50 * (time.monotonic() - started))
            await asyncio.sleep(_SUMMARY_EVERY)
