"""Remember which kinds a member was sent, to know where to look for copies.

The list on the Cluster serves while the member does not answer. The list in the member outlasts the
Cluster, so it serves a hub that was restored or rebuilt, and a member that has joined again.
"""

import asyncio
from http import HTTPStatus

import msgspec
import structlog

from restow.kube.api import Api
from restow.kube.errors import ApiError, KubeError
from restow.kube.resources import CLUSTERS, NAMESPACES, Resource
from restow.model.cluster import MEMBER_NAMESPACE, Cluster
from restow.model.meta import Key, Object
from restow.model.view import Tree, decode, read_json
from restow.propagator.informers.hub import Hub
from restow.propagator.informers.resources import Kinds
from restow.propagator.objects import Kind
from restow.runtime.backoff import Backoff

SENT_KINDS = "restow.dev/kinds"
"""On a Cluster. On the member's own namespace, each hub adds the start of its uid to this name."""

log = structlog.get_logger()

_RESTOW_NAMESPACE = Key("", MEMBER_NAMESPACE)
_NO_ACCESS = (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
_BACKOFF = Backoff(first=0.5, longest=10)


class _List(msgspec.Struct):
    version: int = 1
    kinds: list[Resource] = []


class SentKinds:
    def __init__(self, name: str, api: Api, hub: Hub, copies: Kinds) -> None:
        self._name, self._api, self._hub, self._copies = name, api, hub, copies
        self._own_key = f"{SENT_KINDS}-{hub.identity[:8]}"
        self._in_member: list[Resource] = []
        self._registered: set[Resource] = set()
        self._loaded, self._registering = asyncio.Event(), asyncio.Lock()

    def follow(self, cluster: Cluster) -> None:
        """Watch the kinds that an earlier leader sent."""
        listed = _read(cluster.metadata.annotations.get(SENT_KINDS, ""))
        self._registered.intersection_update(listed)  # a restored Cluster may list fewer
        self._watch(listed)

    async def load(self) -> None:
        """Watch the kinds that the member lists, as soon as it answers."""
        failures = 0
        while (annotations := await self._read_annotations()) is None:
            await asyncio.sleep(_BACKOFF.delay(failures := failures + 1))
        self._in_member = _read(annotations.get(self._own_key, ""))
        for key, text in annotations.items():
            if key.startswith(SENT_KINDS):
                self._watch(_read(text))
        self._loaded.set()

    async def register(self, resource: Resource) -> None:
        """Add the kind to both lists. Call this before its first copy is created."""
        if resource not in self._registered:
            await self._loaded.wait()
            async with self._registering:
                await self._record_in_member(resource)
                await self._record_on_cluster(resource)
                self._registered.add(resource)
        self._copies.watch(resource)

    def _watch(self, resources: list[Resource]) -> None:
        for resource in resources:
            if _kind(resource) not in self._copies.caches:
                self._copies.watch(resource)

    async def _read_annotations(self) -> dict[str, str] | None:
        try:
            raw = await self._api.get(NAMESPACES, _RESTOW_NAMESPACE)
            return decode(raw, Object).metadata.annotations
        except KubeError as error:
            return {} if isinstance(error, ApiError) and error.code in _NO_ACCESS else None

    async def _record_in_member(self, resource: Resource) -> None:
        if resource in self._in_member:
            return
        kinds = _with(self._in_member, resource)
        try:
            await self._api.patch(NAMESPACES, _RESTOW_NAMESPACE, _patch(self._own_key, kinds))
        except ApiError as error:
            # The copy matters more than this list, which the Cluster has too.
            log.warning("cannot record a sent kind in the member", member=self._name, error=error)
        self._in_member = kinds

    async def _record_on_cluster(self, resource: Resource) -> None:
        hub = self._hub
        if (cluster := hub.cluster(self._name)) is None:
            return
        meta = cluster.metadata
        if resource not in (kinds := _read(meta.annotations.get(SENT_KINDS, ""))):
            patch, version = _patch(SENT_KINDS, _with(kinds, resource)), meta.resource_version
            hub.clusters.observe(await hub.api.patch(CLUSTERS, meta.key, patch, version=version))


def _kind(resource: Resource) -> Kind:
    return Kind.of(resource.api_version, resource.kind)


def _with(kinds: list[Resource], resource: Resource) -> list[Resource]:
    """Add the resource, in place of any other version of its kind."""
    return [*(each for each in kinds if _kind(each) != _kind(resource)), resource]


def _patch(key: str, kinds: list[Resource]) -> Tree:
    return {"metadata": {"annotations": {key: msgspec.json.encode(_List(kinds=kinds)).decode()}}}


def _read(text: str) -> list[Resource]:
    return (read_json(text, _List) or _List()).kinds
