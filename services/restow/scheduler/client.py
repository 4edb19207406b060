"""The client of a running scheduler's gRPC service, for `restow explain` and `status`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import grpc

from restow.model.binding import WorkloadReference
from restow.rpc.channel import Dialer, describe
from restow.rpc.errors import CallError
from restow.rpc.messages import Workload
from restow.rpc.v1 import scheduler_pb2 as pb
from restow.rpc.v1.scheduler_pb2_grpc import SchedulerStub
from restow.runtime.address import Address

if TYPE_CHECKING:
    from restow.rpc.v1.scheduler_pb2_grpc import SchedulerAsyncStub


@dataclass(frozen=True, slots=True)
class SchedulerAt:
    address: Address
    dialer: Dialer
    timeout: float

    async def decisions(self, of: WorkloadReference) -> list[pb.Decision]:
        request = pb.ExplainRequest(workload=Workload(of.api_version, of.kind, *of.key).message())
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
