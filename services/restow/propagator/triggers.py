"""The event handlers: which queues each change on the hub adds a resource to."""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from restow.interpreter.operations import ApiKind
from restow.model.cluster import Cluster
from restow.model.policy import OverridePolicy, Policy
from restow.policy.ownership import read_claim
from restow.propagator.binding.binder import Binder
from restow.propagator.binding.policy_warnings import PolicyWarnings
from restow.propagator.cleanup.removal import ORPHAN
from restow.propagator.cluster.connections import Members
from restow.propagator.cluster.controller import ClusterController
from restow.propagator.informers.history import Timelines, has_lost_checkpoints
from restow.propagator.informers.hub import CachedBinding, Hub
from restow.propagator.informers.job_ledgers import members_with_open_parts
from restow.propagator.informers.member import URGENT
from restow.propagator.informers.policies import candidates_for
from restow.propagator.objects import NAMESPACE, Item, Kind, Ref, Stored
from restow.propagator.status.controller import StatusController

_PREEMPTION = URGENT + 1


@dataclass(frozen=True)
class Triggers:
    hub: Hub
    members: Members
    binder: Binder
    statuses: StatusController
    clusters: ClusterController
    warnings: PolicyWarnings

    def connect(self) -> None:
        """Call this once the hub's caches are filled. Each handler first sees what exists."""
        hub = self.hub
        hub.resources.on_change = self._resource
        hub.resources.on_discovery = lambda: self._review(hub.policies)
        hub.resources.want(NAMESPACE)
        hub.interpreter.on_change(self._interpretation)
        hub.policies.subscribe(self._policy)
        hub.overrides.subscribe(self._override)
        hub.clusters.subscribe(self._cluster)
        hub.taint_policies.subscribe(self.warnings.changed)
        hub.taint_policies.subscribe(self._taint_policy)
        hub.priority_classes.subscribe(
            lambda *_: self._review(each for each in hub.policies if each.spec.schedule_priority)
        )
        hub.pauses.subscribe(self._pause)
        hub.history.cache.subscribe(self._history)
        hub.on_unknown_copy = self.binder.queue.add
        for cache in hub.bindings:
            cache.subscribe(self._binding)
        self.members.on_health = self.clusters.queue.add
        self.members.on_report = self.statuses.reported

    def _resource(self, ref: Ref, old: Item | None, new: Item | None) -> None:
        item = new or old
        assert item is not None
        meta, hub = item.metadata, self.hub
        hub.history.see(old.metadata if old else None, new.metadata if new else None)
        hub.ledgers.see(ref, old, new)
        if old and not (new and new.metadata.uid == old.metadata.uid):
            for member in self.members.involved_with(ref):
                member.report(ref, None)  # a new resource of this name must not inherit it
        if meta.deletion_timestamp and ORPHAN in meta.finalizers and meta.uid not in hub.orphaned:
            hub.orphaned.append(meta.uid)
        if old and new and hub.resources.has_status(ref.kind) and _is_status_change(old, new):
            self.statuses.expect(ref)
            return
        is_claimed = hub.has_binding(ref) or read_claim({}, meta.annotations)
        may_be_bound = is_claimed or hub.policies.candidates(ref, meta.labels)
        if may_be_bound or meta.uid in hub.ledgers.overwritten:
            self.binder.queue.add(ref, _priority(old))
            self.statuses.expect(ref)
        self._enqueue_copies(ref, _priority(old))
        self._enqueue_in(members_with_open_parts(new), ref, _priority(old))

    def _enqueue_in(self, names: Iterable[str], ref: Ref, priority: int) -> None:
        for member in filter(None, map(self.members.connected.get, names)):
            member.queue.add(ref, priority)

    def _enqueue_copies(self, ref: Ref, priority: int = 0) -> None:
        for member in self.members.involved_with(ref):
            member.queue.add(ref, priority)

    def _binding(self, old: CachedBinding | None, new: CachedBinding | None) -> None:
        versions = [binding for binding in (old, new) if binding]
        for ref in {binding.ref for binding in versions}:
            self.hub.resources.want(ref.kind)
            if old and new and _binding_state(old) == _binding_state(new):
                if new.view.spec.graceful_eviction_tasks:
                    self.binder.queue.add(ref)
                has_entries = new.view.status.aggregated_status
                if old.is_unschedulable != new.is_unschedulable or not has_entries:
                    self.statuses.reported(ref)
                continue
            self.binder.queue.add(ref)
            self.statuses.expect(ref)
            self._enqueue_copies(ref, _priority(old))
            names = {name for binding in versions for name in binding.members}
            names |= members_with_open_parts(self.hub.resources.get(ref))
            self._enqueue_in(names, ref, _priority(old))

    def _policy(self, old: Policy | None, new: Policy | None) -> None:
        self.warnings.changed(old, new)
        for policy in filter(None, (old, new)):
            for selector in policy.spec.resource_selectors:
                self.hub.resources.want(Kind.of(selector.api_version, selector.kind))
            priority = _PREEMPTION if policy.spec.preemption == "Always" else 0
            for ref in candidates_for(policy, self.hub.resources):
                self.binder.queue.add(ref, priority)

    def _review(self, policies: Iterable[Policy]) -> None:
        for policy in policies:
            self.warnings.changed(policy, policy)
            spec = policy.spec
            if spec.dependent_overrides or spec.schedule_priority or spec.preemption == "Always":
                for ref in candidates_for(policy, self.hub.resources):
                    self.binder.queue.add(ref)

    def _override(self, old: OverridePolicy | None, new: OverridePolicy | None) -> None:
        self.warnings.changed(old, new)
        for policy in filter(None, (old, new)):
            for ref in candidates_for(policy, self.hub.resources):
                self._enqueue_copies(ref)
            if old is None or new is None:
                self._review(self.hub.policies_depending_on(policy.metadata.name))

    def _interpretation(self, target: ApiKind) -> None:
        for ref in self.hub.resources.find(Kind.of(*target)):
            self._resource(ref, None, self.hub.resources.get(ref))

    def _history(self, old: Timelines | None, new: Timelines | None) -> None:
        is_restored = has_lost_checkpoints(old, new)
        for member in self.members.connected.values():
            for ref in member.refs() if is_restored else member.strays:
                member.queue.add(ref)

    def _pause(self, *_: object) -> None:
        for cluster in self.hub.clusters:
            for ref in self.hub.bound_to(cluster.metadata.name) if cluster.view.spec.taints else ():
                self.binder.queue.add(ref)

    def _taint_policy(self, *_: object) -> None:
        for cluster in self.hub.clusters:
            self.clusters.queue.add(cluster.metadata.name)

    def _cluster(self, old: Stored[Cluster] | None, new: Stored[Cluster] | None) -> None:
        stored = new or old
        assert stored is not None
        name = stored.metadata.name
        self.clusters.queue.add(name)
        before, after = (each.view if each else Cluster() for each in (old, new))
        if _eviction_state(before) != _eviction_state(after) or not new:
            for ref in self.hub.bound_to(name):
                self.binder.queue.add(ref)
                self.statuses.reported(ref)
        if _eviction_state(before) != _eviction_state(after) or not (old and new):
            for ref in self.hub.ledgers.open_parts.get(name, ()):
                self.statuses.reported(ref)
        if member := self.members.connected.get(name):
            member.sent_kinds.follow(after)
            if before.ready != after.ready:
                for ref in member.reports:
                    self.statuses.reported(ref)
            if _rendering_state(before) != _rendering_state(after):
                member.enqueue_all()


def _priority(old: object | None) -> int:
    """Updates go ahead of new objects, and so ahead of everything that a restart lists."""
    return URGENT if old else 0


def _is_status_change(old: Item, new: Item) -> bool:
    """Always False for a kind that has no generation, where it cannot be told."""
    same = replace(old.metadata, resource_version=new.metadata.resource_version) == new.metadata
    return same and new.metadata.generation > 0


def _binding_state(binding: CachedBinding) -> tuple[object, ...]:
    """The parts of a binding that its copies depend on."""
    meta = binding.metadata
    marks = meta.labels, meta.annotations, binding.details
    return meta.uid, meta.generation, marks, binding.may_shrink


def _eviction_state(cluster: Cluster) -> tuple[object, ...]:
    """The parts of a Cluster that its bindings depend on."""
    return cluster.spec.taints, cluster.ready, cluster.deleting


def _rendering_state(cluster: Cluster) -> tuple[object, ...]:
    """The parts of a Cluster that its copies depend on."""
    return cluster.metadata.labels, replace(cluster.spec, taints=()), cluster.deleting
