"""The annotation on a copy that says which hub made it, and from which resource.

There is no other list of what a member was sent. So a deletion reaches a member however long it or
the propagator was down, and a hub that has lost its bindings can find what runs.
"""

from functools import lru_cache

import msgspec
from msgspec.structs import replace

from restow.model.meta import Key, Meta
from restow.model.view import View, read_json
from restow.policy.adoption import Origin
from restow.propagator.informers.dependencies import DependencyRef
from restow.propagator.informers.history import Checkpoint
from restow.propagator.objects import Ref

HUB_LABEL = "restow.dev/hub"
MANAGED_LABEL = "karmada.io/managed"
RECORD = "restow.dev/copy"
VERSION = 1


class Record(View):
    """Later releases may add fields, and readers skip those that they do not know."""

    version: int
    hub: str
    of: str
    """The copy's kind and name. Controllers copy annotations to objects that are not ours."""
    uid: str
    """The uid of the hub's resource."""
    digest: str = ""
    """The digest of the rendered copy. Empty while we keep the copy scaled to zero."""
    labels: tuple[str, ...] = ()
    annotations: tuple[str, ...] = ()
    """The keys that came from the hub. All others are the member's."""
    dependencies: tuple[DependencyRef, ...] = msgspec.field(default=(), name="needs")
    is_dependency: bool = False
    """Whether the copy is in the member only because a workload depends on it."""
    preserve: bool = False
    policy: Key | None = None
    """The resource's policy when the copy was last written."""
    checkpoint: Checkpoint | None = None
    """A point in the hub's history at which the resource existed."""
    origin: Origin | None = None
    """The binding and the share that it was written for. None for a copy without a share."""

    def says_the_same(self, other: "Record") -> bool:
        """Ignores `policy` and `origin`, whose change alone is no reason to write a copy."""
        return replace(self, policy=other.policy, origin=other.origin) == other

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()


def record_of(hub: str, ref: Ref, meta: Meta) -> Record | None:
    """None for an object that this hub did not make."""
    record = any_record_of(ref, meta)
    return record if record and record.hub == hub else None


def any_record_of(ref: Ref, meta: Meta) -> Record | None:
    """None for an object that no hub made."""
    record = _read(meta.annotations.get(RECORD, ""))
    return record if record and record.of == str(ref) else None


@lru_cache(maxsize=4096)
def _read(text: str) -> Record | None:
    return read_json(text, Record)
