"""Caches and patches a hub's ResourceBindings and ClusterResourceBindings as one collection.

The key of a ClusterResourceBinding has no namespace.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain

from restow.kube.api import Api
from restow.kube.cache import Cache
from restow.kube.events import InvolvedObject, Recorder
from restow.kube.listing import Scope
from restow.kube.resources import BINDINGS, CLUSTER_BINDINGS, Resource
from restow.kube.wire import JsonWire
from restow.model.binding import Binding
from restow.model.meta import Key, group_of
from restow.model.view import Json, Tree, decode

_ECHO_TIMEOUT = 0.25
_LONGEST_REMEMBERED = 16_384


class Bindings:
    def __init__(self, api: Api, namespace: str = "") -> None:
        self._api = api
        self.namespaced = Cache(api, BINDINGS, JsonWire(_read), Scope(namespace))
        self.cluster_scoped = Cache(api, CLUSTER_BINDINGS, JsonWire(_read), optional=True)
        # Nearly every binding is found by its name, so only the others cost an index entry.
        self._oddly_named = self.namespaced.index(_odd_name), self.cluster_scoped.index(_odd_name)

    def __len__(self) -> int:
        return len(self.namespaced) + len(self.cluster_scoped)

    def __iter__(self) -> Iterator[Binding]:
        return chain(self.namespaced, self.cluster_scoped)

    def get(self, key: Key) -> Binding | None:
        return self._cache(key).get(key)

    def problem(self, key: Key) -> str | None:
        """Why the binding's newest version cannot be read, if it cannot."""
        return self._cache(key).malformed.get(key)

    def of_workload(
        self, kind: str, namespace: str, name: str, group: str | None = None
    ) -> list[Binding]:
        """The workload's bindings. Without a `group`, those of each API group with that kind."""
        usual = Key(namespace, _usual_name(kind, name))
        keys = {usual, *self._oddly_named[not namespace].get((kind, namespace, name), ())}
        return [
            binding
            for binding in map(self.get, sorted(keys))
            if binding and (binding.spec.resource.kind, binding.spec.resource.name) == (kind, name)
            if group is None or group_of(binding.spec.resource.api_version) == group
        ]

    def subscribe(self, handler: Callable[[Binding | None, Binding | None], object]) -> None:
        self.namespaced.subscribe(handler)
        self.cluster_scoped.subscribe(handler)

    async def patch(self, binding: Binding, patch: Tree, subresource: str = "") -> Binding:
        """Raises ConflictError if the binding has changed on the hub since this version."""
        key, version = binding.key, binding.metadata.resource_version
        written = await self._api.patch(
            resource_of(key), key, patch, version=version, subresource=subresource
        )
        return self._cache(key).observe(written)

    async def echo(self, written: Binding) -> None:
        """Wait briefly for the watch event of our write, before patching the binding again.

        The API server tries a patch on its cached copy first. If that copy is behind, the server
        reads etcd and does the work again.
        """
        await self._cache(written.key).echo(written, _ECHO_TIMEOUT)

    async def reread(self, key: Key) -> Binding:
        return self._cache(key).observe(await self._api.get(resource_of(key), key))

    def _cache(self, key: Key) -> Cache[Binding]:
        return self.namespaced if key.namespace else self.cluster_scoped


def record(
    recorder: Recorder, binding: Binding, reason: str, message: str, *, warning: bool = False
) -> None:
    """Record an event both on the workload and on its binding, since users look at either."""
    workload, resource = binding.spec.resource, resource_of(binding.key)
    for subject in (
        InvolvedObject(workload.api_version, workload.kind, *workload.key, workload.uid),
        InvolvedObject(resource.api_version, resource.kind, *binding.key, binding.metadata.uid),
    ):
        recorder.record(subject, reason, message, warning=warning)


def _usual_name(kind: str, name: str) -> str:
    return f"{name}-{kind}".replace(":", ".").lower()


def resource_of(key: Key) -> Resource:
    return BINDINGS if key.namespace else CLUSTER_BINDINGS


def _read(raw: Json) -> Binding:
    """Decoding is cached, since each of our writes arrives twice: as response and as event."""
    return decode(raw, Binding) if len(raw) > _LONGEST_REMEMBERED else _recent(bytes(raw).rstrip())


@lru_cache(maxsize=256)
def _recent(text: bytes) -> Binding:
    return decode(text, Binding)


def _odd_name(binding: Binding) -> Iterable[tuple[str, str, str]]:
    workload = binding.spec.resource
    if binding.metadata.name != _usual_name(workload.kind, workload.name):
        yield workload.kind, workload.namespace, workload.name
