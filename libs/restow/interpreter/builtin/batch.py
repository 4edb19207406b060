"""Job and CronJob."""

from restow.interpreter import pods
from restow.interpreter.builtin.apps import template_dependencies
from restow.interpreter.builtin.kind import (
    BuiltIn,
    Statuses,
    collected,
    reflecting,
    sums,
    with_counts,
)
from restow.interpreter.fields import drop, entries, find, mapping, pick, read, write
from restow.interpreter.operations import Replicas
from restow.interpreter.replicas import describe
from restow.model.view import Tree

_UID_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")
_GENERATED_LABELS = (*_UID_LABELS, "job-name", "batch.kubernetes.io/job-name")


def _replicas(job: Tree) -> Replicas:
    parallelism = read(job, "spec.parallelism", 1)
    count = min(parallelism, read(job, "spec.completions", parallelism))
    template = _without_uid(job)
    return describe(job, count, pods.requirements(template), template)


def _without_uid(job: Tree) -> Tree:
    """Its template. The hub's UID labels no pod in a member, but the Job's name does."""
    template = mapping(job, "spec.template")
    if read(job, "spec.manualSelector", False):
        return template
    labels = {
        key: value
        for key, value in mapping(template, "metadata.labels").items()
        if key not in _UID_LABELS
    }
    metadata = mapping(template, "metadata") | {"labels": labels}
    return template | {"metadata": metadata}


def _strip(job: Tree) -> None:
    # A member that deleted its finished Job would be sent it again, and run it again.
    drop(job, "spec", "ttlSecondsAfterFinished")
    if not read(job, "spec.manualSelector", False):
        drop(job, "spec", "selector")
        drop(job, "spec.template.metadata.labels", *_GENERATED_LABELS)
        drop(job, "metadata.labels", *_UID_LABELS)


def _retain(desired: Tree, observed: Tree) -> None:
    for path in ("spec.selector", "spec.template.metadata.labels"):
        if (value := find(observed, path)) is not None:
            write(desired, path, value)


def _condition(status: Tree | None, type: str) -> Tree | None:
    conditions = entries(status, "conditions")
    return next((c for c in conditions if (c.get("type"), c.get("status")) == (type, "True")), None)


def _is_finished(status: Tree | None) -> bool:
    return bool(_condition(status, "Complete") or _condition(status, "Failed"))


def _aggregate(job: Tree, statuses: Statuses) -> Tree:
    """Keeps to what the API server allows: counts never fall, and a finished Job stays so."""
    old, members = mapping(job, "status"), collected(statuses)
    if _is_finished(old):
        return old
    counts = sums(statuses, ("active", "succeeded", "failed"))
    counts |= {name: max(counts[name], read(old, name, 0)) for name in ("succeeded", "failed")}
    status = with_counts(old, counts)
    if starts := _times(members, "startTime"):
        status.setdefault("startTime", min(starts))
    ended = bool(statuses) and all(_is_finished(member) for _, member in statuses)
    failures = {name: c for name, member in statuses if (c := _condition(member, "Failed"))}
    target = _condition(old, "FailureTarget")
    if failures and not target:
        target = pick(next(iter(failures.values())), "lastProbeTime", "lastTransitionTime")
        message = f"The Job failed in {', '.join(failures)}"
        target |= {"status": "True", "reason": "JobFailed", "message": message}
    if target:
        types = ("FailureTarget", "Failed") if ended else ("FailureTarget",)
        status["conditions"] = [target | {"type": type} for type in types]
    elif ended and (ends := _times(members, "completionTime")):
        status["completionTime"] = max(ends)
        done = {"status": "True", "reason": "CompletionsReached", "lastTransitionTime": max(ends)}
        status["conditions"] = [done | {"type": t} for t in ("SuccessCriteriaMet", "Complete")]
    return status


def _times(members: list[Tree], name: str) -> list[str]:
    """Kubernetes writes times in UTC with a fixed width, so they sort as text."""
    return [time for member in members if (time := read(member, name, ""))]


def _aggregate_cron_job(_: Tree, statuses: Statuses) -> Tree:
    members = collected(statuses)
    status: Tree = {
        name: max(times)
        for name in ("lastScheduleTime", "lastSuccessfulTime")
        if (times := _times(members, name))
    }
    if active := [job for member in members for job in entries(member, "active")]:
        status["active"] = active
    return status


JOB = BuiltIn(
    replicas=_replicas,
    revise=lambda job, count: write(job, "spec.parallelism", count),
    retain=_retain,
    reflect=reflecting(
        "active", "ready", "succeeded", "failed", "conditions", "startTime", "completionTime"
    ),
    aggregate=_aggregate,
    dependencies=template_dependencies,
    strip=_strip,
)
CRON_JOB = BuiltIn(
    aggregate=_aggregate_cron_job,
    dependencies=lambda tree: template_dependencies(tree, "spec.jobTemplate.spec.template"),
)
