"""Evict bindings from members with a NoExecute taint, and end each eviction when it is done."""

import math
import time
from functools import partial

from msgspec.structs import replace

from restow.interpreter.operations import ApiKind
from restow.migration.blockers import hold_on_eviction
from restow.model.binding import RETAIN_REPLICAS, Binding, follows_workloads
from restow.model.settings import read_settings
from restow.model.traits import Traits
from restow.policy.eviction import (
    Eviction,
    EvictionContext,
    decide_eviction,
    evicted,
    eviction_time,
)
from restow.propagator.cleanup.availability import available_in
from restow.propagator.cluster.connections import Members
from restow.propagator.informers.hub import CachedBinding, Hub
from restow.propagator.metrics import EVICTIONS
from restow.propagator.objects import Item, Ref
from restow.propagator.queues import QueuesByKind
from restow.scheduling.binding_info import BindingInfo

_RETRY_AFTER = 2.0


class Evictor:
    def __init__(self, hub: Hub, members: Members, queue: QueuesByKind) -> None:
        self._hub, self._members, self._queue = hub, members, queue
        self._last_warning: dict[Ref, str] = {}

    async def reconcile(self, ref: Ref, item: Item, binding: CachedBinding) -> None:
        hub, view, now = self._hub, binding.view, time.time()
        clusters = {name: it for name in binding.members if (it := hub.cluster(name))}
        tasks = view.spec.graceful_eviction_tasks
        tainted = [name for name, it in clusters.items() if eviction_time(it, ())[1]]
        if not (tasks or tainted):
            self.forget(ref)
            return
        traits = await hub.interpreter.traits(item.tree())
        blocker = await self._blocker(item, view, traits, tainted)
        situation = EvictionContext(
            clusters,
            now,
            healthy={it for it in clusters if await self._is_serving(it, item, binding)},
            vacated={name for name in clusters if self._members.lacks(name, ref)},
            idle={it.from_cluster for it in tasks if await self._is_idle(it.from_cluster, binding)},
            may_evict=not (blocker or self._members.outage.is_possible()),
            is_passive=follows_workloads(view, traits),
        )
        eviction = decide_eviction(view, situation)
        tree = binding.tree()
        if (spec := evicted(tree["spec"], eviction, now)) != tree["spec"]:
            await hub.replace_binding(binding, tree | {"spec": spec})
        self._record_events(ref, item, eviction, blocker or self._members.outage.reason())
        if tasks or (eviction.withheld and not blocker):
            self._queue.add_after(ref, _RETRY_AFTER)
        if eviction.next_at < math.inf:
            self._queue.add_after(ref, min(eviction.next_at - now, 3600))

    def forget(self, ref: Ref) -> None:
        self._last_warning.pop(ref, None)

    async def _is_serving(self, name: str, item: Item, binding: CachedBinding) -> bool:
        """Whether the copy is healthy and its share available. Some kinds are healthy sooner."""
        report = self._members.current_report(name, item, binding)
        if not (report and report.healthy and self._members.connected[name].reachable):
            return False
        if not binding.view.has_replicas or report.available >= binding.shares.get(name, 0):
            return True
        copy = self._members.connected[name].copy(binding.ref)
        # An override may give a copy no replicas at all.
        replicas = await self._hub.interpreter.replicas(copy.item.tree()) if copy else None
        return replicas is not None and not replicas.count

    async def _is_idle(self, name: str, binding: CachedBinding) -> bool:
        hub, member = self._hub, self._members.connected.get(name)
        copy = member.copy(binding.ref) if member and member.reachable else None
        return copy is not None and not await available_in(hub, binding.view, copy.item.tree())

    async def _blocker(
        self, item: Item, binding: Binding, traits: Traits, tainted: list[str]
    ) -> str:
        """Why the workload must not be evicted, as when it has volumes or is paused, or ""."""
        if not binding.metadata.labels:
            return "no policy selects it, so nothing would replace it"
        hub, tree = self._hub, item.tree()
        policy = hub.policies.get(binding.policy) if binding.policy else None
        replicas = await hub.interpreter.replicas(tree)
        deps = await hub.interpreter.dependencies(tree)
        used = (hub.interpreter.kind_traits(ApiKind(it.api_version, it.kind)) for it in deps)
        holds_data = any(each.holds_data for each in (traits, *used))
        info = BindingInfo(
            read_settings(policy.metadata.annotations if policy else {}),
            volumes=bool(holds_data or (replicas and replicas.claim_templates)),
            retains_replicas=item.metadata.labels.get(RETAIN_REPLICAS) == "true",
            pause=hub.pause,
            traits=traits,
        )
        # An open eviction must not keep the workload in a second cluster that fails.
        without_evictions = replace(binding, spec=replace(binding.spec, graceful_eviction_tasks=()))
        found = hold_on_eviction(without_evictions, info, tainted)
        return found.message if found else ""

    def _record_events(self, ref: Ref, item: Item, eviction: Eviction, why_not: str) -> None:
        record = partial(self._hub.events.record, item.event_subject)
        for name, taint in eviction.start.items():
            EVICTIONS.labels(name).inc()
            message = f"Leaving {name}, which has the taint {taint}"
            record("EvictWorkloadFromClusterSucceed", message)
        for name in eviction.undo:
            record("EvictionUndone", f"Staying in {name}, whose taint has gone")
        last_warning = self._last_warning.pop(ref, "")
        if eviction.withheld and why_not:
            self._last_warning[ref] = f"Not evicted from {', '.join(eviction.withheld)}: {why_not}"
            if self._last_warning[ref] != last_warning:
                record("EvictionWithheld", self._last_warning[ref], warning=True)
