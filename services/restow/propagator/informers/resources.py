"""The hub's resources of every kind that policies, bindings or members name."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import structlog

from restow.kube.api import Api
from restow.kube.cache import Cache
from restow.kube.discovery import Discovery, Served, discover
from restow.kube.errors import KubeError, NotFoundError
from restow.kube.listing import EVERYTHING
from restow.kube.resources import CRDS
from restow.model.meta import Object, group_of
from restow.model.view import View, decode
from restow.policy.selection import Subject, stays_on_hub
from restow.propagator.informers.kinds import Kinds
from restow.propagator.objects import Item, Kind, Ref
from restow.propagator.queues import QueuesByKind
from restow.runtime.queue import StaleError

log = structlog.get_logger()

_REDISCOVER_EVERY = 30.0
_DISCOVERY_LAG = 0.3


class _Names(View):
    kind: str = ""


class _DefinitionSpec(View):
    group: str = ""
    names: _Names = _Names()


class _Definition(Object):
    spec: _DefinitionSpec = _DefinitionSpec()


class Resources(Kinds):
    """Each kind is read in the version that the hub prefers."""

    def __init__(self, api: Api, discovery: Discovery) -> None:
        super().__init__(api, EVERYTHING)
        self.served: dict[Kind, Served] = {}
        self.versions: dict[Kind, list[str]] = {}
        self.on_discovery: Callable[[], None] = lambda: None
        self.definitions = Cache(api, CRDS, _Definition)
        self._defined = self.definitions.index(lambda it: [Kind(it.spec.group, it.spec.names.kind)])
        self._wanted: set[Kind] = set()
        self._outdated = asyncio.Event()
        self.definitions.subscribe(lambda *_: self._outdated.set())
        self._learn(discovery)

    def want(self, kind: Kind) -> None:
        if kind not in self._wanted and not stays_on_hub(f"{kind.group}/", kind.name, ""):
            self._wanted.add(kind)
            self._start(kind)

    def check_synced(self, ref: Ref, queue: QueuesByKind) -> bool:
        """Whether `get` can be believed. If not, `ref` is queued again when it can."""
        self.want(ref.kind)
        if ref.kind in self.caches and not self.synced(ref.kind):
            self.park(ref.kind, queue, ref)
            return False
        return ref.kind not in self.caches or ref.key not in self.caches[ref.kind].malformed

    def living(self, ref: Ref) -> Item | None:
        """One that waits for finalizers counts as deleted: a hub has nobody to lift most."""
        item = self.get(ref)
        return item if item and item.metadata.deletion_timestamp is None else None

    def subject(self, ref: Ref, item: Item) -> Subject:
        meta, aliases = item.metadata, self.versions.get(ref.kind, ())
        api_version = item.resource.api_version
        return Subject(api_version, ref.kind.name, *ref.key, meta.labels, meta.annotations, aliases)

    def has_status(self, kind: Kind) -> bool:
        """Only then does the generation surely rise with every change of the spec."""
        served = self.served.get(kind)
        return served is not None and "status" in served.subresources

    def namespaced(self, api_version: str, kind: str) -> bool:
        served = self.served.get(Kind.of(api_version, kind))
        return served is not None and served.resource.namespaced

    async def confirm_gone(self, ref: Ref, uid: str) -> None:
        if await self._exists(ref, uid) is not False:
            raise StaleError(f"{ref} may still be on the hub")

    async def confirm_living(self, ref: Ref, uid: str) -> None:
        if not await self._exists(ref, uid):
            raise StaleError(f"{ref} may have been deleted")

    async def _exists(self, ref: Ref, uid: str) -> bool | None:
        """Ask the hub itself. A cache may lag, and is empty while its version is not served."""
        if (served := self.served.get(ref.kind)) is None:
            return False if self._crd_was_deleted(ref.kind) else None
        try:
            meta = decode(await self._api.get(served.resource, ref.key), Object).metadata
        except NotFoundError as error:
            if str(error).endswith('" not found'):
                return False
            self._outdated.set()
            return None
        return uid in ("", meta.uid) and not meta.deletion_timestamp

    def _crd_was_deleted(self, kind: Kind) -> bool:
        """Whether its CRD was deleted, and its objects with it."""
        down = kind.group in map(group_of, self._discovery.stale)
        listed = self.definitions.watch.live
        return listed and "." in kind.group and kind not in self._defined and not down

    async def rediscover(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._outdated.wait(), _REDISCOVER_EVERY)
            self._outdated.clear()
            for pause in (_DISCOVERY_LAG, 2 * _DISCOVERY_LAG):
                await asyncio.sleep(pause)
                try:
                    discovery = await discover(self._api)
                except KubeError as error:
                    log.warning("cannot discover the hub's kinds", error=error)
                    break
                if discovery != self._discovery:
                    self._learn(discovery)
                    self.on_discovery()

    def _learn(self, discovery: Discovery) -> None:
        self._discovery, self.served, self.versions = discovery, {}, {}
        for (api_version, name), served in discovery.kinds.items():
            if "watch" in served.verbs:
                self.versions.setdefault(kind := Kind.of(api_version, name), []).append(api_version)
                if served.preferred:
                    self.served[kind] = served
        for kind in self._wanted:
            self._start(kind)

    def _start(self, kind: Kind) -> None:
        if kind in self.served:
            self.watch(self.served[kind].resource)
        else:
            self._outdated.set()
