"""What a binding says to the propagator alone, which the shared view of it leaves out."""

from typing import NamedTuple

from restow.model.binding import Binding
from restow.model.meta import Object
from restow.model.view import View
from restow.propagator.objects import Stored

SOURCE = "restow.dev/source"
"""On a binding: the digest of the resource's content that it was made from."""
OWNER = "restow.dev/owner"
"""On a binding: the uid of the resource that it was given an owner reference to."""
ORPHANED = "restow.dev/orphaned"
"""On a binding: the uids of the resources of its name that were deleted with --cascade=orphan."""


class Orders(NamedTuple):
    source: str
    """Empty for a binding that somebody else keeps."""
    with_needs: bool
    overwrite: bool
    preserve: bool
    owner: str
    is_disowned: bool
    """Whether the reference to `owner` has been removed."""
    orphaned: tuple[str, ...]


class _Spec(View):
    propagate_deps: bool = False
    conflict_resolution: str = ""
    preserve_resources_on_deletion: bool = False


class _Binding(Object):
    spec: _Spec = _Spec()


def orders_of(bound: Stored[Binding]) -> Orders:
    binding = bound.read(_Binding)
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
    )
