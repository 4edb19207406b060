"""Probe members, and tell members that are down from a hub that has lost its own network."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from restow.kube.api import Api
from restow.kube.discovery import discover
from restow.kube.errors import ApiError, KubeError
from restow.model.errors import InputError
from restow.model.view import Tree, decode
from restow.policy.eviction import most_unreachable
from restow.propagator.informers.hub import Hub
from restow.propagator.metrics import EVICTIONS_SUSPENDED

READY = "ClusterReady"
NOT_READY = "ClusterNotReady"
UNREACHABLE = "ClusterNotReachable"
UNUSABLE = "StatusCollectionFailed"

_SHORTEST_TIMEOUT = 5.0


@dataclass(frozen=True, slots=True)
class Timing:
    """In seconds."""

    period: float = 10
    failure_threshold: float = 30
    success_threshold: float = 30

    @property
    def probe_timeout(self) -> float:
        return max(self.period, _SHORTEST_TIMEOUT)


@dataclass(slots=True)
class Health:
    reason: str = ""
    """The reason for the Ready condition, from the last probe. Empty before the first."""
    message: str = ""
    since: float = 0
    """When probes began to pass, or to fail."""
    at: float = 0
    status: Tree = field(default_factory=dict)
    """The fields of the Cluster's status that probes and the summary have filled in."""

    @property
    def passing(self) -> bool:
        return self.reason == READY

    def note(self, reason: str, message: str) -> None:
        self.at = time.monotonic()
        if not self.reason or self.passing != (reason == READY):
            self.since = self.at
        self.reason, self.message = reason, message

    def has_lasted(self, timing: Timing) -> bool:
        threshold = timing.success_threshold if self.passing else timing.failure_threshold
        return self.at - self.since >= threshold


async def probe(api: Api, health: Health, timing: Timing) -> None:
    try:
        async with asyncio.timeout(timing.probe_timeout):
            await api.request("GET", "/readyz", accept="*/*")
            version = decode(await api.request("GET", "/version"), dict).get("gitVersion", "")
            discovery = await discover(api)
    except (ApiError, InputError) as error:
        return health.note(NOT_READY, f"its API server answers: {error}")
    except (KubeError, TimeoutError) as error:
        return health.note(UNREACHABLE, str(error) or f"{api.address} does not answer")
    apis: dict[str, list[Tree]] = {}
    for (api_version, kind), served in sorted(discovery.kinds.items()):
        apis.setdefault(api_version, []).append({"name": served.resource.plural, "kind": kind})
    # An aggregated API that is down for a moment has not been removed.
    for known in health.status.get("apiEnablements", ()):
        if known["groupVersion"] in discovery.stale:
            apis[known["groupVersion"]] = known["resources"]
    health.status["kubernetesVersion"] = version
    health.status["apiEnablements"] = [
        {"groupVersion": name, "resources": apis[name]} for name in sorted(apis)
    ]
    return health.note(READY, "its API server is ready")


class Outage:
    """Suspends evictions while most members look down, since the fault may then be the hub's."""

    def __init__(self, hub: Hub, health: Mapping[str, Health], timing: Timing) -> None:
        self._hub, self._health, self._timing = hub, health, timing
        self._suspect_until = 0.0
        self._down: set[str] = set()
        self._unusable: set[str] = set()
        EVICTIONS_SUSPENDED.set_function(lambda: bool(self.reason()))

    def update(self, name: str) -> None:
        """Call this after each probe. A member that is back but not yet Ready counts as down."""
        health, cluster = self._health.get(name), self._hub.cluster(name)
        self._down.discard(name)
        self._unusable.discard(name)
        if health and health.reason == UNUSABLE:
            self._unusable.add(name)
        elif health and not (health.passing and cluster and cluster.ready):
            self._down.add(name)
        if most_unreachable(len(self._down), len(self._health) - len(self._unusable)):
            # Members come back one by one, and the last must not be evicted for being last.
            grace = 2 * self._timing.period + self._timing.probe_timeout
            self._suspect_until = time.monotonic() + grace

    def reason(self) -> str:
        if time.monotonic() < self._suspect_until:
            return "most members look unreachable, so the fault may be in the hub's network"
        return ""

    def is_possible(self) -> bool:
        """Whether most members are down, or have not answered since the latest failure began."""
        probed = [each for each in self._health.values() if each.reason != UNUSABLE]
        failed_at = max((each.since for each in probed if not each.passing), default=0)
        unproven = sum(not (each.passing and each.at >= failed_at) for each in probed)
        return bool(self.reason()) or most_unreachable(unproven, len(probed))
