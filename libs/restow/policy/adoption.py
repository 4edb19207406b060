"""Start a binding from what runs in the members, when it is new or was restored from a backup."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from restow.model.binding import APPLIED_PLACEMENT
from restow.model.meta import Meta
from restow.model.state import STATE_ANNOTATION, Change, read_state, write_state
from restow.model.view import Tree, View, read_json

ADOPTED = "restow.dev/adopted"
"""On a binding: for each member, the origin of the copy that it took over there."""

_UID_PREFIX = 8


class Origin(View):
    """Identifies the version of the binding for which a copy was last written."""

    binding: str
    cluster: str
    """`binding` and `cluster` are the first characters of those objects' uids."""
    generation: int
    """The binding's generation."""
    share: int = 0
    """The member's share, plus any replicas that the copy kept beyond it."""

    def __str__(self) -> str:
        return f"{self.binding}/{self.cluster}/{self.generation}"


class Running(NamedTuple):
    """A copy that runs in a member, and that the binding has no record of."""

    share: int
    available: int
    origin: str


def origin_in(binding: Meta, cluster: Meta, share: int) -> Origin:
    return Origin(binding.uid[:_UID_PREFIX], cluster.uid[:_UID_PREFIX], binding.generation, share)


def is_known(origin: Origin, binding: Meta, cluster: Meta) -> bool:
    """Whether the binding asked for the copy itself, so that a missing share is a decision.

    It did not if it was deleted and made again, if it was restored to an earlier generation, or
    if the member has left and joined again.
    """
    return (
        binding.uid.startswith(origin.binding)
        and cluster.uid.startswith(origin.cluster)
        and origin.generation <= binding.generation
    )


def read_adopted(text: str) -> dict[str, str]:
    """A damaged annotation reads as empty, which at worst adopts the same copies again."""
    return read_json(text, dict[str, str]) or {}


def adopt(binding: Tree, found: Mapping[str, Running], empty: Collection[str], now: float) -> Tree:
    """The binding with a share for each copy `found`, and none in the members known to be `empty`.

    Its placement is marked as not yet applied, so the scheduler checks these shares, and changes
    them by an ordinary move if it must.
    """
    spec, metadata = dict(binding["spec"]), binding["metadata"]
    shares = {each["name"]: each for each in spec.get("clusters", ()) if each["name"] not in empty}
    for name, running in found.items():
        shares[name] = {"name": name} | ({"replicas": running.share} if running.share else {})
    spec["clusters"] = [shares[name] for name in sorted(shares)]
    if tasks := spec.pop("gracefulEvictionTasks", None):
        spec["gracefulEvictionTasks"] = [it for it in tasks if it["fromCluster"] not in found]

    annotations = dict(metadata.get("annotations", {}))
    annotations.pop(APPLIED_PLACEMENT, None)
    state = read_state(annotations.get(STATE_ANNOTATION, ""))
    # Until a member has reported, only the replicas seen to be available count as ready.
    changes = {name: Change(at=now, before=running.available) for name, running in found.items()}
    state = replace(state, changes=state.changes | changes, move=None, gaps={}, aim={})
    annotations[STATE_ANNOTATION] = write_state(state)
    origins = read_adopted(annotations.get(ADOPTED, ""))
    origins |= {name: running.origin for name, running in found.items()}
    annotations[ADOPTED] = msgspec.json.encode(origins, order="sorted").decode()
    return binding | {"metadata": metadata | {"annotations": annotations}, "spec": spec}
