"""Interprets the workload of a live hub's binding when first needed, and caches the result."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, NamedTuple

import structlog

from restow.hub.bindings import resource_of
from restow.hub.templates import Templates, UnreadableError, unpack
from restow.hub.workloads import (
    Workload,
    from_binding,
    kind_traits,
    needs_resource,
    with_progress,
    workload_of,
)
from restow.interpreter.interpreter import Interpreter
from restow.kube.api import Api
from restow.kube.cache import Cache
from restow.kube.resources import CLUSTER_OVERRIDE_POLICIES, OVERRIDE_POLICIES
from restow.kube.wire import JsonWire
from restow.model.binding import Binding
from restow.model.meta import Key
from restow.model.override import OverridePolicy
from restow.policy.overrides.apply import selecting
from restow.policy.reading import read_policy
from restow.policy.selection import Subject
from restow.runtime.tasks import forever
from restow.scheduling.fleet import Fleet

log = structlog.get_logger()

_REMEMBERED = 4096
_WAIT_FOR_READ = 0.5
_KEEP_LATE_RESULT_FOR = 60.0


class _Entry(NamedTuple):
    source: object
    workload: Workload


class Workloads:
    def __init__(
        self,
        api: Api,
        templates: Templates,
        interpreter: Interpreter,
        changed: Callable[[], object],
    ) -> None:
        """`changed` is called when an override or interpreter change may affect any workload."""
        self.overrides = [
            Cache(api, resource, JsonWire(partial(read_policy, view=OverridePolicy)), optional=True)
            for resource in (OVERRIDE_POLICIES, CLUSTER_OVERRIDE_POLICIES)
        ]
        self._api, self._templates = api, templates
        self._interpreter, self._changed = interpreter, changed
        self._by_namespace = self.overrides[0].index(lambda policy: [policy.metadata.namespace])
        self._entries: OrderedDict[Key, _Entry] = OrderedDict()
        self._late: dict[tuple[str, int, bool], asyncio.Task[Workload]] = {}
        self._slow: dict[str, asyncio.Task[Workload]] = {}
        """For each kind, the latest read that took longer than `soon` waits."""
        self._reading: set[asyncio.Task[Workload]] = set()
        self._epoch = 0
        interpreter.on_change(lambda _: self.forget_all())
        for cache in self.overrides:
            cache.subscribe(lambda _old, _new: self.forget_all())

    async def run(self) -> None:
        """End the reads that are under way when the service stops, before its connections close."""
        try:
            await forever()
        finally:
            for task in self._reading:
                task.cancel()

    def forget_all(self) -> None:
        self._epoch += 1
        self._changed()

    async def soon(
        self, binding: Binding, fleet: Fleet, then: Callable[[], object], *, progress: bool = False
    ) -> Workload | None:
        """The workload, or None if it is slow to read. Then ask again after `then` is called.

        With `progress` it also reads how far work that runs to completion has come.
        """
        version = binding.metadata.uid, binding.metadata.generation, progress
        read = self.get_with_progress if progress else self.get
        task = self._late.get(version) or self._start(read(binding, fleet))
        kind = binding.spec.resource.kind
        if version not in self._late:
            # A script runs one call at a time, so do not wait behind a read that is late.
            slow = kind in self._slow and not self._slow[kind].done()
            await asyncio.wait([task], timeout=0 if slow else _WAIT_FOR_READ)
        if task.done():
            self._late.pop(version, None)
            return task.result()
        self._late[version] = self._slow[kind] = task
        later = asyncio.get_running_loop().call_later
        task.add_done_callback(
            lambda _: (then(), later(_KEEP_LATE_RESULT_FOR, self._late.pop, version, None))
        )
        return None

    def _start(self, read: Coroutine[Any, Any, Workload]) -> asyncio.Task[Workload]:
        def ended(task: asyncio.Task[Workload]) -> None:
            self._reading.discard(task)
            if not task.cancelled():
                task.exception()  # a binding that has changed since never asks for this result

        self._reading.add(task := asyncio.create_task(read))
        task.add_done_callback(ended)
        return task

    async def get_with_progress(self, binding: Binding, fleet: Fleet) -> Workload:
        workload = await self.get(binding, fleet)
        if not (workload.traits or kind_traits(self._interpreter, binding)).runs_to_completion:
            return workload
        # The caches drop most of each status, so both objects are read from the hub.
        reference = binding.spec.resource
        tree = await self._templates.whole(binding) or {
            "apiVersion": reference.api_version,
            "kind": reference.kind,
            "metadata": {"namespace": reference.namespace, "name": reference.name},
        }
        reported = any(member.status for member in binding.status.aggregated_status)
        raw = await self._api.find(resource_of(binding.key), binding.key) if reported else None
        return await with_progress(self._interpreter, workload, tree, raw)

    async def get(self, binding: Binding, fleet: Fleet) -> Workload:
        if not needs_resource(self._interpreter, binding):
            return Workload()
        try:
            packed = await self._templates.packed(binding)
        except UnreadableError as error:
            return from_binding(binding, str(error)) if binding.runs_pods else Workload()
        spec, key = binding.spec, binding.key
        source = packed, spec.replica_requirements, spec.components, binding.has_replicas
        stamped = source, self._epoch
        if (entry := self._entries.get(key)) and entry.source == stamped:
            self._entries.move_to_end(key)
            return entry.workload
        workload = await self._interpret(binding, packed, fleet)
        if workload.problem:
            log.warning("estimating without the template", binding=key, error=workload.problem)
            return workload  # not cached, since the failure may be temporary
        self._entries[key] = _Entry(stamped, workload)
        if len(self._entries) > _REMEMBERED:
            self._entries.popitem(last=False)
        return workload

    async def _interpret(self, binding: Binding, packed: bytes | None, fleet: Fleet) -> Workload:
        if not packed:
            return from_binding(binding)
        tree = unpack(packed)
        local = map(self.overrides[0].get, self._by_namespace.get(binding.metadata.namespace, ()))
        policies = [*filter(None, local), *self.overrides[1]]
        chosen = selecting(Subject.of(tree), policies) if policies else []
        return await workload_of(binding, tree, self._interpreter, fleet, chosen)
