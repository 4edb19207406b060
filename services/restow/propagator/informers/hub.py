"""The propagator's caches of the hub, and its view of a binding."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

from restow.hub.anchors import anchor_group, anchored_groups
from restow.interpreter.interpreter import Interpreter
from restow.kube.api import Api
from restow.kube.cache import Cache
from restow.kube.discovery import Discovery
from restow.kube.events import Recorder
from restow.kube.listing import Scope, field_equals
from restow.kube.resources import (
    BINDINGS,
    CLUSTER_BINDINGS,
    CLUSTER_OVERRIDE_POLICIES,
    CLUSTER_POLICIES,
    CLUSTERS,
    CONFIG_MAPS,
    OVERRIDE_POLICIES,
    POLICIES,
    TAINT_POLICIES,
    Resource,
)
from restow.kube.wire import JsonWire
from restow.model.admission import PriorityClass
from restow.model.binding import SOURCE, Binding
from restow.model.cluster import Cluster
from restow.model.errors import InputError
from restow.model.meta import Key, Object
from restow.model.pause import NO_PAUSE, PAUSE_KEY, Pause, PauseRecord
from restow.model.policy import Failover, OverridePolicy, Policy, TaintPolicy
from restow.model.state import Shares
from restow.model.view import Tree, View, decode
from restow.policy.adoption import ADOPTED, read_adopted
from restow.policy.ownership import Preemption, unmarked
from restow.policy.shares import may_shrink
from restow.propagator.informers.history import History
from restow.propagator.informers.job_ledgers import Ledgers
from restow.propagator.informers.policies import Policies, policy_cache
from restow.propagator.informers.resources import Resources
from restow.propagator.objects import Groups, Item, Kind, Ref, Stored, body, digest, storing
from restow.propagator.queues import InitialSync

_PRIORITY_CLASSES = Resource("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", False)
OWNER = "restow.dev/owner"
"""On a binding: the uid of the resource that it was given an owner reference to."""
ORPHANED = "restow.dev/orphaned"
"""On a binding: the uids of the resources of its name that were deleted with --cascade=orphan."""


class BindingDetails(NamedTuple):
    """The fields of a binding that only the propagator reads, and that `Binding` leaves out."""

    source_digest: str
    """`Hub.content` of the resource when it was bound. Empty if another controller made it."""
    propagate_deps: bool
    overwrite: bool
    preserve: bool
    owner: str
    owner_was_removed: bool
    """Whether the owner reference to the uid `owner` has gone, as after --cascade=orphan."""
    orphaned: tuple[str, ...]
    adopted: dict[str, str]
    purges_directly: bool


class _Spec(View):
    failover: Failover = Failover()
    propagate_deps: bool = False
    conflict_resolution: str = ""
    preserve_resources_on_deletion: bool = False


class _Binding(Object):
    spec: _Spec = _Spec()


class CachedBinding(Stored[Binding]):
    """One version of a binding. Every member asks the same of it, so the answers are cached."""

    is_complete = False
    """Set once no member has been found to run a copy that this version does not list."""

    @cached_property
    def ref(self) -> Ref:
        """The bound resource. It is always in the binding's namespace, whatever the spec says."""
        resource = self.view.spec.resource
        key = Key(self.metadata.namespace, resource.name)
        return Ref(Kind.of(resource.api_version, resource.kind), key)

    @cached_property
    def shares(self) -> Shares:
        return self.view.shares

    @property
    def members(self) -> set[str]:
        """The members with a share or an eviction task."""
        tasks = self.view.spec.graceful_eviction_tasks
        return {*self.shares, *(task.from_cluster for task in tasks)}

    @property
    def is_claimed(self) -> bool:
        """Whether a policy owns the binding, which it shows with labels."""
        return bool(self.metadata.labels)

    @property
    def is_unschedulable(self) -> bool:
        return (scheduled := self.view.scheduled) is not None and scheduled.status == "False"

    @cached_property
    def may_shrink(self) -> bool:
        return may_shrink(self.view)

    @cached_property
    def details(self) -> BindingDetails:
        binding = decode(self._raw, _Binding)
        meta, failover = binding.metadata, binding.spec.failover.cluster
        owner = meta.annotations.get(OWNER, "")
        return BindingDetails(
            meta.annotations.get(SOURCE, ""),
            binding.spec.propagate_deps,
            binding.spec.conflict_resolution == "Overwrite",
            binding.spec.preserve_resources_on_deletion,
            owner,
            bool(owner) and all(each.uid != owner for each in meta.owner_references),
            tuple(filter(None, meta.annotations.get(ORPHANED, "").split(","))),
            read_adopted(meta.annotations.get(ADOPTED, "")),
            failover is not None and failover.purge_mode == "Directly",
        )

    def is_of(self, uid: str) -> bool:
        """Whether it binds the resource with this uid. Another controller's may name no uid."""
        return self.view.spec.resource.uid in ("", uid)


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
        self.locations: Groups[Ref, str] = Groups()
        """For each resource, the members that have a copy of it, a report on it, or need it."""
        self.history, self.initial_sync = History(api), InitialSync()
        self.on_unknown_copy: Callable[[Ref], None] = lambda _: None
        """Called for a copy that its resource's binding may have to adopt."""
        self.events = Recorder(api, "restow-propagator")
        self.resources = Resources(api, discovery)
        self.ledgers = Ledgers(identity, self.resources)
        self.preemption = Preemption(may_preempt, self.resources.namespaced)
        self.policies = Policies(api, POLICIES, CLUSTER_POLICIES, Policy)
        self.overrides = Policies(api, OVERRIDE_POLICIES, CLUSTER_OVERRIDE_POLICIES, OverridePolicy)
        self._by_override = [
            cache.index(lambda it: it.spec.dependent_overrides) for cache in self.policies.caches
        ]
        self.taint_policies = policy_cache(api, TAINT_POLICIES, TaintPolicy)
        self.priority_classes = Cache(api, _PRIORITY_CLASSES, PriorityClass)
        self.clusters = Cache(api, CLUSTERS, storing(CLUSTERS, Cluster))
        only_it = Scope(PAUSE_KEY.namespace, fields=field_equals("metadata.name", PAUSE_KEY.name))
        self.pauses = Cache(api, CONFIG_MAPS, PauseRecord, only_it)
        self.bindings = [
            Cache(api, resource, JsonWire(partial(CachedBinding, resource, Binding)))
            for resource in (CLUSTER_BINDINGS, BINDINGS)
        ]
        self._by_ref = [cache.index(lambda it: [it.ref]) for cache in self.bindings]
        self._by_member = [cache.index(lambda it: it.members) for cache in self.bindings]
        self._workloads = [
            cache.index(lambda it: anchored_groups(it.view)) for cache in self.bindings
        ]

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
            self.history.cache,
            self.resources.definitions,
        ]

    @property
    def pause(self) -> Pause:
        record = self.pauses.get(PAUSE_KEY)
        return record.pause if record else NO_PAUSE

    def cluster(self, name: str) -> Cluster | None:
        stored = self.clusters.get(Key("", name))
        return stored.view if stored else None

    def bindings_for(self, ref: Ref) -> Cache[CachedBinding]:
        return self.bindings[bool(ref.key.namespace)]

    def has_binding(self, ref: Ref) -> bool:
        return ref in self._by_ref[bool(ref.key.namespace)]

    def binding(self, ref: Ref) -> CachedBinding | None:
        cache = self.bindings_for(ref)
        if not (keys := self._by_ref[bool(ref.key.namespace)].get(ref)):
            return None
        if error := cache.malformed.get(key := min(keys)):
            raise InputError(f"the binding {key} cannot be read: {error}")
        return cache.get(key)

    async def replace_binding(self, binding: CachedBinding, tree: Tree, *subresource: str) -> None:
        written = await self.api.replace(binding.resource, tree, *subresource)
        self.bindings_for(binding.ref).observe(written)

    async def delete(self, stored: Stored[Object]) -> None:
        """Raises ConflictError if the object has changed since it was read."""
        meta = stored.metadata
        await self.api.delete(
            stored.resource, meta.key, uid=meta.uid, version=meta.resource_version
        )

    def bound_to(self, member: str) -> list[Ref]:
        """The resources with a share in the member, or an eviction from it."""
        return [
            stored.ref
            for cache, index in zip(self.bindings, self._by_member, strict=True)
            for key in index.get(member, ())
            if (stored := cache.get(key))
        ]

    def workloads_beside(self, binding: CachedBinding) -> Iterator[Ref]:
        """The workloads that anchor the binding's object: those of its policy and namespace."""
        is_namespaced = bool(binding.metadata.namespace)
        keys = self._workloads[is_namespaced].get(anchor_group(binding.view), ())
        return (each.ref for key in keys if (each := self.bindings[is_namespaced].get(key)))

    def is_bound_to(self, member: str) -> bool:
        return any(member in index for index in self._by_member)

    def policies_depending_on(self, override: str) -> list[Policy]:
        keys = (key for index in self._by_override for key in index.get(override, ()))
        return [policy for key in keys if (policy := self.policies.get(key))]

    def preserves(self, policy: Key | None) -> bool:
        found = self.policies.get(policy) if policy else None
        return found is not None and found.spec.preserve_resources_on_deletion

    def is_preserved(self, binding: CachedBinding) -> bool:
        """Reads the policy too, which may have changed since the binding was last written."""
        return binding.details.preserve or self.preserves(binding.view.policy)

    def content(self, item: Item) -> str:
        """A digest of what users wrote in the resource, without its policy's marks or its status.

        The digest is keyed, so that whoever may read bindings cannot test guesses at a Secret.
        """
        if not item.content:
            meta = item.metadata
            parts = body(item.tree()), unmarked(meta.labels), unmarked(meta.annotations)
            item.content = digest(parts, self.identity)
        return item.content
