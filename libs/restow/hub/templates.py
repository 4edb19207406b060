"""Watches the hub's workloads for their pod templates, from the first binding of each kind on."""

import asyncio
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus

import msgspec

from restow.hub.workloads import target_of
from restow.interpreter.operations import Target
from restow.kube.api import Api
from restow.kube.cache import Cache, CachesByKind
from restow.kube.discovery import CachedDiscovery
from restow.kube.errors import ApiError, KubeError
from restow.kube.resources import Resource
from restow.kube.wire import JsonWire
from restow.model.binding import Binding
from restow.model.errors import InputError, RestowError
from restow.model.meta import Key
from restow.model.view import Json, Tree, View, decode
from restow.runtime.tasks import running

_DISCOVER_EVERY = 5.0
_READ_TIMEOUT = 3.0
_LONGEST_FIRST_LIST = 60.0
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class UnreadableError(RestowError):
    """The workload may exist, but cannot be read from the hub."""


class _Identity(View):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.name)


class _Meta(_Identity):
    uid: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class _Packed(View):
    """A workload as compressed JSON, which saves memory since few are in use at a time."""

    metadata: _Identity
    content: bytes


class Templates:
    def __init__(self, api: Api, changed: Callable[[Target, Key], object]) -> None:
        """`changed` is called with each workload that changes in more than its status."""
        self._api, self._changed = api, changed
        self._caches: CachesByKind[Target, _Packed] = CachesByKind()
        self._wanted: set[Target] = set()
        self._more_wanted = asyncio.Event()
        self._discovery = CachedDiscovery(api, _DISCOVER_EVERY, tolerant=True)

    def follow(self, binding: Binding) -> None:
        """Watch the binding's kind from now on. Without that, each workload is read on demand."""
        target = target_of(binding)
        if binding.is_workload and target not in self._wanted:
            self._wanted.add(target)
            self._more_wanted.set()

    async def run(self) -> None:
        async with running(self._caches.run()):
            while await self._more_wanted.wait():
                self._more_wanted.clear()
                for target in self._wanted - self._caches.keys():
                    if resource := await self._discovery.find(target):
                        wire = JsonWire(partial(_pack, resource))
                        cache = Cache(self._api, resource, wire)
                        cache.subscribe(partial(self._workload_changed, target))
                        self._caches.start(target, cache)
                    else:
                        loop = asyncio.get_running_loop()
                        loop.call_later(_DISCOVER_EVERY, self._more_wanted.set)

    async def filled(self) -> None:
        """Wait until the first list of each followed kind has ended or failed, or a timeout."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_FIRST_LIST):
                for target in list(self._wanted):
                    if await self._discovery.find(target):
                        while target not in self._caches:
                            await asyncio.sleep(0.01)
                        await self._caches[target].watch.first_try()

    async def packed(self, binding: Binding) -> bytes | None:
        """The binding's workload, at least as new as the binding. Decode it with `unpack`.

        Returns None if the workload does not exist. Raises UnreadableError if that is not known.
        """
        target, reference = target_of(binding), binding.spec.resource
        if (cache := self._caches.get(target)) is not None:
            found = cache.get(reference.key)
            # Bindings and workloads come down separate watches, so either may be ahead.
            needed = reference.resource_version or ("" if found else _unwritten_version(binding))
            if cache.watch.live and _number(needed) <= _number(cache.watch.version):
                return found.content if found else None
            if cache.watch.forbidden:
                if found:
                    return found.content
                raise UnreadableError(str(cache.watch.failure))
        resource = await self._discovery.find(target)
        if resource is None:
            if failure := self._discovery.failures[target]:
                raise UnreadableError(failure)
            return None
        try:
            raw = await asyncio.wait_for(self._api.find(resource, reference.key), _READ_TIMEOUT)
            return _pack(resource, raw).content if raw else None
        except (KubeError, InputError, TimeoutError) as error:
            raise UnreadableError(str(error) or "the hub did not answer") from None

    async def whole(self, binding: Binding) -> Tree | None:
        """Read the workload from the hub, with its status. None if it is absent or forbidden."""
        if (resource := await self._discovery.find(target_of(binding))) is None:
            return None
        try:
            finding = self._api.find(resource, binding.spec.resource.key)
            raw = await asyncio.wait_for(finding, _READ_TIMEOUT)
        except ApiError as error:
            if error.code != HTTPStatus.FORBIDDEN:
                raise
            return None
        return decode(raw, dict) if raw else None

    def _workload_changed(self, target: Target, old: _Packed | None, new: _Packed | None) -> None:
        if new and not (old and old.content == new.content):
            self._changed(target, new.metadata.key)


def unpack(content: bytes) -> Tree:
    return decode(zlib.decompress(content), dict)


def _pack(resource: Resource, raw: Json) -> _Packed:
    fields = decode(raw, dict[str, msgspec.Raw])
    meta = decode(fields["metadata"], _Meta)
    meta.annotations.pop(_LAST_APPLIED, None)
    fields.pop("status", None)
    lasting = msgspec.structs.replace(meta, resource_version="")
    tree = fields | {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": lasting}
    content = zlib.compress(msgspec.json.encode(tree, order="sorted"), 1)
    return _Packed(_Identity(meta.name, meta.namespace, meta.resource_version), content)


def _unwritten_version(binding: Binding) -> str:
    """A version that the workload's creation must precede: that of its unscheduled binding."""
    return "" if binding.scheduled else binding.metadata.resource_version


def _number(version: str) -> int:
    return int(version) if version.isdecimal() and len(version) < 21 else 0
