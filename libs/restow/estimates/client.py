"""Takes capacity snapshots of a live fleet, and sends the hub's reservations to its estimators."""

import asyncio
from collections.abc import Collection, Iterable

from restow.estimates.snapshot import CapacitySnapshot
from restow.estimates.sources import Estimators, LiveEstimators, OfflineEstimators
from restow.hub.informers import Hub
from restow.hub.workloads import SchedulingInput, Workload, from_binding
from restow.model.cluster import Cluster
from restow.model.meta import Key
from restow.rpc.link import Reservation
from restow.rpc.pool import Pool
from restow.runtime.tasks import forever, running
from restow.scheduling.readiness import counted

_AT_ONCE = 64


class EstimatorClient:
    def __init__(self, hub: Hub, pool: Pool | None, *, pull_mode: bool = True) -> None:
        """`run` runs the pool. With `pull_mode` off, members in Pull mode get no estimator."""
        self.estimators: Estimators = LiveEstimators(pool) if pool else OfflineEstimators()
        self.pool, self._hub, self._pull_mode = pool, hub, pull_mode
        self._sent: dict[Key, Collection[str]] = {}
        self._unsent: set[Key] = set()
        self._has_unsent = asyncio.Event()
        self._sending = asyncio.Lock()
        if pool:
            hub.clusters.subscribe(self._cluster_changed)
            hub.reservations.on_change = lambda key: self._changed([key])
            hub.on_change(lambda keys: self._changed(filter(hub.reservations.reserved, keys)))
            self._changed(hub.reservations)

    async def run(self) -> None:
        async with running(self.pool.run() if self.pool else forever()):
            while await self._has_unsent.wait():
                await self._send_all()

    async def snapshot(
        self, inputs: Iterable[SchedulingInput], *, always: bool = False
    ) -> CapacitySnapshot:
        """With `always`, also ask for bindings whose decision reads no room, as a failback must."""
        await self._send_all()
        snapshot = CapacitySnapshot(
            self._hub.fleet, self._hub.reservations.summaries, self.estimators, self._hub.clock
        )
        await snapshot.refresh(inputs, always=always)
        return snapshot

    def _cluster_changed(self, old: Cluster | None, new: Cluster | None) -> None:
        assert self.pool
        if new and (self._pull_mode or new.spec.sync_mode != "Pull"):
            self.pool.follow(new.name, new.estimator_address)
        elif old:
            self.pool.forget(old.name)

    def _changed(self, keys: Iterable[Key]) -> None:
        self._unsent.update(keys)
        self._has_unsent.set()

    async def _send_all(self) -> None:
        async with self._sending:
            self._has_unsent.clear()
            keys, self._unsent = list(self._unsent), set()
            for start in range(0, len(keys), _AT_ONCE):
                await asyncio.gather(*map(self._send, keys[start : start + _AT_ONCE]))

    async def _send(self, key: Key) -> None:
        assert self.pool
        hub, workload = self._hub, Workload()
        if (held := hub.reservations.reserved(key)) and held[1]:
            found = await hub.workloads.soon(held[0], hub.fleet, lambda: self._changed([key]))
            workload = found or from_binding(held[0])
        reservations = {}
        if held and not workload.retains_replicas:
            shares = counted(held[0], held[0].shares)
            for name, missing in held[1].items():
                if whole := workload.components(name, shares[name]):
                    running_there = workload.components(name, shares[name] - missing)
                    ready = sum(part.replicas for part in running_there)
                    reservations[name] = Reservation(whole, ready)
        for name in self._sent.pop(key, ()):
            if name not in reservations:
                self.pool.release(name, str(key))
        for name, reservation in reservations.items():
            self.pool.reserve(name, str(key), reservation)
        if reservations:
            self._sent[key] = tuple(reservations)
