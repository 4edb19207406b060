"""Tell members that are down from a hub that has lost its own network."""

import time
from collections.abc import Mapping

from restow.policy.tainting import most_unreachable
from restow.propagator.health import UNUSABLE, Health, Timing
from restow.propagator.hub import Hub
from restow.propagator.metrics import EVICTIONS_SUSPENDED


class Outage:
    def __init__(self, hub: Hub, health: Mapping[str, Health], timing: Timing) -> None:
        self._hub, self._health, self._timing = hub, health, timing
        self._suspect_until = 0.0
        self._down: set[str] = set()
        self._unusable: set[str] = set()
        EVICTIONS_SUSPENDED.set_function(lambda: bool(self.suspicion()))

    def weigh(self, name: str) -> None:
        """After each probe. A member that is back but not yet ready still counts as down."""
        health, cluster = self._health.get(name), self._hub.cluster(name)
        self._down.discard(name)
        self._unusable.discard(name)
        if health and health.reason == UNUSABLE:
            self._unusable.add(name)
        elif health and not (health.passing and cluster and cluster.ready):
            self._down.add(name)
        if most_unreachable(len(self._down), len(self._health) - len(self._unusable)):
            # Members come back one by one, and the last must not be evicted for being last.
            calm = 2 * self._timing.period + self._timing.probe_timeout
            self._suspect_until = time.monotonic() + calm

    def suspicion(self) -> str:
        if time.monotonic() < self._suspect_until:
            return "most members look unreachable, so the fault may be in the hub's network"
        return ""

    def is_possible(self) -> bool:
        """Also while too few members have answered since the last one began to fail."""
        probed = [each for each in self._health.values() if each.reason != UNUSABLE]
        failed_at = max((each.since for each in probed if not each.passing), default=0)
        unproven = sum(not (each.passing and each.at >= failed_at) for each in probed)
        return bool(self.suspicion()) or most_unreachable(unproven, len(probed))
