"""The scheduler's gRPC service, and the client with which commands call it."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import grpc

from restow.estimates.client import EstimatorClient
from restow.hub.informers import Hub
from restow.manifests.files import Manifest
from restow.model.binding import WorkloadReference
from restow.model.errors import InputError, RestowError, blaming, quoted
from restow.model.meta import Key, Object, group_of
from restow.model.view import decode
from restow.planner.live_hub import read_hub_state
from restow.planner.plan import forecast
from restow.planner.status import sources
from restow.rpc.channel import Dialer, describe
from restow.rpc.limits import CallError
from restow.rpc.messages import WorkloadKey
from restow.rpc.server import Context, RefusalError, abort, check_batch
from restow.rpc.v1 import scheduler_pb2 as pb
from restow.rpc.v1.scheduler_pb2_grpc import SchedulerServicer, SchedulerStub
from restow.runtime.address import Address
from restow.scheduler.explain import explained
from restow.scheduler.recorder import History

if TYPE_CHECKING:
    from restow.rpc.v1.scheduler_pb2_grpc import SchedulerAsyncStub


PLANS_AT_ONCE = 2


@dataclass
class SchedulerService(SchedulerServicer):
    hub: Hub
    estimator_client: EstimatorClient
    history: History
    is_leader: bool = False
    _planning: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(PLANS_AT_ONCE))

    async def Explain(self, request: pb.ExplainRequest, context: Context) -> pb.ExplainResponse:
        asked = request.workload
        if not (asked.kind and asked.name):
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "workload: needs kind and name")
        if not self.is_leader:
            await context.abort(grpc.StatusCode.UNAVAILABLE, "this is a standby; ask the leader")
        group = group_of(asked.api_version) if asked.api_version else None
        found = self.hub.bindings.of_workload(asked.kind, asked.namespace, asked.name, group)
        if not found:
            named = quoted(f"{asked.kind} {Key(asked.namespace, asked.name)}")
            await context.abort(grpc.StatusCode.NOT_FOUND, f"there is no binding of {named}")
        key, uid = found[0].key, found[0].metadata.uid
        own = (one for one in self.history.of(key) if one.binding.metadata.uid == uid)
        return pb.ExplainResponse(binding=str(key), decisions=map(explained, own))

    async def Plan(self, request: pb.PlanRequest, context: Context) -> pb.PlanResponse:
        try:
            check_batch("objects", len(request.objects))
            if self._planning.locked():
                message = f"{PLANS_AT_ONCE} plans are running already; try again"
                raise RefusalError(grpc.StatusCode.RESOURCE_EXHAUSTED, message)
            if not (request.objects or request.without):
                raise InputError("give objects, or clusters to plan without")
            async with self._planning:
                forecasts, warnings, _ = await forecast(
                    _manifests(request.objects),
                    await read_hub_state(self.hub),
                    self.estimator_client.estimators,
                    self.hub.clock(),
                    namespace=request.namespace or "default",
                    without=list(request.without),
                    independent=request.independent,
                )
        except RestowError as error:
            await abort(context, error)
        results = (
            pb.Planned(
                **one.key._asdict(),
                reason=one.reason,
                clusters=one.target,
                message=one.remark,
                warnings=one.warnings,
            )
            for one in forecasts
        )
        return pb.PlanResponse(results=results, warnings=warnings)

    async def ListClusters(
        self, request: pb.ListClustersRequest, context: Context
    ) -> pb.ListClustersResponse:
        return pb.ListClustersResponse(clusters=sources(self.hub, self.estimator_client))


@dataclass(frozen=True, slots=True)
class SchedulerClient:
    address: Address
    dialer: Dialer
    timeout: float

    async def decisions(self, of: WorkloadReference) -> list[pb.Decision]:
        workload = WorkloadKey(of.api_version, of.kind, *of.key)
        request = pb.ExplainRequest(workload=workload.message())
        async with self._calling() as stub:
            return list((await stub.Explain(request, timeout=self.timeout)).decisions)

    async def sources(self) -> list[pb.ClusterSource]:
        async with self._calling() as stub:
            answer = await stub.ListClusters(pb.ListClustersRequest(), timeout=self.timeout)
            return list(answer.clusters)

    @asynccontextmanager
    async def _calling(self) -> AsyncIterator["SchedulerAsyncStub"]:
        try:
            async with self.dialer.open(self.address) as channel:
                yield SchedulerStub(channel)
        except grpc.aio.AioRpcError as error:
            raise CallError(f"the scheduler at {self.address} failed: {describe(error)}") from None


def _manifests(objects: Sequence[str]) -> list[Manifest]:
    manifests = []
    for number, text in enumerate(objects):
        with blaming(where := f"objects[{number}]"):
            head = decode(raw := text.encode(), Object)
            if not (head.api_version and head.kind):
                raise InputError("needs apiVersion and kind")
        manifests.append(Manifest(where, head.api_version, head.kind, *head.metadata.key, raw))
    return manifests
