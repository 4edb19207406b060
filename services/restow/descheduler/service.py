"""Starts the descheduler. A standby evaluates bindings as the leader does, and writes nothing."""

from contextlib import AsyncExitStack

from prometheus_client import REGISTRY

from restow.descheduler.grpc_service import served
from restow.descheduler.options import Options
from restow.descheduler.queue import DeschedulingQueue
from restow.descheduler.recorder import StuckGauge, StuckRecorder
from restow.hub.informers import watching_hub
from restow.kube.api import Api
from restow.kube.events import Recorder
from restow.kube.lease import Election, leading
from restow.rpc.pool import PoolSettings
from restow.rpc.server import Listener, serving
from restow.runtime.probes import Readiness
from restow.runtime.tasks import forever, running

LEASE = "karmada-descheduler"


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
        events = Recorder(api, "restow-descheduler")
        recorder = StuckRecorder(events)
        queue = DeschedulingQueue(hub, estimators, recorder, options)
        await stack.enter_async_context(running(queue.run()))
        stuck = StuckGauge(lambda: hub.fleet.names, recorder)
        REGISTRY.register(stuck)
        stack.callback(REGISTRY.unregister, stuck)
        if listener:
            service = served(recorder, queue.pool, hub)
            await stack.enter_async_context(serving(listener, service, healthy=lambda: hub.live))
        readiness.require("the hub", lambda: hub.live)
        if options.dry_run:
            await forever()
        async with leading(api, election), running(events.run()):
            queue.lead()
            try:
                await forever()
            finally:
                recorder.acting = False
