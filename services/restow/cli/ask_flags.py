"""The flags of `explain` and `status` that say which services to ask besides the hub."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cyclopts import Parameter

from restow.cli.flags import Address, KubeFlags
from restow.cli.grpc_flags import EstimatorFlags
from restow.model.errors import blaming
from restow.runtime.address import parse_address

if TYPE_CHECKING:
    from restow.descheduler.grpc_service import StuckList, Wanted
    from restow.estimates.client import EstimatorClient
    from restow.hub.informers import Hub
    from restow.scheduler.grpc_service import SchedulerClient


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class AskFlags(KubeFlags, EstimatorFlags):
    scheduler: Address = None
    """The leading scheduler's --server-port. It is called with the estimators' TLS flags."""
    descheduler: Address = None
    """A descheduler's --server-port, to learn what it does about stuck replicas."""
    enable_scheduler_estimator: bool = True
    """Ask the members' estimators from here for what those two are not asked."""

    def scheduler_at(self) -> "SchedulerClient | None":
        from restow.scheduler.grpc_service import SchedulerClient

        if self.scheduler is None:
            return None
        with blaming("--scheduler"):
            address = parse_address(self.scheduler)
        return SchedulerClient(address, self.dialer(), self.scheduler_estimator_timeout)

    @asynccontextmanager
    async def consulting(
        self, namespace: str = "", *, deciding: bool = False
    ) -> "AsyncIterator[tuple[Hub, EstimatorClient]]":
        """Watch the hub, or one namespace of it, and connect to the estimators if they are needed.

        They are not if both --scheduler and --descheduler are given, unless the caller is
        `deciding`.
        """
        from restow.estimates.client import EstimatorClient
        from restow.hub.informers import watching_hub
        from restow.rpc.pool import Pool
        from restow.runtime.tasks import running

        settings = self.settings()
        async with (
            self.connect() as api,
            watching_hub(api, patient=False, all_workloads=False, namespace=namespace) as hub,
        ):
            pool = Pool(api, settings, on_stuck=None if self.descheduler else lambda _: None)
            needed = deciding or not (self.scheduler and self.descheduler)
            estimator_client = EstimatorClient(
                hub, pool if needed and self.enable_scheduler_estimator else None
            )
            async with running(estimator_client.run()):
                yield hub, estimator_client

    async def stuck(
        self, hub: "Hub", estimator_client: "EstimatorClient", wanted: "Wanted"
    ) -> "StuckList":
        from restow.descheduler.grpc_service import StuckList, ask_descheduler, ask_estimators

        if self.descheduler is not None:
            with blaming("--descheduler"):
                address = parse_address(self.descheduler)
            timeout = self.scheduler_estimator_timeout
            return await ask_descheduler(address, self.dialer(), timeout, wanted)
        if estimator_client.pool:
            return await ask_estimators(hub, estimator_client.pool, wanted)
        return StuckList([], 0, list(hub.fleet.names))
