"""A cache for each kind that turns out to be needed, on the hub or in a member."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

from restow.kube.api import Api
from restow.kube.cache import Cache
from restow.kube.listing import Scope
from restow.kube.resources import Resource
from restow.model.meta import Key, Meta, Object
from restow.model.selectors import LabelSelector
from restow.propagator.objects import Groups, Item, Kind, Ref, storing
from restow.propagator.queues import QueuesByKind
from restow.runtime.tasks import forever, running

# No label has these names.
_NAMESPACE, _NAME = "/namespace", "/name"
_MOST_INDEXES = 64


class _Index:
    """A cache's keys by namespace, name or label: by each from the first time that it is asked."""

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
        return name in self._by or name in (_NAMESPACE, _NAME) or len(self._by) < _MOST_INDEXES

    def having(self, name: str, values: Collection[str]) -> list[set[Key]]:
        if name not in self._by:
            self._by[name] = Groups()
            for meta in (item.metadata for item in self._cache):
                if (value := _terms(meta).get(name)) is not None:
                    self._by[name].put(value, meta.key)
        return [self._by[name].get(value, set()) for value in set(values)]


def _terms(meta: Meta) -> dict[str, str]:
    return meta.labels | {_NAMESPACE: meta.namespace, _NAME: meta.name}


class Kinds:
    def __init__(self, api: Api, scope: Scope) -> None:
        self.caches: dict[Kind, Cache[Item]] = {}
        self.on_change: Callable[[Ref, Item | None, Item | None], None] = lambda *_: None
        self._api, self._scope = api, scope
        self._indexes: dict[Kind, _Index] = {}
        self._starting: asyncio.Queue[tuple[Kind, Cache[Item]]] = asyncio.Queue()
        self._parked: defaultdict[Kind, set[tuple[QueuesByKind, Ref]]] = defaultdict(set)

    def watch(self, resource: Resource) -> None:
        """Another version of a watched kind takes its place."""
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
        self.caches[kind] = cache
        self._starting.put_nowait((kind, cache))

    async def run(self) -> None:
        tasks: dict[Kind, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                kind, cache = await self._starting.get()
                if kind in tasks:
                    tasks[kind].cancel()
                tasks[kind] = group.create_task(self._follow(kind, cache))

    async def _follow(self, kind: Kind, cache: Cache[Item]) -> None:
        async with running(cache.watch.run()):
            await cache.watch.synced.wait()
            self.wake(kind)
            await forever()

    def synced(self, kind: Kind) -> bool:
        return kind in self.caches and self.caches[kind].watch.synced.is_set()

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
        """What is left empty matches anything. A whole name is one look-up, not a scan."""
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
