"""Karmada's three calls, answered by the same engine as Restow's own."""

import asyncio
from collections.abc import Sequence

from restow.estimator.calls import unary
from restow.estimator.state import State
from restow.kube.errors import ApiError, UnreachableError
from restow.model.errors import InputError
from restow.rpc.karmada import messages_pb2 as pb
from restow.rpc.karmada import requests
from restow.rpc.karmada.requests import NO_ANSWER
from restow.rpc.limits import MAX_INT32
from restow.rpc.messages import Ask, Workload
from restow.rpc.statuses import Context

_PART_OF_DEADLINE = 0.8


class KarmadaService:
    def __init__(self, state: State) -> None:
        self._state = state

    @unary(if_unavailable=pb.MaxAvailableReplicasResponse(maxReplicas=NO_ANSWER))
    async def MaxAvailableReplicas(
        self, request: pb.MaxAvailableReplicasRequest, _context: Context
    ) -> pb.MaxAvailableReplicasResponse:
        self._state.check(request.cluster)
        needs = request.replicaRequirements
        question = requests.read_question(needs, needs.namespace)
        count = self._count(question, request.assumedWorkloads)
        return pb.MaxAvailableReplicasResponse(maxReplicas=count)

    @unary(if_unavailable=pb.MaxAvailableComponentSetsResponse(maxSets=NO_ANSWER))
    async def MaxAvailableComponentSets(
        self, request: pb.MaxAvailableComponentSetsRequest, _context: Context
    ) -> pb.MaxAvailableComponentSetsResponse:
        self._state.check(request.cluster)
        components = requests.read_components(request.components, request.namespace)
        count = self._count(components, request.assumedWorkloads)
        return pb.MaxAvailableComponentSetsResponse(maxSets=count)

    @unary(if_unavailable=pb.UnschedulableReplicasResponse(unschedulableReplicas=NO_ANSWER))
    async def GetUnschedulableReplicas(
        self, request: pb.UnschedulableReplicasRequest, context: Context
    ) -> pb.UnschedulableReplicasResponse:
        self._state.check(request.cluster)
        named = request.resource
        if not (named.apiVersion and named.kind and named.name):
            raise InputError("resource: needs an apiVersion, a kind and a name")
        workload = Workload(named.apiVersion, named.kind, named.namespace, named.name)
        threshold = max(request.unschedulableThreshold, 0) / 1e9
        # After any error, a missed deadline too, Karmada drops the answers of all members.
        left = context.time_remaining()
        try:
            async with asyncio.timeout(None if left is None else left * _PART_OF_DEADLINE):
                count = await self._state.stuck.unschedulable(workload, threshold)
        except TimeoutError:
            raise UnreachableError("the member's API server did not answer in time") from None
        except ApiError as error:  # such as a workload whose copy has not arrived yet
            raise UnreachableError(str(error)) from None
        self._state.check(request.cluster)
        return pb.UnschedulableReplicasResponse(unschedulableReplicas=count)

    def _count(self, ask: Ask, assumed: Sequence[pb.AssumedWorkload]) -> int:
        if not assumed:
            return min(self._state.answer(ask).max_replicas, MAX_INT32)
        with self._state.inventory.assuming(requests.read_assumed(assumed)):
            return min(self._state.answer(ask).max_replicas, MAX_INT32)
