"""The informer: the objects of a watched kind, held in memory as views."""

import asyncio
from collections.abc import AsyncIterator, Callable, Hashable, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import structlog
from msgspec.structs import replace

from restow.kube.api import Api
from restow.kube.listing import EVERYTHING, Scope
from restow.kube.resources import Resource
from restow.kube.watch import Watch, is_later
from restow.kube.wire import Identity, JsonWire, Malformed, views
from restow.model.errors import InputError
from restow.model.meta import Key, Meta, Object
from restow.runtime.tasks import forever, running

log = structlog.get_logger()


class Cacheable(Protocol):
    @property
    def metadata(self) -> Meta | Identity: ...


T = TypeVar("T", bound=Cacheable)
H = TypeVar("H", bound=Hashable)

Handler: TypeAlias = Callable[[T | None, T | None], object]


class Cache(Generic[T]):
    """`watch.run()` fills the cache. Each relist replaces its whole content in one step."""

    def __init__(
        self,
        api: Api,
        resource: Resource,
        view: type[T] | JsonWire[T],
        scope: Scope = EVERYTHING,
        *,
        optional: bool = False,
    ) -> None:
        self._wire = views(view) if isinstance(view, type) else view
        self.watch = Watch(api, resource, self._wire, self, scope, optional=optional)
        self.malformed: dict[Key, str] = {}
        """Objects that exist but cannot be read. Each keeps its last good view, if it had one,
        so look here before taking an absent object for a deleted one."""
        self._items: dict[Key, T] = {}
        self._listing: dict[Key, T | Malformed] = {}
        self._handlers: list[Handler[T]] = []
        self._awaited: dict[Key, asyncio.Event] = {}

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[T]:
        return iter(self._items.values())

    def __contains__(self, key: Key) -> bool:
        return key in self._items

    def get(self, key: Key) -> T | None:
        return self._items.get(key)

    def subscribe(self, handler: Handler[T]) -> None:
        """Call `handler(old, new)` for each object that is cached now, and after each change."""
        self._handlers.append(handler)
        for item in self:
            self._call(handler, None, item)

    def index(self, terms: Callable[[T], Iterable[H]]) -> dict[H, set[Key]]:
        """The keys of the objects that have each term, kept current."""
        index: dict[H, set[Key]] = {}

        def update(old: T | None, new: T | None) -> None:
            if old is not None:
                with suppress(InputError):  # logged when `old` arrived, and never indexed
                    for term in set(terms(old)):
                        index[term].discard(old.metadata.key)
                        if not index[term]:
                            del index[term]
            if new is not None:
                for term in set(terms(new)):
                    index.setdefault(term, set()).add(new.metadata.key)

        self.subscribe(update)
        return index

    def observe(self, written: bytes) -> T:
        """Cache the response to our own write, without waiting for its watch event."""
        item = self._wire.read(written)
        version = item.metadata.resource_version
        if is_later(version, self.watch.version) and self.watch.version:
            if is_later(version, self.watch.written_version):
                self.watch.written_version = version
            self._take(item.metadata.key, item, deleted=False)
        return item

    async def echo(self, item: T, patience: float) -> None:
        """Wait until the watch has delivered this version. Only one caller may wait per object."""
        key = item.metadata.key
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    while self.watch.live and is_later(_version(item), self.watch.version):
                        await self._awaited.setdefault(key, asyncio.Event()).wait()
        finally:
            self._awaited.pop(key, None)

    def begin_list(self) -> None:
        self._listing = {}

    def listed(self, items: Iterable[T | Malformed]) -> None:
        for item in items:
            if isinstance(item, Malformed):
                self._listing[item.key] = item
                continue
            old = self._items.get(key := item.metadata.key)
            self._listing[key] = old if old is not None and _is_unchanged(old, item) else item

    def end_list(self) -> None:
        listing, before, self._listing = self._listing, self._items, {}
        self._items, self.malformed = {}, {}
        for key, item in listing.items():
            if not isinstance(item, Malformed):
                self._items[key] = item
                continue
            self.malformed[key] = item.error
            if key in before:
                self._items[key] = before[key]
        for key in before.keys() - self._items.keys():
            self._notify(before[key], None)
        for key, new in list(self._items.items()):
            if before.get(key) is not new:
                self._notify(before.get(key), new)

    def changed(self, item: T | Malformed, deleted: bool) -> None:
        key = item.key if isinstance(item, Malformed) else item.metadata.key
        self._take(key, item, deleted)
        if heard := self._awaited.pop(key, None):
            heard.set()

    def _take(self, key: Key, item: T | Malformed, deleted: bool) -> None:
        old = self._items.get(key)
        self.malformed.pop(key, None)
        if deleted:
            # We may have recreated and cached the object before its old deletion event arrives.
            if old is not None and (
                isinstance(item, Malformed) or not is_later(_version(old), _version(item))
            ):
                self._notify(self._items.pop(key), None)
        elif isinstance(item, Malformed):
            self.malformed[key] = item.error
        elif old is None or is_later(_version(item), _version(old)):
            self._items[key] = item
            self._notify(old, item)

    def _notify(self, old: T | None, new: T | None) -> None:
        for handler in self._handlers:
            self._call(handler, old, new)

    def _call(self, handler: Handler[T], old: T | None, new: T | None) -> None:
        try:
            handler(old, new)
        except InputError as error:
            name = next(item for item in (new, old) if item is not None).metadata.key
            kind = self.watch.resource.kind
            log.warning("cannot use an object", kind=kind, name=name, error=error)


class CachesByKind(dict[H, Cache[T]]):
    """One cache for each kind that turns out to be needed. `start` adds one while `run` runs."""

    def __init__(self, on_synced: Callable[[H], object] = lambda _: None) -> None:
        """`on_synced` is called with a kind once its cache has been filled."""
        self._on_synced = on_synced
        self._starting: asyncio.Queue[tuple[H, Cache[T]]] = asyncio.Queue()

    def start(self, kind: H, cache: Cache[T]) -> None:
        """Run the cache's watch, in place of the kind's earlier one if there is any."""
        self[kind] = cache
        self._starting.put_nowait((kind, cache))

    async def run(self) -> None:
        tasks: dict[H, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                kind, cache = await self._starting.get()
                if kind in tasks:
                    tasks[kind].cancel()
                tasks[kind] = group.create_task(self._watch(kind, cache))

    async def _watch(self, kind: H, cache: Cache[T]) -> None:
        async with watching(cache):
            self._on_synced(kind)
            await forever()


@asynccontextmanager
async def watching(*caches: Cache[Any]) -> AsyncIterator[None]:
    """Enter once every cache is filled, and keep them current until the block ends."""
    async with running(*(cache.watch.run() for cache in caches)):
        await asyncio.gather(*(cache.watch.synced.wait() for cache in caches))
        yield


def _version(item: Cacheable) -> str:
    return item.metadata.resource_version


def _is_unchanged(old: Cacheable, new: Cacheable) -> bool:
    """Compares the content too, since resource versions are reused after an etcd restore."""
    if _version(old) != _version(new):
        return False
    if isinstance(old, Object) and isinstance(new, Object):
        # The items of a list may lack these two fields, which the objects of events have.
        return replace(old, api_version=new.api_version, kind=new.kind) == new
    return old == new
