"""Stands in for any number of estimators: each ask has the same answer, at next to no cost."""

import asyncio
import sys

import grpc
import uvloop

from restow.capacity.request import Estimate, Reason
from restow.rpc.limits import HEARTBEAT
from restow.rpc.messages import write_answer
from restow.rpc.v1 import estimator_pb2 as pb
from restow.rpc.v1 import estimator_pb2_grpc

_REASONS = (
    Reason("taint", "dedicated", 12, None, False, "12 nodes have the taint dedicated"),
    Reason("resources", "cpu", 40, 5000, True, "cpu: runs out first on 900 nodes"),
)
_ANSWER = pb.Answer()
write_answer(Estimate(5000, True, _REASONS), _ANSWER)


class Canned(estimator_pb2_grpc.EstimatorServicer):
    async def Estimate(self, request, context):
        return pb.EstimateResponse(answers=[_ANSWER] * len(request.asks))

    async def Reserve(self, requests, context):
        async for _ in requests:
            pass
        return pb.ReserveResponse()

    async def Watch(self, request, context):
        while True:
            yield pb.WatchResponse()
            await asyncio.sleep(HEARTBEAT)


async def serve(address):
    waiting = ("grpc.server.max_pending_requests", "grpc.server.max_pending_requests_hard_limit")
    server = grpc.aio.server(options=[(name, 100_000) for name in waiting])
    estimator_pb2_grpc.add_EstimatorServicer_to_server(Canned(), server)
    server.add_insecure_port(address)
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(serve(sys.argv[1]))
