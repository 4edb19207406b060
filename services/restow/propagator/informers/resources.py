"""Cache the objects of each kind that turns out to be needed, on the hub or in a member."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

import structlog

from restow.kube.api import Api
from restow.kube.cache import Cache, CachesByKind
from restow.kube.discovery import CachedDiscovery, Discovery, Served
from restow.kube.errors import KubeError, NotFoundError
from restow.kube.listing import EVERYTHING, Scope
from restow.kube.resources import CRDS, Resource
from restow.model.meta import Key, Meta, Object, group_of
from restow.model.selectors import LabelSelector
from restow.model.view import Tree, View, decode
from restow.policy.selection import Selectable, stays_on_hub
from restow.propagator.objects import Groups, Item, Kind, Ref, storing
from restow.propagator.queues import QueuesByKind
from restow.runtime.queue import StaleError

# These are no valid label keys, so they can be indexed beside the labels.
_NAMESPACE, _NAME = "/namespace", "/name"
_MAX_INDEXES = 64
log = structlog.get_logger()

_REDISCOVER_EVERY = 30.0
_DISCOVERY_LAG = 0.3


class Kinds:
    """A cache for each watched kind, searchable by namespace, name and labels."""

    def __init__(self, api: Api, scope: Scope) -> None:
        self.caches: CachesByKind[Kind, Item] = CachesByKind(on_synced=self.wake)
        self.on_change: Callable[[Ref, Item | None, Item | None], None] = lambda *_: None
        self._api, self._scope = api, scope
        self._indexes: dict[Kind, _Index] = {}
        self._parked: defaultdict[Kind, set[tuple[QueuesByKind, Ref]]] = defaultdict(set)

    def watch(self, resource: Resource) -> None:
        """Start to watch the kind. This replaces a watch of another version of it."""
        kind = Kind.of(resource.api_version, resource.kind)
        if kind in self.caches and self.caches[kind].watch.resource == resource:
            return
        cache = Cache(self._api, resource, storing(resource, Object), self._scope, optional=True)
        index = self._indexes[kind] = _Index(cache)

        def changed(old: Item | None, new: Item | None) -> None:
            item = new or old
            assert item is not None
            index.put(old, is_in=False)
            index.put(new, is_in=True)
            self.on_change(Ref(kind, item.metadata.key), old, new)

        cache.subscribe(changed)
        self.caches.start(kind, cache)

    def synced(self, kind: Kind) -> bool:
        return kind in self.caches and self.caches[kind].watch.synced.is_set()

    def is_pending(self, kind: Kind) -> bool:
        """Whether the kind is watched and has never been listed, so that objects may be unseen."""
        return kind in self.caches and not self.synced(kind)

    def park(self, kind: Kind, queue: QueuesByKind, ref: Ref) -> None:
        """Queue `ref` again once the kind has been listed."""
        self._parked[kind].add((queue, ref))

    def wake(self, kind: Kind) -> None:
        for queue, ref in self._parked.pop(kind, ()):
            queue.add(ref)

    def get(self, ref: Ref) -> Item | None:
        cache = self.caches.get(ref.kind)
        return None if cache is None else cache.get(ref.key)

    def find(
        self, kind: Kind, namespace: str = "", name: str = "", labels: LabelSelector | None = None
    ) -> Iterator[Ref]:
        """An empty argument matches anything. A full name costs one look-up, not a scan."""
        if (cache := self.caches.get(kind)) is None:
            return
        if name and (namespace or not cache.watch.resource.namespaced):
            if Key(namespace, name) in cache:
                yield Ref(kind, Key(namespace, name))
            return
        wanted = labels.requirements if labels and not name else ()
        terms = [(each.key, each.values) for each in wanted if each.operator == "In"]
        terms += [(term, (it,)) for term, it in ((_NAMESPACE, namespace), (_NAME, name)) if it]
        index = self._indexes[kind]
        choices = [index.having(term, values) for term, values in terms if index.has_room_for(term)]
        fewest = min(choices, key=lambda sets: sum(map(len, sets)), default=None)
        items = cache if fewest is None else (cache.get(key) for keys in fewest for key in keys)
        for meta in (item.metadata for item in items if item):
            if namespace in ("", meta.namespace) and (
                name == meta.name if name else not labels or labels.matches(meta.labels)
            ):
                yield Ref(kind, meta.key)


class _Names(View):
    kind: str = ""


class _DefinitionSpec(View):
    group: str = ""
    names: _Names = _Names()


class _Definition(Object):
    spec: _DefinitionSpec = _DefinitionSpec()


class Resources(Kinds):
    """The hub's resources of the kinds that are asked for, each in its preferred version."""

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
        self._discovery = CachedDiscovery(api)
        self._discovery.current = discovery
        self._learn()

    def want(self, kind: Kind) -> None:
        if kind not in self._wanted and not stays_on_hub(f"{kind.group}/", kind.name, ""):
            self._wanted.add(kind)
            self._start(kind)

    def check_synced(self, ref: Ref, queue: QueuesByKind) -> bool:
        """Whether `get` is reliable for `ref`. Otherwise `ref` is queued again once it is."""
        self.want(ref.kind)
        if self.is_pending(ref.kind):
            self.park(ref.kind, queue, ref)
            return False
        return ref.kind not in self.caches or ref.key not in self.caches[ref.kind].malformed

    def living(self, ref: Ref) -> Item | None:
        """A terminating resource counts as deleted: few finalizers are ever removed on a hub."""
        item = self.get(ref)
        return item if item and item.metadata.deletion_timestamp is None else None

    async def patch_metadata(self, ref: Ref, item: Item, metadata: Tree) -> Item:
        """Raises ConflictError if the resource has changed since `item` was read."""
        patch, version = {"metadata": metadata}, item.metadata.resource_version
        written = await self._api.patch(item.resource, ref.key, patch, version=version)
        return self.caches[ref.kind].observe(written)

    def subject(self, ref: Ref, item: Item) -> Selectable:
        meta, aliases = item.metadata, self.versions.get(ref.kind, ())
        api_version, kind = item.resource.api_version, ref.kind.name
        return Selectable(api_version, kind, *ref.key, meta.labels, meta.annotations, aliases)

    def has_status(self, kind: Kind) -> bool:
        """Only with a status subresource is the generation sure to rise with the spec."""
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
        """Ask the API server, since a cache may lag or be empty. None if it cannot tell."""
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
        down = kind.group in map(group_of, self._discovery.current.stale)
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
                    changed = await self._discovery.refresh()
                except KubeError as error:
                    log.warning("cannot discover the hub's kinds", error=error)
                    break
                if changed:
                    self._learn()
                    self.on_discovery()

    def _learn(self) -> None:
        self.served, self.versions = {}, {}
        for (api_version, name), served in self._discovery.current.kinds.items():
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


class _Index:
    """Indexes a cache by namespace, name and labels. Each index is built on its first use."""

    def __init__(self, cache: Cache[Item]) -> None:
        self._cache = cache
        self._by: dict[str, Groups[str, Key]] = {}

    def put(self, item: Item | None, is_in: bool) -> None:
        if item and self._by:
            terms = _terms(item.metadata)
            for name in self._by.keys() & terms.keys():
                self._by[name].put(terms[name], item.metadata.key, is_in)

    def has_room_for(self, name: str) -> bool:
        """Each new index costs a scan of the kind, and selectors may name any number of labels."""
        return name in self._by or name in (_NAMESPACE, _NAME) or len(self._by) < _MAX_INDEXES

    def having(self, name: str, values: Collection[str]) -> list[set[Key]]:
        if name not in self._by:
            self._by[name] = Groups()
            for meta in (item.metadata for item in self._cache):
                if (value := _terms(meta).get(name)) is not None:
                    self._by[name].put(value, meta.key)
        return [self._by[name].get(value, set()) for value in set(values)]


def _terms(meta: Meta) -> dict[str, str]:
    return meta.labels | {_NAMESPACE: meta.namespace, _NAME: meta.name}
