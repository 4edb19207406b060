"""The workloads of a live hub's bindings, interpreted when first needed and then remembered.

Read from the hub how far work that runs to completion has come.

The caches keep no statuses but for a few counts, so this reads both objects when it is asked.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import structlog

from restow.hub.bindings import resource_of
from restow.hub.templates import Templates, UnreadableError, unpack
from restow.hub.workloads import Workload, from_binding, kind_traits, needs_resource, workload_of
from restow.interpreter.interpreter import Interpreter
from restow.interpreter.operations import InterpretError
from restow.kube.api import Api
from restow.kube.cache import Cache
from restow.kube.policies import CLUSTER_OVERRIDE_POLICIES, OVERRIDE_POLICIES
from restow.kube.wire import JsonWire
from restow.model.binding import Binding
from restow.model.meta import Key
from restow.model.override import OverridePolicy
from restow.model.traits import Progress
from restow.model.view import Json, Tree, View, decode
from restow.policy.overrides.apply import selecting
from restow.policy.reading import read_policy
from restow.policy.selection import Subject
from restow.runtime.tasks import forever
from restow.scheduling.fleet import Fleet

log = structlog.get_logger()

_REMEMBERED = 4096
_PATIENCE = 0.5
_KEPT = 60.0


class _Member(View):
    cluster_name: str = ""
    status: Any = None


class _Status(View):
    aggregated_status: tuple[_Member, ...] = ()


class _Reports(View):
    status: _Status = _Status()


async def with_progress(
    api: Api, templates: Templates, interpreter: Interpreter, binding: Binding, workload: Workload
) -> Workload:
    reference = binding.spec.resource
    tree = await templates.whole(binding) or {
        "apiVersion": reference.api_version,
        "kind": reference.kind,
        "metadata": {"namespace": reference.namespace, "name": reference.name},
    }
    reported = any(member.status for member in binding.status.aggregated_status)
    raw = await api.find(resource_of(binding.key), binding.key) if reported else None
    return await progressed(interpreter, workload, tree, raw)


async def progressed(
    interpreter: Interpreter, workload: Workload, tree: Tree, binding_json: Json | None
) -> Workload:
    """A member whose status is missing or cannot be interpreted is left out."""
    finished, progress = False, {}
    with suppress(InterpretError):
        finished = await interpreter.progress(tree) is Progress.FINISHED
    for member in decode(binding_json, _Reports).status.aggregated_status if binding_json else ():
        if member.status is not None:
            with suppress(InterpretError):
                copy = tree | {"status": member.status}
                progress[member.cluster_name] = await interpreter.progress(copy)
    return replace(workload, progress=progress, finished=finished)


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
        """`changed` hears when any workload may ask for something else than before."""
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
        """The last late one of each kind."""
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
        """None if a slow script keeps it waiting. Ask again once `then` has been called.

        With `progress` it also reads how far work that runs to completion has come.
        """
        version = binding.metadata.uid, binding.metadata.generation, progress
        read = self.get_with_progress if progress else self.get
        task = self._late.get(version) or self._start(read(binding, fleet))
        kind = binding.spec.resource.kind
        if version not in self._late:
            # A script runs one call at a time, so behind a late one this would be late too.
            slow = kind in self._slow and not self._slow[kind].done()
            await asyncio.wait([task], timeout=0 if slow else _PATIENCE)
        if task.done():
            self._late.pop(version, None)
            return task.result()
        self._late[version] = self._slow[kind] = task
        later = asyncio.get_running_loop().call_later
        task.add_done_callback(lambda _: (then(), later(_KEPT, self._late.pop, version, None)))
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
        return await with_progress(self._api, self._templates, self._interpreter, binding, workload)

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
        workload = await self.of(binding, unpack(packed) if packed else None, fleet)
        if workload.problem:
            log.warning("estimating without the template", binding=key, error=workload.problem)
            return workload  # the failure may pass
        self._entries[key] = _Entry(stamped, workload)
        if len(self._entries) > _REMEMBERED:
            self._entries.popitem(last=False)
        return workload

    async def of(self, binding: Binding, tree: Tree | None, fleet: Fleet) -> Workload:
        """For any version of the workload, under the hub's interpreters and overrides."""
        if tree is None:
            return from_binding(binding)
        local = map(self.overrides[0].get, self._by_namespace.get(binding.metadata.namespace, ()))
        policies = [*filter(None, local), *self.overrides[1]]
        chosen = selecting(Subject.of(tree), policies) if policies else []
        return await workload_of(binding, tree, self._interpreter, fleet, chosen)
