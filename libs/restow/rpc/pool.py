"""Keeps a link to each member's estimator, at the address that the hub gives for it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from prometheus_client import Gauge

from restow.kube.api import Api
from restow.kube.cache import Cache
from restow.kube.listing import Scope
from restow.kube.resources import SERVICES
from restow.model.errors import InputError
from restow.rpc.channel import Dialer
from restow.rpc.link import Caller, Link, Reservation
from restow.rpc.locate import Location, Naming, Service
from restow.runtime.tasks import cancel

_ESTIMATORS = Gauge("restow_estimators", "Members by the state of their estimator.", ["state"])


@dataclass(frozen=True, slots=True)
class PoolSettings:
    dialer: Dialer = field(default_factory=Dialer)
    naming: Naming = field(default_factory=Naming)
    timeout: float = 3


class Pool:
    def __init__(
        self,
        hub: Api,
        settings: PoolSettings,
        *,
        source: str = "",
        on_room: Callable[[str], object] | None = None,
        on_stuck: Callable[[str], object] | None = None,
    ) -> None:
        """Only a pool with a `source`, the scheduler's name, sends reservations.

        `on_room(cluster)` is called when room may have grown there, and `on_stuck(cluster)` when
        its link's reports or dialect have changed. Both are called when an estimator connects.
        """
        self._caller = Caller(settings.dialer, settings.timeout, source, on_room, on_stuck)
        self._naming = settings.naming
        self._services = Cache(hub, SERVICES, Service, Scope(settings.naming.namespace))
        self._links: dict[str, Link] = {}
        self._followed: dict[str, str] = {}
        self._running: dict[str, tuple[Location, asyncio.Task[None]]] = {}
        self._changed = asyncio.Event()
        self._services.subscribe(lambda _old, _new: self._changed.set())
        for state in ("Restow", "Karmada", "down"):
            _ESTIMATORS.labels(state).set_function(partial(self._count, state))

    def follow(self, cluster: str, annotation: str = "") -> None:
        """Keep a link to the cluster. `annotation` is its `restow.dev/estimator`, if any."""
        if self._followed.get(cluster) != annotation:
            self._link(cluster)
            self._followed[cluster] = annotation
            self._changed.set()

    def forget(self, cluster: str) -> None:
        """Close the link. Its reservations stay until they are released."""
        if self._followed.pop(cluster, None) is not None:
            self._changed.set()

    def get(self, cluster: str) -> Link | None:
        return self._links[cluster] if cluster in self._followed else None

    async def tried(self) -> None:
        """Wait until each estimator has been tried once, but not for one that hangs."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._caller.timeout + 1):
                for link in [self._links[cluster] for cluster in self._followed]:
                    await link.tried.wait()

    def reserve(self, cluster: str, key: str, reservation: Reservation) -> None:
        self._link(cluster).outbox.put(key, reservation)

    def release(self, cluster: str, key: str) -> None:
        if link := self._links.get(cluster):
            link.outbox.put(key, None)

    async def run(self) -> None:
        watch = self._services.watch
        async with asyncio.TaskGroup() as group:
            group.create_task(watch.run())
            # A role that may not list Services still finds estimators by annotation or DNS name.
            await watch.first_try()
            while True:
                self._changed.clear()
                for cluster in list(self._links):
                    await self._relink(cluster, group)
                await self._changed.wait()

    async def _relink(self, cluster: str, group: asyncio.TaskGroup) -> None:
        link, location, failure = self._links[cluster], None, ""
        if cluster in self._followed:
            service = self._services.get(self._naming.service(cluster))
            try:
                location = self._naming.locate(cluster, self._followed[cluster], service)
            except InputError as error:
                failure = str(error)
        if old := self._running.get(cluster):
            if old[0] == location:
                return
            del self._running[cluster]
            cancel(old[1])
            await asyncio.wait([old[1]])
        if location:
            link.tried.clear()
            self._running[cluster] = location, group.create_task(link.run(*location))
        elif failure:
            link.fail(failure)
        else:
            link.tried.set()  # wakes the callers that wait for the first try
            if cluster not in self._followed and not link.outbox.holds_any:
                del self._links[cluster]

    def _link(self, cluster: str) -> Link:
        if cluster not in self._links:
            self._links[cluster] = Link(cluster, self._caller)
        return self._links[cluster]

    def _count(self, state: str) -> int:
        return sum((self._links[name].dialect or "down") == state for name in self._followed)
