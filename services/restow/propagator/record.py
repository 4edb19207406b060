"""The mark on a member's copy that says it is ours, and what it was made from.

There is no other list of what a member was sent, so a deletion follows however long the member or
the propagator was away.
"""

from functools import lru_cache

import msgspec

from restow.model.errors import InputError
from restow.model.meta import Key, Meta
from restow.model.view import View, decode
from restow.propagator.needs import Need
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
    """Controllers and people copy labels and annotations to other objects, which are not ours."""
    uid: str
    """Of the hub's resource."""
    digest: str = ""
    """Empty while we keep the copy scaled to zero."""
    labels: tuple[str, ...] = ()
    annotations: tuple[str, ...] = ()
    """The keys that came from the hub. All others are the member's."""
    needs: tuple[Need, ...] = ()
    is_dependency: bool = False
    """Whether it is there only because a workload needs it."""
    preserve: bool = False
    policy: Key | None = None
    """The policy when it was last written."""

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()


def record_of(hub: str, ref: Ref, meta: Meta) -> Record | None:
    """None for an object that this hub did not make."""
    record = _read(meta.annotations.get(RECORD, ""))
    return record if record and (record.hub, record.of) == (hub, str(ref)) else None


@lru_cache(maxsize=4096)
def _read(text: str) -> Record | None:
    try:
        return decode(text.encode(), Record)
    except InputError:
        return None
