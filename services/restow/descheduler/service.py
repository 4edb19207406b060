"""The descheduler's process: a standby watches and judges as a leader does, and writes nothing."""

from contextlib import AsyncExitStack

from prometheus_client import REGISTRY

from restow.descheduler.cycle import Allotter, Cycle, Options
from restow.descheduler.grpc_service import served
from restow.descheduler.queue import DeschedulingQueue
from restow.descheduler.rate_limit import RateLimiter
from restow.descheduler.recorder import StuckRecorder, StuckReplicas
from restow.descheduler.reports import Polls, Reports
from restow.estimates.client import EstimatorClient
from restow.hub.informers import Hub, watching_hub
from restow.kube.api import Api
from restow.kube.events import Recorder
from restow.kube.lease import Election, leading
from restow.model.meta import Key
from restow.rpc.client import Dialect
from restow.rpc.pool import Pool, PoolSettings
from restow.rpc.server import Listener, serving
from restow.runtime.clock import wall_clock
from restow.runtime.probes import Readiness
from restow.runtime.queue import WorkQueue
from restow.runtime.tasks import forever, running

LEASE = "karmada-descheduler"


class Descheduler:
    def __init__(self, hub: Hub, estimators: PoolSettings, options: Options) -> None:
        queue = WorkQueue[Key]("descheduler")
        self.recorder = Recorder(hub.api, "restow-descheduler")
        self.board = StuckRecorder(self.recorder)
        self.pool = Pool(hub.api, estimators, on_room=self._room, on_stuck=self._stuck)
        self.estimator_client = EstimatorClient(hub, self.pool)
        self._reports = Reports(hub.bindings, queue.add)
        polls = Polls(self.pool, wall_clock)
        allotter = Allotter(options, self.board, RateLimiter(options.moves_per_minute))
        cycle = Cycle(
            hub,
            self.estimator_client,
            self._reports,
            polls,
            self.board,
            allotter,
            options,
            wall_clock,
            queue.add,
        )
        self.agenda = DeschedulingQueue(cycle, queue)

    def _room(self, _cluster: str) -> None:
        self.agenda.room_changed()

    def _stuck(self, cluster: str) -> None:
        link = self.pool.get(cluster)
        self._reports.hear(cluster, link.stuck if link else {})
        if link and link.dialect is Dialect.KARMADA:
            self.agenda.poll_now()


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
            running(descheduler.estimator_client.run(), descheduler.agenda.run())
        )
        stuck = StuckReplicas(
            lambda: hub.fleet.names, lambda: (found for _, found in descheduler.board.findings())
        )
        REGISTRY.register(stuck)
        stack.callback(REGISTRY.unregister, stuck)
        if listener:
            service = served(descheduler.board, descheduler.pool, hub)
            await stack.enter_async_context(serving(listener, service, healthy=lambda: hub.live))
        readiness.require("the hub", lambda: hub.live)
        if options.dry_run:
            await forever()
        async with leading(api, election), running(descheduler.recorder.run()):
            descheduler.agenda.lead()
            try:
                await forever()
            finally:
                descheduler.board.acting = False
