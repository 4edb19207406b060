"""What all Kubernetes objects have in common.

When a condition is set, its lastTransitionTime changes only if its status does.
"""

import time
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from restow.model.errors import shorten
from restow.model.view import Tree, View

MAX_MESSAGE = 1024


class Key(NamedTuple):
    """Names one object of a known kind. The namespace is empty for a cluster-scoped one."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class NamespacedName(View):
    namespace: str = ""
    name: str = ""


class OwnerReference(View):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Meta(View):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()
    finalizers: tuple[str, ...] = ()
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.name)

    @property
    def controller(self) -> OwnerReference | None:
        return next((owner for owner in self.owner_references if owner.controller), None)


class Object(View):
    """The base of a view of a whole object. Items of a list may lack their kind."""

    api_version: str = ""
    kind: str = ""
    metadata: Meta = Meta()

    @property
    def key(self) -> Key:
        return self.metadata.key


class Condition(View):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


def find_condition(conditions: Iterable[Condition], type: str) -> Condition | None:
    return next((condition for condition in conditions if condition.type == type), None)


def is_true(conditions: Iterable[Condition], type: str) -> bool:
    found = find_condition(conditions, type)
    return found is not None and found.status == "True"


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def timestamp(seconds: float) -> str:
    """Seconds since the epoch, as Kubernetes writes a time."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def next_condition(
    old: Condition | None, type: str, holds: bool | None, reason: str, message: str, now: float
) -> Condition:
    """The condition that replaces `old`. If `holds` is None, its status is Unknown."""
    status = "Unknown" if holds is None else str(holds)
    if old and old.status == status:
        return Condition(type, status, reason, message, old.last_transition_time)
    return Condition(type, status, reason, message, datetime.fromtimestamp(int(now), UTC))


def condition_tree(condition: Condition, now: float) -> Tree:
    """The condition as the API server stores it. `now` fills in a missing time."""
    since = condition.last_transition_time
    return {
        "type": condition.type,
        "status": condition.status,
        "reason": condition.reason,
        "message": condition.message,
        "lastTransitionTime": timestamp(since.timestamp() if since else now),
    }


def with_condition(
    status: Tree, type: str, holds: bool | None, reason: str, message: str, now: float
) -> Tree:
    """A copy of an object's `status` with one condition set, and the others untouched."""
    conditions = {condition["type"]: condition for condition in status.get("conditions", ())}
    old = msgspec.convert(conditions.get(type, {}), Condition)
    new = next_condition(old, type, holds, reason, shorten(message, MAX_MESSAGE), now)
    conditions[type] = condition_tree(new, now)
    return status | {"conditions": list(conditions.values())}
