"""Starts the scheduler: fills the caches, serves gRPC, takes the Lease, and runs the cycle."""

from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial

from prometheus_client import Gauge

from restow.estimates.client import EstimatorClient
from restow.hub.informers import watching_hub
from restow.kube.api import Api
from restow.kube.events import Recorder
from restow.kube.lease import Election, leading
from restow.model.binding import DEFAULT_SCHEDULER
from restow.rpc.pool import Pool, PoolSettings
from restow.rpc.server import GrpcService, Listener, serving
from restow.rpc.v1 import scheduler_pb2 as pb
from restow.rpc.v1.scheduler_pb2_grpc import add_SchedulerServicer_to_server
from restow.runtime.backoff import Backoff
from restow.runtime.clock import Clock, wall_clock
from restow.runtime.probes import Readiness
from restow.runtime.tasks import running
from restow.scheduler.cycle import Cycle
from restow.scheduler.grpc_service import SchedulerService
from restow.scheduler.queue import SchedulingQueue
from restow.scheduler.recorder import DecisionRecorder, History
from restow.scheduler.writer import Writer
from restow.scheduling.binding_info import SchedulerOptions

_SERVICE = pb.DESCRIPTOR.services_by_name["Scheduler"].full_name
_RESERVED = Gauge("restow_scheduler_reserved_replicas", "Replicas assigned and not yet ready.")
_SUMMARY_ONLY = Gauge(
    "restow_scheduler_summary_only_clusters", "Clusters whose room is known only by their summary."
)


@dataclass(frozen=True, slots=True)
class Config:
    name: str = DEFAULT_SCHEDULER
    options: SchedulerOptions = field(default_factory=SchedulerOptions)
    estimators: PoolSettings | None = field(default_factory=PoolSettings)
    """With None, room comes only from the clusters' resource summaries."""
    estimators_in_pull_mode: bool = True
    election: Election | None = None
    listener: Listener | None = None
    backoff: Backoff = field(default_factory=Backoff)
    dry_run: bool = False


async def run(api: Api, readiness: Readiness, config: Config, clock: Clock = wall_clock) -> None:
    async with AsyncExitStack() as stack:
        hub = await stack.enter_async_context(watching_hub(api, config.options, clock=clock))
        queue, history = SchedulingQueue(hub, config.name, config.backoff, clock), History()
        source = "" if config.dry_run else config.name
        pool = None
        if settings := config.estimators:
            pool = Pool(api, settings, source=source, on_room=lambda _: queue.room_appeared())
        estimator_client = EstimatorClient(hub, pool, pull_mode=config.estimators_in_pull_mode)
        await stack.enter_async_context(running(estimator_client.run()))
        _RESERVED.set_function(hub.reservations.totals.total)
        _SUMMARY_ONLY.set_function(
            lambda: sum(bool(estimator_client.estimators.absence(name)) for name in hub.fleet.names)
        )
        service = SchedulerService(hub, estimator_client, history)
        if config.listener:
            served = GrpcService(_SERVICE, partial(add_SchedulerServicer_to_server, service))
            await stack.enter_async_context(
                serving(config.listener, served, healthy=lambda: hub.live)
            )
        readiness.require("the hub", lambda: hub.live)

        await stack.enter_async_context(leading(api, None if config.dry_run else config.election))
        service.is_leader = True
        recorder = Recorder(api, config.name)
        writer = Writer(hub, queue, DecisionRecorder(recorder, history, clock), config.dry_run)
        async with running(queue.run(), writer.run(), recorder.run()):
            await Cycle(hub, estimator_client, queue, writer).run()
