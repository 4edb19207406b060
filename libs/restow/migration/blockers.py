"""What keeps a workload's replicas from moving."""

from collections.abc import Iterable
from enum import StrEnum

from restow.model.binding import Binding
from restow.model.settings import MOVE_WITH_VOLUMES
from restow.model.state import Cause
from restow.scheduling.binding_info import BindingInfo


class Hold(StrEnum):
    JOB = "Job"
    RETAINS_REPLICAS = "RetainsReplicas"
    VOLUMES = "Volumes"
    STATEFUL = "Stateful"
    SUSPENDED = "DispatchSuspended"
    EVICTING = "EvictionOpen"
    PAUSED = "Paused"
    TAKEN_BACK = "TakenBack"

    @property
    def passes(self) -> bool:
        """Whether it ends in time, so that the move is worth keeping for later."""
        return self in (Hold.SUSPENDED, Hold.EVICTING, Hold.PAUSED, Hold.TAKEN_BACK)

    @property
    def message(self) -> str:
        return _MESSAGES[self]


_MESSAGES = {
    Hold.JOB: "work that runs to completion would be done twice, or not at all",
    Hold.RETAINS_REPLICAS: "its members own the number of replicas",
    Hold.VOLUMES: f"data does not follow a replica, and its policy lacks {MOVE_WITH_VOLUMES}",
    Hold.STATEFUL: "a StatefulSet's replica must stop before its successor starts",
    Hold.SUSPENDED: "dispatching is suspended",
    Hold.EVICTING: "an eviction is still open",
    Hold.PAUSED: "moves are paused",
    Hold.TAKEN_BACK: "the last move was taken back",
}


def rooted(binding: Binding, info: BindingInfo) -> Hold | None:
    """The holds that never pass."""
    if info.traits.runs_to_completion:
        return Hold.JOB
    if info.retains_replicas:
        return Hold.RETAINS_REPLICAS
    return Hold.VOLUMES if info.volumes and not info.settings.move_with_volumes else None


def hold(binding: Binding, info: BindingInfo, clusters: Iterable[str] = ()) -> Hold | None:
    """Why its replicas do not move by themselves, to or from these clusters."""
    if found := rooted(binding, info):
        return found
    if binding.spec.graceful_eviction_tasks:
        return Hold.EVICTING
    return temporary_hold(binding, info, clusters)


def hold_on_move(
    binding: Binding, info: BindingInfo, cause: Cause, clusters: Iterable[str]
) -> Hold | None:
    """What an edit demands is the owner's own word, so only a pause or suspension delays it."""
    if cause is Cause.PLACEMENT or not binding.is_workload:
        return temporary_hold(binding, info, clusters)
    found = hold(binding, info, clusters)
    unasked = cause not in (Cause.REBALANCE, Cause.FAILBACK)
    return Hold.STATEFUL if unasked and info.traits.ordered and not found else found


def temporary_hold(binding: Binding, info: BindingInfo, clusters: Iterable[str]) -> Hold | None:
    """A suspension or a pause."""
    suspension = binding.spec.suspension
    if suspension.dispatching or suspension.dispatching_on_clusters.cluster_names:
        return Hold.SUSPENDED
    pause = info.pause
    paused = pause.covers(binding.metadata.namespace) or not pause.clusters.isdisjoint(clusters)
    return Hold.PAUSED if paused else None
