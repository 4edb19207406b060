"""What the scheduler should write for one binding, and the two merge patches that write it.

The first patch is of the spec and the annotations, and the second of the status.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec
from msgspec.structs import replace as with_fields

from restow.migration.blockers import Hold
from restow.model.binding import (
    APPLIED_PLACEMENT,
    SOURCE,
    Binding,
    BindingStatus,
    Component,
    TargetCluster,
)
from restow.model.meta import condition_tree, next_condition, timestamp
from restow.model.state import STATE_ANNOTATION, Cause, Shares, State, write_state
from restow.model.view import Tree
from restow.scheduling.context import is_single_set
from restow.scheduling.filters import Eligibility
from restow.scheduling.messages import bounded
from restow.scheduling.target import Reason
from restow.scheduling.triggers import is_schedulable, placement_changed

PLACED = "It is placed as its policy asks."
UNTRACKED: Tree = {"managedFields": [{}]}
"""Stops the API server from tracking a binding's fields, which makes writes cheaper.

Nobody uses server-side apply on a standalone hub's bindings. Karmada's bindings stay tracked.
"""


class Event(NamedTuple):
    reason: str
    message: str
    warning: bool = False


@dataclass(frozen=True, slots=True)
class Decision:
    cause: Cause | None
    """None if there was nothing to decide."""
    shares: Shares
    """The shares to write now."""
    target: Shares
    """The shares to end up with. They differ from `shares` only during a move."""
    state: State
    group: str
    reason: Reason = Reason.SUCCESS
    message: str = PLACED
    applied: bool = False
    """Whether a target was found, so that the placement is to be recorded as applied."""
    shortfall: int = 0
    eligibility: Eligibility | None = None
    hold: Hold | None = None
    """What keeps a wanted move from being made."""
    events: tuple[Event, ...] = ()
    """The events of moves and gaps, without the event of the Scheduled condition."""
    wake_at: float | None = None
    """When to decide again even if nothing changes."""
    waits_for_room: bool = False
    """Whether to decide again when room changes."""
    waits_for_status: bool = False
    """Whether to decide again when a member reports. A move always does."""

    def with_event(self, reason: str, message: str, *, warning: bool = False) -> "Decision":
        return replace(self, events=(*self.events, Event(reason, bounded(message), warning)))

    def with_state(self, **fields: object) -> "Decision":
        return replace(self, state=with_fields(self.state, **fields))

    def ending_move(self, shares: Shares, reason: str, message: str) -> "Decision":
        """Ends the move at these shares with an event, and forgets earlier failures."""
        ended = self.with_event(reason, message).with_state(move=None, taken_back=None)
        return replace(ended, shares=shares, target=shares)


def spec_patch(binding: Binding, decision: Decision) -> Tree | None:
    """Returns None if nothing changes. The hub refuses the patch if the binding has changed."""
    annotations, clusters = _annotations(binding, decision), _clusters(binding, decision)
    if not annotations and clusters is None:
        return None
    metadata: Tree = {
        "resourceVersion": binding.metadata.resource_version,
        "annotations": annotations,
    }
    if SOURCE in binding.metadata.annotations:
        metadata |= UNTRACKED
    if clusters is None:
        return {"metadata": metadata}
    entries: list[Tree] = []
    for cluster in clusters:
        entry: Tree = {"name": cluster.name}
        if cluster.replicas:
            entry["replicas"] = cluster.replicas
        if cluster.components:
            entry["components"] = [
                {"name": one.name, "replicas": one.replicas} for one in cluster.components
            ]
        entries.append(entry)
    return {"metadata": metadata, "spec": {"clusters": entries or None}}


def status_patch(binding: Binding, decision: Decision, now: float) -> Tree | None:
    """Pass the binding that the hub returned from the spec patch, if there was such a patch.

    A merge patch replaces all conditions, so this patch also names the binding's version.
    """
    new, old = _status(binding, decision, now), binding.status
    if new == old:
        return None
    status: Tree = {}
    if new.conditions != old.conditions:
        status["conditions"] = [condition_tree(one, now) for one in new.conditions]
    if new.affinity_name != old.affinity_name:
        status["schedulerObservingAffinityName"] = new.affinity_name or None
    if new.scheduler_observed_generation != old.scheduler_observed_generation:
        status["schedulerObservedGeneration"] = new.scheduler_observed_generation
    if new.last_scheduled_time != old.last_scheduled_time:
        status["lastScheduledTime"] = timestamp(now)
    return {"metadata": {"resourceVersion": binding.metadata.resource_version}, "status": status}


def applied(binding: Binding, decision: Decision, now: float) -> Binding:
    """The binding as the hub would store it after both patches, except for its resourceVersion."""
    meta, clusters = binding.metadata, _clusters(binding, decision)
    meta = with_fields(meta, annotations=meta.annotations | _annotations(binding, decision))
    if clusters is None:
        written = with_fields(binding, metadata=meta)
    else:
        meta = with_fields(meta, generation=meta.generation + 1)
        written = with_fields(
            binding, metadata=meta, spec=with_fields(binding.spec, clusters=clusters)
        )
    return with_fields(written, status=_status(written, decision, now))


def _annotations(binding: Binding, decision: Decision) -> dict[str, str]:
    annotations = {}
    if decision.state != binding.state:
        annotations[STATE_ANNOTATION] = write_state(decision.state)
    if decision.applied and (placement_changed(binding) or decision.shares != binding.shares):
        annotations[APPLIED_PLACEMENT] = msgspec.json.encode(binding.spec.placement).decode()
    return annotations


def _clusters(binding: Binding, decision: Decision) -> tuple[TargetCluster, ...] | None:
    spec = binding.spec
    parts: tuple[Component, ...] = ()
    if len(spec.components) > 1 and is_single_set(binding):
        parts = tuple(Component(part.name, part.replicas) for part in spec.components)
    # An older CRD drops the components, so their absence alone is no reason to write.
    outdated = parts and any(one.components not in ((), parts) for one in spec.clusters)
    if decision.shares == binding.shares and not (outdated and is_schedulable(binding)):
        return None
    return tuple(TargetCluster(name, n, parts) for name, n in sorted(decision.shares.items()))


def _status(binding: Binding, decision: Decision, now: float) -> BindingStatus:
    status, old = binding.status, binding.scheduled
    if not is_schedulable(binding):
        return status
    success, moment = decision.reason is Reason.SUCCESS, datetime.fromtimestamp(int(now), UTC)
    new = next_condition(old, "Scheduled", success, decision.reason.value, decision.message, now)
    left_alone = decision.cause is None and not binding.state.scheduled_by_restow
    if old and old.status == new.status and left_alone:
        new = old  # Taking over from Karmada's scheduler must not rewrite every binding.
    conditions = tuple(new if one is old else one for one in status.conditions)
    status = with_fields(status, conditions=conditions if old else (*conditions, new))
    if success or decision.applied or decision.events:
        status = with_fields(status, affinity_name=decision.group)
    if not success:
        return status
    status = with_fields(status, scheduler_observed_generation=binding.metadata.generation)
    last, triggered = status.last_scheduled_time, binding.spec.reschedule_triggered_at
    overtaken = last is None or (triggered is not None and last < triggered <= moment)
    if overtaken or (decision.applied and status != binding.status):
        status = with_fields(status, last_scheduled_time=moment)
    return status
