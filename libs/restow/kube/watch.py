"""Follow a kind for ever: list it, watch it, and recover from every way a watch can end."""

import asyncio
import random
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from contextlib import aclosing
from typing import Generic, Protocol, TypeAlias, TypeVar

import structlog

from restow.kube.api import Api
from restow.kube.errors import ApiError, ExpiredError, KubeError, NotFoundError
from restow.kube.listing import EVERYTHING, Scope, pages, report_malformed
from restow.kube.resources import Resource
from restow.kube.wire import Malformed, Page, Wire
from restow.model.errors import InputError
from restow.runtime.backoff import Backoff

T = TypeVar("T")
T_contra = TypeVar("T_contra", contravariant=True)

CachedList: TypeAlias = Callable[[str], AsyncGenerator[Page[T], None]]
"""Lists from the API server's cache, at the given version or a later one. "0" is any."""

log = structlog.get_logger()

_BACKOFF = Backoff(first=0.1, longest=5)
_LOOK_FOR_API_EVERY = 5.0
_LATE_BY = 4.0


class Sink(Protocol[T_contra]):
    """Where a watch puts what it sees."""

    def begin_list(self) -> None:
        """A list starts. One that began before and did not end is void."""

    def listed(self, items: Iterable[T_contra | Malformed]) -> None: ...

    def end_list(self) -> None:
        """Whatever was not listed is gone."""

    def changed(self, item: T_contra | Malformed, deleted: bool) -> None: ...


class Watch(Generic[T]):
    def __init__(
        self,
        api: Api,
        resource: Resource,
        wire: Wire[T],
        sink: Sink[T],
        scope: Scope = EVERYTHING,
        *,
        optional: bool = False,
        period: float = 30,
        cached: CachedList[T] | None = None,
    ) -> None:
        """An `optional` kind counts as empty while the server does not serve it.

        The server is asked to end each watch within `period`, so a longer silence is a hang.
        `cached` is a faster way to list, with the paged list behind it in case it is refused.
        """
        self.resource = resource
        self.synced = asyncio.Event()
        """Set once the first list is in the sink."""
        self.live = False
        """Whether the sink is filled and keeps up."""
        self._tried = asyncio.Event()
        self._failure: Exception | None = None
        self.version = ""
        self._api, self._wire, self._sink, self._scope = api, wire, sink, scope
        self._optional, self._period, self._cached = optional, period, cached
        self._at_least = "0"

    @property
    def failure(self) -> Exception | None:
        """Why the sink is falling behind, if it is."""
        return self._failure

    @failure.setter
    def failure(self, error: Exception | None) -> None:
        self._failure, self.live = error, error is None and self.synced.is_set()
        if error:
            self._tried.set()

    @property
    def forbidden(self) -> bool:
        return isinstance(self.failure, ApiError) and self.failure.code == 403

    async def first_try(self) -> Exception | None:
        """Wait until `run` has filled the sink, or give why it has not. It goes on trying."""
        await self._tried.wait()
        return None if self.synced.is_set() else self.failure

    async def filled_or_forbidden(self) -> None:
        """For a kind that the role need not be allowed to read."""
        while await self.first_try() and not self.forbidden:
            await asyncio.sleep(_BACKOFF.first)

    async def run(self) -> None:
        failures, loop = 0, asyncio.get_running_loop()
        while True:
            started = loop.time()
            try:
                if not self.version and not await self.list():
                    await asyncio.sleep(_LOOK_FOR_API_EVERY)
                    continue
                await self._watch()
            except (KubeError, InputError) as error:
                if isinstance(error, NotFoundError) and self._optional:
                    self.version = ""
                    await asyncio.sleep(_BACKOFF.first)
                    continue
                if _must_list_again(error) and self.version:
                    self._at_least, self.version = self.version, ""
                if str(error) != str(self.failure):
                    say = log.info if isinstance(error, ExpiredError) else log.warning
                    say("watch lost; will try again", resource=self.resource, error=error)
                self.failure = error
            failures = failures + 1 if loop.time() - started < 1 or self.failure else 0
            if failures:
                await asyncio.sleep(_BACKOFF.delay(failures))

    async def list(self) -> bool:
        """Fill the sink once. False if the kind is optional and not served."""
        self._sink.begin_list()
        if self._cached and self._at_least:
            listed = self._cached(self._at_least)
        else:
            listed = pages(self._api, self.resource, self._wire, self._scope)
        try:
            async with aclosing(listed):
                async for page in listed:
                    self._sink.listed(self._reporting(page.items))
        except ApiError as error:
            if _must_list_again(error):
                self._at_least = ""
            if not (isinstance(error, NotFoundError) and self._optional):
                raise
            self._sink.begin_list()
            self._end_list("")
            return False
        self._end_list(page.version)
        return True

    def _end_list(self, version: str) -> None:
        self.version, self.failure = version, None
        self._sink.end_list()
        self.synced.set()
        self.live = True
        self._tried.set()

    async def _watch(self) -> None:
        seconds = max(1, round(self._period * random.uniform(0.7, 1)))
        query = self._scope.query | {
            "watch": "true",
            "resourceVersion": self.version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
        }
        path = self.resource.collection(self._scope.namespace)
        headers = {"Accept": self._wire.watch_accept}
        silence = seconds + _LATE_BY
        async with self._api.stream("GET", path, query, headers, timeout=silence) as response:
            self.failure, buffer = None, bytearray()
            async for chunk in response.content.iter_any():
                buffer += chunk
                for version, item, deleted in self._wire.events(buffer):
                    self.version = version
                    if isinstance(item, Malformed) and not deleted:
                        report_malformed(self.resource, item)
                    if item is not None:
                        self._sink.changed(item, deleted)

    def _reporting(self, items: Iterable[T | Malformed]) -> Iterator[T | Malformed]:
        for item in items:
            if isinstance(item, Malformed):
                report_malformed(self.resource, item)
            yield item


def _must_list_again(error: Exception) -> bool:
    """Whether watching on from the same version cannot work."""
    if isinstance(error, ApiError):
        return error.is_ahead or error.code not in (401, 403, 429, 502, 503, 504)
    return isinstance(error, InputError)
