"""A binding's status has the scheduler's result, and what each member reports about its copy."""

import re
from contextlib import suppress
from datetime import datetime
from sys import intern
from typing import Any

from msgspec import Raw, field
from msgspec.structs import force_setattr

from restow.model.errors import InputError
from restow.model.meta import Condition, is_true
from restow.model.sharing import common, share
from restow.model.view import View, decode

PENDING = "waiting to be applied"
"""The `appliedMessage` of a copy that is not applied yet. Any other message reports a failure."""

_COUNTS = ("replicas", "ready_replicas", "available_replicas", "updated_replicas")
_TELLING = re.compile(rb'"(?:ReplicaFailure|Ready|Available|Stalled)"')
_NO_CONDITIONS = Raw()


class Counts(View):
    """The counts in a workload's status. A kind may use these names for something else."""

    replicas: Any = None
    ready_replicas: Any = None
    available_replicas: Any = None
    updated_replicas: Any = None
    conditions: Raw = _NO_CONDITIONS
    """Read only for the two fields below, and then dropped."""
    pods_refused: bool = field(default=False, name="_podsRefused")
    """Whether the workload's controller cannot create pods (the ReplicaFailure condition)."""
    says_ready: bool | None = field(default=None, name="_saysReady")
    """Whether the workload's conditions say that it is ready. None if they do not say."""

    def __post_init__(self) -> None:
        if self.conditions and _TELLING.search(text := bytes(self.conditions)):
            with suppress(InputError):
                conditions = decode(text, tuple[Condition, ...])
                force_setattr(self, "pods_refused", is_true(conditions, "ReplicaFailure"))
                force_setattr(self, "says_ready", _says_ready(conditions))
        force_setattr(self, "conditions", None)
        for name in _COUNTS:
            value = getattr(self, name)
            if value is not None and not (type(value) is int and value >= 0):
                force_setattr(self, name, None)


def _says_ready(conditions: tuple[Condition, ...]) -> bool | None:
    if is_true(conditions, "Stalled"):
        return False
    found = [one.status == "True" for one in conditions if one.type in ("Ready", "Available")]
    return all(found) if found else None


class MemberStatus(View):
    cluster_name: str = ""
    applied: bool = False
    health: str = ""
    status: Counts | None = None
    applied_message: str = ""

    def __post_init__(self) -> None:
        force_setattr(self, "cluster_name", intern(self.cluster_name))
        force_setattr(self, "health", intern(self.health))
        share(self, "status", "applied_message")

    @property
    def failed_to_apply(self) -> bool:
        return not self.applied and self.applied_message not in ("", PENDING)


class BindingStatus(View):
    scheduler_observed_generation: int = 0
    affinity_name: str = field(default="", name="schedulerObservingAffinityName")
    last_scheduled_time: datetime | None = None
    conditions: tuple[Condition, ...] = ()
    aggregated_status: tuple[MemberStatus, ...] = ()

    def __post_init__(self) -> None:
        force_setattr(self, "aggregated_status", tuple(map(common, self.aggregated_status)))
        for condition in self.conditions:
            for name in ("type", "status", "reason"):
                force_setattr(condition, name, intern(getattr(condition, name)))
            share(condition, "message")
