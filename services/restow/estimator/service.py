"""Run one member's estimator."""

from collections.abc import Iterable
from functools import partial

from restow.capacity.node_pools import NodePool
from restow.estimator import calls
from restow.estimator.karmada_service import KarmadaService
from restow.estimator.restow_service import RestowService
from restow.estimator.state import State
from restow.kube.api import Api
from restow.rpc.karmada import service_pb2, service_pb2_grpc
from restow.rpc.server import Listener, Served, serving
from restow.rpc.v1 import estimator_pb2, estimator_pb2_grpc
from restow.runtime.probes import Readiness


async def run(
    api: Api, readiness: Readiness, cluster: str, listener: Listener, pools: Iterable[NodePool] = ()
) -> None:
    state = State(api, cluster, pools)
    calls.IN_STEP.set_function(state.in_step)
    calls.PODS.set_function(lambda: len(state.inventory.pod_identities()))
    calls.RESERVATIONS.set_function(lambda: len(state.ledger))
    calls.RESERVED_REPLICAS.set_function(lambda: state.ledger.reserved_replicas)
    calls.STUCK_WORKLOADS.set_function(lambda: len(state.stuck.reports()))
    karmada = Served(
        service_pb2.DESCRIPTOR.services_by_name["Estimator"].full_name,
        partial(service_pb2_grpc.add_EstimatorServicer_to_server, KarmadaService(state)),  # type: ignore[arg-type]
    )
    restow = Served(
        estimator_pb2.DESCRIPTOR.services_by_name["Estimator"].full_name,
        partial(estimator_pb2_grpc.add_EstimatorServicer_to_server, RestowService(state)),  # type: ignore[arg-type]
    )
    async with serving(listener, karmada, restow, healthy=state.in_step):
        readiness.require("the member's objects", state.in_step)
        await state.run()
