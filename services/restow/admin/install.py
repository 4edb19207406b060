"""Add Restow's APIs to a hub, and leave alone those that something else serves."""

import asyncio
import uuid
from dataclasses import dataclass

from restow.admin import roles
from restow.admin.apis import HUB_APIS, OURS, HubApi
from restow.admin.objects import ensure_namespace, wait_for
from restow.admin.strictness import GUARDS
from restow.kube.api import Api
from restow.kube.discovery import Discovery, discover
from restow.kube.flowcontrol import SCHEMAS, restow_schema
from restow.kube.listing import list_objects
from restow.kube.resources import BINDINGS, CONFIG_MAPS, CRDS, DEPLOYMENTS
from restow.kube.wire import metadata_only
from restow.model.cluster import SYSTEM_NAMESPACE
from restow.model.errors import RestowError
from restow.model.meta import Key, Object, group_of
from restow.model.view import Tree, decode

_PROBE_TIMEOUT = 2.0
_AFTER_FIRST_ANSWER = 0.3


@dataclass(frozen=True, slots=True)
class Installed:
    outcomes: dict[str, str]
    """What was done with each API, by its name."""
    warnings: list[str]


def manifests() -> list[Tree]:
    """All that a new standalone hub gets."""
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": SYSTEM_NAMESPACE}}
    apis = [tree for api in HUB_APIS for tree in api.manifests(guarded=True)]
    return [namespace, *apis, *_for_services(standalone=True)]


def _for_services(*, standalone: bool) -> list[Tree]:
    schema = {"apiVersion": SCHEMAS.api_version, "kind": SCHEMAS.kind}
    accounts = roles.manifests(standalone=standalone)
    return [schema | restow_schema(SYSTEM_NAMESPACE), *accounts]


async def install(hub: Api, *, check: bool = True) -> Installed:
    served = await discover(hub)
    definitions = await list_objects(hub, CRDS, metadata_only(Object))
    is_ours = {
        crd.metadata.name: OURS.items() <= crd.metadata.labels.items() for crd in definitions
    }
    wanted = [api for api in HUB_APIS if is_ours.get(str(api.resource), not _taken(api, served))]
    await ensure_namespace(hub, SYSTEM_NAMESPACE)
    warnings = await _check(hub) if check and wanted else []
    guarded = (GUARDS.api_version, GUARDS.kind) in served.kinds

    async def add(trees: list[Tree]) -> None:
        for tree in trees:
            if resource := served.kinds.get((tree["apiVersion"], tree["kind"])):
                await hub.apply(resource.resource, tree)

    async def all_served() -> bool:
        kinds = (await discover(hub)).kinds
        return all((api.resource.api_version, api.resource.kind) in kinds for api in wanted)

    await asyncio.gather(
        *(add(api.manifests(guarded=guarded)) for api in wanted),
        add(_for_services(standalone=any(api.resource == BINDINGS for api in wanted))),
    )
    if not await wait_for(all_served, 120):
        raise RestowError("the hub does not serve the new APIs; see `kubectl get crds`")
    outcomes = {str(api.resource): "left alone: already served" for api in HUB_APIS}
    for name in (str(api.resource) for api in wanted):
        outcomes[name] = "up to date" if name in is_ours else "added"
    return Installed(outcomes, warnings)


def _taken(api: HubApi, served: Discovery) -> bool:
    """Whether the hub has the API. An aggregated API that is down counts too."""
    group = group_of(api.resource.api_version)
    return bool(served.named(str(api.resource))) or group in map(group_of, served.stale)


async def _check(hub: Api) -> list[str]:
    runs_workloads, collects_garbage = await _probe_controllers(hub)
    if runs_workloads:
        raise RestowError(
            f"{hub.address} runs workload controllers, so it would run every workload itself. "
            "A hub's kube-controller-manager needs --controllers=namespace,garbagecollector. "
            "To install all the same, give --check=false."
        )
    if collects_garbage:
        return []
    return [
        "no garbage collector answered. The hub needs kube-controller-manager with "
        "--controllers=namespace,garbagecollector, or deleted namespaces will never go."
    ]


async def _probe_controllers(api: Api) -> tuple[bool, bool]:
    """Whether a controller sees an empty Deployment, and whether an orphaned ConfigMap goes."""
    key = Key(SYSTEM_NAMESPACE, f"restow-probe-{uuid.uuid4().hex[:8]}")
    labels = {"app": key.name}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a"}]}}
    spec = {"replicas": 0, "selector": {"matchLabels": labels}, "template": pod}
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "none", "uid": str(uuid.uuid4())}

    async def collected() -> bool:
        return await api.find(CONFIG_MAPS, key) is None

    async def observed() -> bool:
        return "observedGeneration" in decode(await api.get(DEPLOYMENTS, key), dict)["status"]

    try:
        await api.create(DEPLOYMENTS, {"metadata": key._asdict(), "spec": spec})
        await api.create(CONFIG_MAPS, {"metadata": key._asdict() | {"ownerReferences": [owner]}})
        garbage_collector = await wait_for(collected, _PROBE_TIMEOUT)
        return await wait_for(observed, _AFTER_FIRST_ANSWER), garbage_collector
    finally:
        await api.delete(DEPLOYMENTS, key)
        await api.delete(CONFIG_MAPS, key)
