"""Warn in events about the parts of a policy that have no effect."""

import asyncio
import time
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from restow.model.cluster import Cluster
from restow.model.meta import Key
from restow.model.policy import AnyPolicy, OverridePolicy, Policy
from restow.policy import support
from restow.policy.selection import stays_on_hub
from restow.propagator.binding.binder import missing_overrides
from restow.propagator.informers.hub import Hub
from restow.propagator.objects import Kind, Stored, event_subject
from restow.runtime.queue import StaleError, WorkQueue

_GRACE = 5.0
"""How many seconds after a policy its workloads and clusters may arrive without a warning."""
_RECHECK_WARNED = 30.0
_RECHECK = 1800.0
"""An API server keeps an event for an hour, so a warning that still holds is then repeated."""
_MAX_WARNINGS = 20


class _Warning(NamedTuple):
    reason: str
    message: str


class _Name(NamedTuple):
    is_override: bool
    key: Key


class PolicyWarnings:
    """Warns at once about a policy's spec, and after a wait about missing objects it names."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self.queue = WorkQueue[_Name]("policy warnings")
        self._spec_warnings: dict[str, set[_Warning]] = {}
        self._missing_warnings: dict[str, set[_Warning]] = {}
        self._repeat_at: dict[str, float] = {}
        self._not_before: dict[_Name, float] = {}
        self._clusters: dict[str, Cluster] = {}
        hub.clusters.subscribe(self._cluster_changed)

    def changed(self, old: AnyPolicy | None, new: AnyPolicy | None) -> None:
        if old and not (new and new.metadata.uid == old.metadata.uid):
            for by_uid in (self._spec_warnings, self._missing_warnings, self._repeat_at):
                by_uid.pop(old.metadata.uid, None)
        if new:
            self._warn_of_spec(new)
        if isinstance(new, Policy | OverridePolicy):
            if new is not old:
                self._not_before[_name(new)] = time.monotonic() + _GRACE
            self.queue.add_after(_name(new), _GRACE)

    def _cluster_changed(self, old: Stored[Cluster] | None, new: Stored[Cluster] | None) -> None:
        if new:
            self._clusters[new.metadata.name] = new.view
        elif old:
            del self._clusters[old.metadata.name]
            for policy in (*self._hub.policies, *self._hub.overrides):
                self.queue.add_after(_name(policy), _GRACE)

    async def reconcile(self, name: _Name) -> None:
        if (wait := self._not_before.get(name, 0) - time.monotonic()) > 0:
            self.queue.add_after(name, wait)
            return
        self._not_before.pop(name, None)
        policies = self._hub.overrides if name.is_override else self._hub.policies
        if (policy := policies.get(name.key)) is None:
            return
        missing = set() if policy.fault else await self._check_references(policy)
        if policies.get(name.key) is not policy:
            return
        uid, now = policy.metadata.uid, time.monotonic()
        self._warn_of_spec(policy)
        if self._repeat_at.setdefault(uid, now + _RECHECK) <= now:
            self._repeat_at[uid] = now + _RECHECK
            still_missing = missing & self._missing_warnings.get(uid, set())
            for event in self._spec_warnings.get(uid, set()) | still_missing:
                self._record(policy, event)
        for event in sorted(self._missing_warnings.get(uid, set()) - missing):
            cleared = _Warning("Resolved", f"This no longer holds: {event.message}")
            self._record(policy, cleared, warning=False)
        self._warn(policy, self._missing_warnings, missing)
        self.queue.add_after(name, _RECHECK_WARNED if missing else _RECHECK)

    def _warn_of_spec(self, policy: AnyPolicy) -> None:
        found = set(islice(self._check_spec(policy), _MAX_WARNINGS))
        self._warn(policy, self._spec_warnings, found)

    def _warn(
        self, policy: AnyPolicy, recorded: dict[str, set[_Warning]], now: set[_Warning]
    ) -> None:
        for event in sorted(now - recorded.pop(policy.metadata.uid, set())):
            self._record(policy, event)
        if now:
            recorded[policy.metadata.uid] = now

    def _record(self, policy: AnyPolicy, event: _Warning, warning: bool = True) -> None:
        subject = event_subject(policy.api_version, policy.kind, policy)
        self._hub.events.record(subject, *event, warning=warning)

    def _check_spec(self, policy: AnyPolicy) -> Iterator[_Warning]:
        if policy.fault:
            yield _Warning("InvalidPolicy", f"It is not acted on: {policy.fault}")
        if not isinstance(policy, Policy | OverridePolicy):
            return
        for message in (*support.unreadable_settings(policy), *support.misplaced_settings(policy)):
            yield _Warning("InvalidSetting", message)
        if isinstance(policy, Policy):
            yield from self._unsupported(policy)
        for index in range(len(policy.spec.resource_selectors)):
            if message := self._unselectable(policy, index):
                yield _Warning("SelectsNothing", message)

    def _unsupported(self, policy: Policy) -> Iterator[_Warning]:
        hub = self._hub
        for message in support.unsupported(policy, hub.preemption):
            yield _Warning("Unsupported", message)
        for name in missing_overrides(hub, policy):
            yield _Warning("Waiting", f"Nothing is sent until the override policy {name} exists")
        if reference := policy.spec.schedule_priority:
            name = reference.priority_class_name
            if Key("", name) not in hub.priority_classes:
                message = f"The hub has no PriorityClass {name}, so the priority is 0"
                yield _Warning("Waiting", message)

    def _unselectable(self, policy: Policy | OverridePolicy, index: int) -> str:
        resources, selector = self._hub.resources, policy.spec.resource_selectors[index]
        api_version, kind = selector.api_version, selector.kind
        served = api_version in resources.versions.get(Kind.of(api_version, kind), ())
        return support.unselectable(policy, index, served, resources.namespaced(api_version, kind))

    async def _check_references(self, policy: Policy | OverridePolicy) -> set[_Warning]:
        found = []
        for index in range(len(policy.spec.resource_selectors)):
            found.append(self._finds(policy, index))
            await asyncio.sleep(0)
        unknown = support.unknown_clusters(policy, self._clusters, self._clusters.values())
        return {
            *(_Warning("SelectsNothing", text) for text in support.selects_nothing(policy, found)),
            *(_Warning("UnknownCluster", text) for text in unknown),
        }

    def _finds(self, policy: Policy | OverridePolicy, index: int) -> bool | None:
        """Whether the selector matches anything. None if another warning says why it cannot."""
        resources, selector = self._hub.resources, policy.spec.resource_selectors[index]
        namespace = policy.metadata.namespace or selector.namespace
        is_hubs_own = stays_on_hub(selector.api_version, selector.kind, namespace)
        if is_hubs_own or self._unselectable(policy, index):
            return None
        resources.want(kind := Kind.of(selector.api_version, selector.kind))
        if not resources.synced(kind):
            raise StaleError(f"the hub's {kind} objects are not listed yet")
        return any(resources.find(kind, namespace, selector.name, selector.label_selector))


def _name(policy: Policy | OverridePolicy) -> _Name:
    return _Name(isinstance(policy, OverridePolicy), policy.key)
