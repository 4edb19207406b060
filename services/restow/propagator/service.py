"""Run the propagator: fill the caches, wait to lead, and then work the queues."""

from dataclasses import dataclass

import structlog

from restow.interpreter.hub import following
from restow.kube.api import Api
from restow.kube.cache import watching
from restow.kube.discovery import Discovery, discover
from restow.kube.errors import KubeError
from restow.kube.hub_config import PROPAGATOR_SETTINGS, preemption_enabled
from restow.kube.lease import Election, leading
from restow.kube.resources import (
    BINDINGS,
    CLUSTERS,
    CONFIG_MAPS,
    NAMESPACES,
    POLICIES,
    TAINT_POLICIES,
)
from restow.model.errors import RestowError
from restow.model.meta import Key, Object
from restow.model.view import decode
from restow.policy.ownership import GATE
from restow.propagator.binding.binder import Binder
from restow.propagator.binding.policy_warnings import PolicyWarnings
from restow.propagator.cluster.connections import Members
from restow.propagator.cluster.controller import ClusterController
from restow.propagator.cluster.health import Timing
from restow.propagator.execution.dispatcher import Dispatcher
from restow.propagator.informers.hub import Hub
from restow.propagator.status.controller import StatusController
from restow.propagator.triggers import Triggers
from restow.runtime.probes import Readiness
from restow.runtime.tasks import forever, running

log = structlog.get_logger()

_WORKERS = 8


@dataclass(frozen=True, slots=True)
class Options:
    election: Election | None
    timing: Timing
    preemption: bool


async def run(api: Api, readiness: Readiness, options: Options) -> None:
    discovery = await discover(api)
    _check_hub(api, discovery)
    identity = decode(await api.get(NAMESPACES, Key("", "kube-system")), Object).metadata.uid
    async with following(api) as interpreter:
        hub = Hub(api, identity, discovery, interpreter, options.preemption)
        members = Members(hub, options.timing, lambda member: Dispatcher(member).run())
        binder, statuses = Binder(hub, members), StatusController(hub, members)
        clusters, warnings = ClusterController(hub, members, options.timing), PolicyWarnings(hub)
        async with watching(*hub.caches):
            Triggers(hub, members, binder, statuses, clusters, warnings).connect()
            readiness.require("the hub", lambda: all(cache.watch.live for cache in hub.caches))
            async with (
                running(hub.resources.caches.run(), hub.resources.rediscover(), members.run()),
                leading(api, options.election),
                running(
                    hub.events.run(),
                    binder.queue.run(binder.reconcile),
                    statuses.queue.run(statuses.reconcile),
                    clusters.queue.run(clusters.reconcile, _WORKERS),
                    warnings.queue.run(warnings.reconcile),
                    members.lead(),
                    _publish_gate(api, options.preemption),
                ),
            ):
                await forever()


def _check_hub(api: Api, discovery: Discovery) -> None:
    if ("work.karmada.io/v1alpha1", "Work") in discovery.kinds:
        raise RestowError(
            f"{api.address} is a Karmada hub, where karmada-controller-manager does this work; "
            "run only Restow's scheduler, descheduler and estimators there"
        )
    for resource in (CLUSTERS, BINDINGS, POLICIES, TAINT_POLICIES):
        if (resource.api_version, resource.kind) not in discovery.kinds:
            raise RestowError(f"{api.address} does not serve {resource}; run `restow install`")


async def _publish_gate(api: Api, enabled: bool) -> None:
    """Publish the preemption feature gate, which `restow plan` and `restow explain` read."""
    settings = {"metadata": PROPAGATOR_SETTINGS._asdict(), "data": {GATE: str(enabled).lower()}}
    try:
        if await preemption_enabled(api) != enabled:
            await api.apply(CONFIG_MAPS, settings)
    except KubeError as error:
        log.warning("cannot publish the feature gates", name=PROPAGATOR_SETTINGS, error=error)
