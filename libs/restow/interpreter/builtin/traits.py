"""The traits of the built-in kinds, and how far a Job or a Pod has come."""

from collections.abc import Callable
from typing import NamedTuple

from restow.interpreter.conventions import ends
from restow.interpreter.fields import entries, find, mapping, read
from restow.interpreter.health import is_true
from restow.interpreter.operations import ApiKind
from restow.model.traits import NO_TRAITS, Progress, Traits
from restow.model.view import Tree


class BuiltInTraits(NamedTuple):
    traits: Traits = NO_TRAITS
    refine: Callable[[Tree], dict[str, bool]] | None = None
    """Returns the traits that depend on the object, keyed by the field names of `Traits`."""
    progress: Callable[[Tree], Progress] | None = None
    ttl_fields: tuple[str, ...] = ()
    partition_field: str = ""


def _job_traits(job: Tree) -> dict[str, bool]:
    """If an Indexed Job were divided, each member would count its indexes from 0."""
    return {
        "indivisible": read(job, "spec.completionMode", "") == "Indexed",
        "suspended": read(job, "spec.suspend", False),
    }


def job_progress(job: Tree) -> Progress:
    """An active pod may have run though it is not ready, as in its init containers."""
    status = mapping(job, "status")
    if is_true(status, "Complete", "Failed"):
        return Progress.FINISHED
    counts = ("active", "ready", "terminating", "succeeded", "failed")
    has_pods = any(read(status, name, 0) for name in counts)
    uncounted = any(mapping(status, "uncountedTerminatedPods").values())
    is_ending = is_true(status, "SuccessCriteriaMet", "FailureTarget")
    return Progress.STARTED if has_pods or uncounted or is_ending else Progress.NOT_STARTED


def _pod_progress(pod: Tree) -> Progress:
    """A kubelet may start a pod as soon as it has a node, and report that only later."""
    phase = read(pod, "status.phase", "Pending")
    if phase in ("Succeeded", "Failed"):
        return Progress.FINISHED
    has_node = is_true(mapping(pod, "status"), "PodScheduled") or find(pod, "status.startTime")
    groups = ("initContainerStatuses", "containerStatuses")
    containers = any(entries(pod, f"status.{group}") for group in groups)
    has_started = phase != "Pending" or has_node or containers
    return Progress.STARTED if has_started else Progress.NOT_STARTED


TRAITS: dict[ApiKind, BuiltInTraits] = {
    ApiKind("apps/v1", "Deployment"): BuiltInTraits(
        Traits(counts_available=True, counts_updated=True)
    ),
    ApiKind("apps/v1", "StatefulSet"): BuiltInTraits(
        Traits(ordered=True, counts_available=True, counts_updated=True),
        partition_field="spec.updateStrategy.rollingUpdate.partition",
    ),
    ApiKind("apps/v1", "ReplicaSet"): BuiltInTraits(Traits(counts_available=True)),
    ApiKind("batch/v1", "Job"): BuiltInTraits(
        Traits(runs_to_completion=True),
        _job_traits,
        job_progress,
        ("spec.ttlSecondsAfterFinished",),
    ),
    ApiKind("batch/v1", "CronJob"): BuiltInTraits(Traits(starts_jobs=True)),
    ApiKind("v1", "Pod"): BuiltInTraits(
        Traits(indivisible=True),
        lambda pod: {"runs_to_completion": ends(mapping(pod, "spec"))},
        _pod_progress,
    ),
    ApiKind("v1", "PersistentVolumeClaim"): BuiltInTraits(Traits(holds_data=True)),
    ApiKind("v1", "PersistentVolume"): BuiltInTraits(Traits(holds_data=True)),
    ApiKind("v1", "Namespace"): BuiltInTraits(Traits(holds_data=True)),
}
