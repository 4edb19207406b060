"""Ask the scheduler to divide workloads afresh, through `rescheduleTriggeredAt`."""

import time
from collections import defaultdict
from contextlib import suppress

from restow.admin.objects import require_hub
from restow.admin.pause import pauses, scopes_of
from restow.hub.bindings import resource_of
from restow.kube.api import Api
from restow.kube.discovery import discover
from restow.kube.errors import ApiError, blaming_selector
from restow.kube.listing import Scope, list_objects
from restow.kube.resources import BINDINGS, CLUSTER_BINDINGS
from restow.kube.wire import metadata_only
from restow.model.binding import Binding
from restow.model.errors import InputError, RestowError, quoted
from restow.model.meta import Key, Object, group_of, timestamp
from restow.model.pause import PauseScope
from restow.runtime.tasks import each as for_each


async def named(api: Api, namespace: str, workloads: list[str]) -> list[Binding]:
    """The bindings of workloads given as KIND/NAME. If one has none, that is an error."""
    discovery, by_name = await discover(api), defaultdict(list)
    for binding in await _bindings(api, namespace):
        by_name[binding.spec.resource.name].append(binding)
    found: dict[Key, Binding] = {}
    for workload in workloads:
        kind, _, name = workload.partition("/")
        if not (kind and name):
            raise InputError(f"{quoted(workload)} is not KIND/NAME, such as deployment/web")
        kinds = {(group_of(each.api_version), each.kind) for each in discovery.named(kind)}
        if not kinds:
            raise InputError(f"the hub serves no kind {quoted(kind)}")
        own = {
            binding.key: binding
            for binding in by_name[name]
            if (group_of(binding.spec.resource.api_version), binding.spec.resource.kind) in kinds
        }
        if not own:
            raise RestowError(
                f"{quoted(workload)} has no binding in namespace {quoted(namespace)}: "
                "check its name, and that a policy selects it"
            )
        found |= own
    return list(found.values())


async def selected(api: Api, namespace: str, selector: str) -> list[Binding]:
    """The bindings of the workloads with these labels. No namespace stands for all."""
    if not selector.strip():
        raise InputError("--selector is empty")
    discovery = await discover(api)
    bindings = [binding for binding in await _bindings(api, namespace) if binding.is_workload]
    matching: set[tuple[str, str, Key]] = set()
    for kind in {(each.spec.resource.api_version, each.spec.resource.kind) for each in bindings}:
        if served := discovery.kinds.get(kind):
            scope = Scope(namespace, labels=selector)
            with blaming_selector("--selector"):
                listed = await list_objects(api, served.resource, metadata_only(Object), scope)
            if served.resource.namespaced or not namespace:
                matching.update((*kind, each.metadata.key) for each in listed)
    found = [
        binding
        for binding in bindings
        if ((one := binding.spec.resource).api_version, one.kind, one.key) in matching
    ]
    if not found:
        where = f" in namespace {quoted(namespace)}" if namespace else ""
        raise RestowError(f"no workload{where} has a binding and matches {quoted(selector)}")
    return found


async def trigger(api: Api, bindings: list[Binding]) -> list[ApiError | None]:
    """Trigger rescheduling, and return each binding's error or None."""
    return await for_each(bindings, lambda binding: _trigger(api, binding))


async def _trigger(api: Api, binding: Binding) -> ApiError | None:
    # Times have whole seconds, and a trigger counts only if it is later than these two.
    earlier = binding.spec.reschedule_triggered_at, binding.status.last_scheduled_time
    at = max(time.time(), *(each.timestamp() + 1 if each else 0 for each in earlier))
    patch = {"spec": {"rescheduleTriggeredAt": timestamp(at)}}
    try:
        await api.patch(resource_of(binding.key), binding.key, patch)
    except ApiError as error:
        return error
    return None


async def pauses_over(api: Api, bindings: list[Binding]) -> list[PauseScope]:
    """The pauses that cover these bindings. Empty if the user may not read the pauses."""
    with suppress(ApiError):
        if paused := await pauses(api):
            concerned = {scope for binding in bindings for scope in scopes_of(binding)}
            return [scope for scope in paused if scope in concerned]
    return []


async def _bindings(api: Api, namespace: str) -> list[Binding]:
    await require_hub(api)
    found = await list_objects(api, BINDINGS, Binding, Scope(namespace))
    try:
        return found + await list_objects(api, CLUSTER_BINDINGS, Binding)
    except ApiError as error:
        if error.code not in (403, 404):  # a team's role ends at its namespace
            raise
        return found
