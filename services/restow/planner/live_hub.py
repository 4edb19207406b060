"""Read a live hub, its estimators and its members for a command. Nothing here writes."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from restow.capacity.inventory import Inventory
from restow.estimates.client import EstimatorClient
from restow.estimates.sources import Estimators
from restow.hub.informers import Hub
from restow.kube.api import Api
from restow.kube.discovery import Discovery, discover
from restow.kube.errors import NotFoundError
from restow.kube.hub_config import member_connection, preemption_enabled
from restow.kube.kubeconfig import Kubeconfig
from restow.kube.listing import Scope, list_objects
from restow.kube.resources import CLUSTER_POLICIES, POLICIES
from restow.kube.wire import JsonWire
from restow.member.live import Member
from restow.model.cluster import Cluster
from restow.model.errors import InputError, RestowError
from restow.model.meta import Key
from restow.model.policy import Policy
from restow.model.view import Tree, decode
from restow.planner.source import HubState
from restow.policy.reading import read_policy
from restow.rpc.pool import Pool, PoolSettings
from restow.runtime.tasks import each, running

POLICY_WIRE = JsonWire(partial(read_policy, view=Policy))
_MEMBERS_AT_ONCE = 8


class HubResources:
    def __init__(self, api: Api, discovery: Discovery) -> None:
        self._api, self._kinds = api, discovery.kinds

    def serves(self, api_version: str, kind: str) -> bool:
        return (api_version, kind) in self._kinds

    def namespaced(self, api_version: str, kind: str) -> bool:
        served = self._kinds.get((api_version, kind))
        return served is None or served.resource.namespaced

    async def find(self, api_version: str, kind: str, key: Key) -> Tree | None:
        served = self._kinds.get((api_version, kind))
        raw = await self._api.find(served.resource, key) if served else None
        return decode(raw, dict) if raw else None

    async def every(self, api_version: str, kind: str, namespace: str) -> list[Tree]:
        if (served := self._kinds.get((api_version, kind))) is None:
            return []
        trees: list[Tree] = await list_objects(self._api, served.resource, dict, Scope(namespace))
        return [tree | {"apiVersion": api_version, "kind": kind} for tree in trees]


async def read_hub_state(hub: Hub) -> HubState:
    api, policies = hub.api, []
    for resource in (POLICIES, CLUSTER_POLICIES):
        with suppress(NotFoundError):
            policies += await list_objects(api, resource, POLICY_WIRE)
    resources = HubResources(api, await discover(api))
    overrides = [policy for cache in hub.workloads.overrides for policy in cache]
    return HubState(
        hub.fleet,
        hub.reservations,
        hub.interpreter,
        resources,
        hub.bindings,
        policies,
        overrides,
        hub.pause,
        await preemption_enabled(api),
        hub.options,
    )


@asynccontextmanager
async def estimators_of(hub: Hub, settings: PoolSettings) -> AsyncIterator[Estimators]:
    """The members' estimators, for asking only: no reservations are sent to them."""
    estimator_client = EstimatorClient(hub, Pool(hub.api, settings))
    async with running(estimator_client.run()):
        yield estimator_client.estimators


async def read_members(
    hub: Hub, kubeconfigs: Mapping[str, str], skip: Mapping[str, object]
) -> dict[str, Inventory | RestowError]:
    """Read each member that is not in `skip`, and return its inventory or the error.

    A member is reached by its entry in `kubeconfigs`, else by the context of its name in the entry
    "", else with the credentials that the hub stores for it.
    """
    files = {file: Kubeconfig(Path(file)) for file in set(kubeconfigs.values())}

    async def open_api(cluster: Cluster) -> Api:
        if cluster.name in kubeconfigs:
            return Api(files[kubeconfigs[cluster.name]].connection())
        if "" in kubeconfigs:
            return Api(files[kubeconfigs[""]].connection(cluster.name))
        return Api(await member_connection(hub.api, cluster))

    async def read(cluster: Cluster) -> Inventory | RestowError:
        try:
            async with await open_api(cluster) as api:
                member = Member(api, Inventory())
                await member.load()
                return member.inventory
        except RestowError as error:
            if isinstance(error, InputError) and cluster.name in kubeconfigs:
                raise
            return error

    clusters = [cluster for cluster in hub.fleet.clusters if cluster.name not in skip]
    found = await each(clusters, read, _MEMBERS_AT_ONCE)
    return {cluster.name: one for cluster, one in zip(clusters, found, strict=True)}
