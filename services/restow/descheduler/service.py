"""Starts the descheduler. A standby evaluates bindings as the leader does, and writes nothing."""

from contextlib import AsyncExitStack

from prometheus_client import REGISTRY

from restow.descheduler.cycle import Cycle
from restow.descheduler.grpc_service import served
from restow.descheduler.options import Options
from restow.descheduler.queue import DeschedulingQueue
from restow.descheduler.recorder import StuckGauge, StuckRecorder
from restow.hub.informers import Hub, watching_hub
from restow.kube.api import Api
from restow.kube.events import Recorder
from restow.kube.lease import Election, leading
from restow.rpc.client import Dialect
from restow.rpc.pool import Pool, PoolSettings
from restow.rpc.server import Listener, serving
from restow.runtime.clock import TimerClock, wall_clock
from restow.runtime.probes import Readiness
from restow.runtime.tasks import forever, running

LEASE = "karmada-descheduler"


class Descheduler:
    def __init__(
        self, hub: Hub, estimators: PoolSettings, options: Options, clock: TimerClock = wall_clock
    ) -> None:
        self.events = Recorder(hub.api, "restow-descheduler")
        self.recorder = StuckRecorder(self.events)
        self.pool = Pool(
            hub.api, estimators, on_room=self._room_changed, on_stuck=self._stuck_changed
        )
        self.cycle = Cycle(hub, self.pool, self.recorder, options, clock)
        self.queue = DeschedulingQueue(self.cycle)

    def _room_changed(self, _cluster: str) -> None:
        self.queue.room_changed()

    def _stuck_changed(self, cluster: str) -> None:
        link = self.pool.get(cluster)
        self.cycle.reports.replace(cluster, link.stuck if link else {})
        if link and link.dialect is Dialect.KARMADA:
            self.queue.poll_now()


async def run(
    api: Api,
    readiness: Readiness,
    options: Options,
    estimators: PoolSettings,
    election: Election | None,
    listener: Listener | None,
) -> None:
    async with AsyncExitStack() as stack:
        hub = await stack.enter_async_context(watching_hub(api, all_workloads=False))
        descheduler = Descheduler(hub, estimators, options)
        await stack.enter_async_context(
            running(descheduler.cycle.estimator_client.run(), descheduler.queue.run())
        )
        stuck = StuckGauge(lambda: hub.fleet.names, descheduler.recorder)
        REGISTRY.register(stuck)
        stack.callback(REGISTRY.unregister, stuck)
        if listener:
            service = served(descheduler.recorder, descheduler.pool, hub)
            await stack.enter_async_context(serving(listener, service, healthy=lambda: hub.live))
        readiness.require("the hub", lambda: hub.live)
        if options.dry_run:
            await forever()
        async with leading(api, election), running(descheduler.events.run()):
            descheduler.queue.lead()
            try:
                await forever()
            finally:
                descheduler.recorder.acting = False
