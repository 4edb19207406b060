"""What the propagator knows of the hub."""

from collections import deque
from typing import Any

from restow.interpreter.interpreter import Interpreter
from restow.kube.api import Api
from restow.kube.cache import Cache
from restow.kube.discovery import Discovery
from restow.kube.events import Recorder
from restow.kube.listing import Scope, field_equals
from restow.kube.policies import CLUSTER_OVERRIDE_POLICIES, OVERRIDE_POLICIES, TAINT_POLICIES
from restow.kube.resources import (
    BINDINGS,
    CLUSTER_BINDINGS,
    CLUSTER_POLICIES,
    CLUSTERS,
    CONFIG_MAPS,
    POLICIES,
    Resource,
)
from restow.model.binding import Binding
from restow.model.cluster import Cluster
from restow.model.errors import InputError
from restow.model.meta import Key, Object
from restow.model.override import OverridePolicy
from restow.model.pause import NO_PAUSE, PAUSE_KEY, Pause, PauseRecord
from restow.model.policy import Policy, TaintPolicy
from restow.policy.claims import unmarked
from restow.policy.preemption import Preemption
from restow.propagator.objects import Item, Kind, Ref, Stored, body, digest, storing
from restow.propagator.orders import orders_of
from restow.propagator.policies import Policies, policy_cache
from restow.propagator.resources import Resources

_PRIORITY_CLASSES = Resource("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", False)


class PriorityClass(Object):
    value: int = 0


class Hub:
    def __init__(
        self,
        api: Api,
        identity: str,
        discovery: Discovery,
        interpreter: Interpreter,
        may_preempt: bool,
    ) -> None:
        self.api, self.identity, self.interpreter = api, identity, interpreter
        self.orphaned: deque[str] = deque(maxlen=1000)
        """The uids of the last resources that we saw being deleted with --cascade=orphan."""
        self.events = Recorder(api, "restow-propagator")
        self.resources = Resources(api, discovery)
        self.preemption = Preemption(may_preempt, self.resources.namespaced)
        self.policies = Policies(api, POLICIES, CLUSTER_POLICIES, Policy)
        self.overrides = Policies(api, OVERRIDE_POLICIES, CLUSTER_OVERRIDE_POLICIES, OverridePolicy)
        self.taint_policies = policy_cache(api, TAINT_POLICIES, TaintPolicy)
        self.priority_classes = Cache(api, _PRIORITY_CLASSES, PriorityClass)
        self.clusters = Cache(api, CLUSTERS, storing(CLUSTERS, Cluster))
        only_it = Scope(PAUSE_KEY.namespace, fields=field_equals("metadata.name", PAUSE_KEY.name))
        self.pauses = Cache(api, CONFIG_MAPS, PauseRecord, only_it)
        self.bindings = [
            Cache(api, resource, storing(resource, Binding))
            for resource in (CLUSTER_BINDINGS, BINDINGS)
        ]
        self._by_ref = [cache.index(lambda it: [ref_of(it.view)]) for cache in self.bindings]
        self._by_member = [cache.index(lambda it: members_of(it.view)) for cache in self.bindings]

    @property
    def caches(self) -> list[Cache[Any]]:
        return [
            *self.policies.caches,
            *self.overrides.caches,
            *self.bindings,
            self.taint_policies,
            self.priority_classes,
            self.clusters,
            self.pauses,
            self.resources.definitions,
        ]

    @property
    def pause(self) -> Pause:
        record = self.pauses.get(PAUSE_KEY)
        return record.pause if record else NO_PAUSE

    def cluster(self, name: str) -> Cluster | None:
        stored = self.clusters.get(Key("", name))
        return stored.view if stored else None

    def bindings_for(self, ref: Ref) -> Cache[Stored[Binding]]:
        return self.bindings[bool(ref.key.namespace)]

    def has_binding(self, ref: Ref) -> bool:
        return ref in self._by_ref[bool(ref.key.namespace)]

    def binding(self, ref: Ref) -> Stored[Binding] | None:
        cache = self.bindings_for(ref)
        if not (keys := self._by_ref[bool(ref.key.namespace)].get(ref)):
            return None
        if error := cache.malformed.get(key := min(keys)):
            raise InputError(f"the binding {key} cannot be read: {error}")
        return cache.get(key)

    def bound_to(self, member: str) -> list[Ref]:
        """The resources with a share in the member, or an eviction from it."""
        return [
            ref_of(stored.view)
            for cache, index in zip(self.bindings, self._by_member, strict=True)
            for key in index.get(member, ())
            if (stored := cache.get(key))
        ]

    def preserves(self, policy: Key | None) -> bool:
        found = self.policies.get(policy) if policy else None
        return found is not None and found.spec.preserve_resources_on_deletion

    def is_preserved(self, binding: Stored[Binding]) -> bool:
        """The policy may have come to say so since the binding was last written."""
        return orders_of(binding).preserve or self.preserves(binding.view.policy)

    def content(self, item: Item) -> str:
        """Changes when a user changes the resource, and not with its claim or its status.

        It is keyed, so that those who may read bindings cannot test guesses at a Secret.
        """
        if not item.content:
            meta = item.metadata
            parts = body(item.tree()), unmarked(meta.labels), unmarked(meta.annotations)
            item.content = digest(parts, self.identity)
        return item.content


def ref_of(binding: Binding) -> Ref:
    """A binding reaches nothing outside its own namespace, whatever it says."""
    resource = binding.spec.resource
    key = Key(binding.metadata.namespace, resource.name)
    return Ref(Kind.of(resource.api_version, resource.kind), key)


def members_of(binding: Binding) -> set[str]:
    spec = binding.spec
    return {each.name for each in spec.clusters} | {
        task.from_cluster for task in spec.graceful_eviction_tasks
    }
