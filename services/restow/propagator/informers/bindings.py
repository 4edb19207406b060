"""A binding as the propagator holds it. Every member asks the same of it, so answers are kept."""

from functools import cached_property
from typing import NamedTuple

from restow.model.binding import SOURCE, Binding
from restow.model.meta import Key, Object
from restow.model.state import Shares
from restow.model.view import View
from restow.policy.adoption import ADOPTED, read_adopted
from restow.policy.shares import may_shrink
from restow.propagator.objects import Kind, Ref, Stored

OWNER = "restow.dev/owner"
"""On a binding: the uid of the resource that it was given an owner reference to."""
ORPHANED = "restow.dev/orphaned"
"""On a binding: the uids of the resources of its name that were deleted with --cascade=orphan."""


class Orders(NamedTuple):
    """What a binding says to the propagator alone, which the shared view of it leaves out."""

    source: str
    """Empty for a binding that somebody else keeps."""
    with_needs: bool
    overwrite: bool
    preserve: bool
    owner: str
    is_disowned: bool
    """Whether the reference to `owner` has been removed."""
    orphaned: tuple[str, ...]
    adopted: dict[str, str]
    purges_directly: bool


class _ClusterFailover(View):
    purge_mode: str = ""


class _Failover(View):
    cluster: _ClusterFailover = _ClusterFailover()


class _Spec(View):
    failover: _Failover = _Failover()
    propagate_deps: bool = False
    conflict_resolution: str = ""
    preserve_resources_on_deletion: bool = False


class _Binding(Object):
    spec: _Spec = _Spec()


class CachedBinding(Stored[Binding]):
    is_complete = False
    """Set once no member was found to have a copy that this version knows nothing of."""

    @cached_property
    def ref(self) -> Ref:
        """A binding reaches nothing outside its own namespace, whatever it says."""
        resource = self.view.spec.resource
        key = Key(self.metadata.namespace, resource.name)
        return Ref(Kind.of(resource.api_version, resource.kind), key)

    @cached_property
    def shares(self) -> Shares:
        return self.view.shares

    @property
    def members(self) -> set[str]:
        """Those with a share, or an eviction."""
        tasks = self.view.spec.graceful_eviction_tasks
        return {*self.shares, *(task.from_cluster for task in tasks)}

    @cached_property
    def may_shrink(self) -> bool:
        return may_shrink(self.view)

    @cached_property
    def orders(self) -> Orders:
        binding = self.read(_Binding)
        meta = binding.metadata
        owner = meta.annotations.get(OWNER, "")
        return Orders(
            meta.annotations.get(SOURCE, ""),
            binding.spec.propagate_deps,
            binding.spec.conflict_resolution == "Overwrite",
            binding.spec.preserve_resources_on_deletion,
            owner,
            bool(owner) and all(each.uid != owner for each in meta.owner_references),
            tuple(filter(None, meta.annotations.get(ORPHANED, "").split(","))),
            read_adopted(meta.annotations.get(ADOPTED, "")),
            binding.spec.failover.cluster.purge_mode == "Directly",
        )

    def is_of(self, uid: str) -> bool:
        """One that somebody else keeps may name no uid."""
        return self.view.spec.resource.uid in ("", uid)
