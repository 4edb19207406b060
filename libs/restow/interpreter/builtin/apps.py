"""Deployment, StatefulSet, ReplicaSet and DaemonSet, and their rollout status across the fleet."""

from dataclasses import dataclass, replace

from restow.interpreter import pods
from restow.interpreter.aggregation import (
    NO_REPORT,
    MemberReport,
    MemberReports,
    find_condition,
    summary,
    unplaced,
    with_conditions,
    with_folded_conditions,
)
from restow.interpreter.builtin.kind import BuiltIn, Statuses, sums, with_counts
from restow.interpreter.fields import drop, entries, find, mapping, omit, pick, read, write
from restow.interpreter.health import LONGEST_MESSAGE
from restow.interpreter.operations import Dependency, Replicas
from restow.model.errors import shorten
from restow.model.view import Tree
from restow.policy.unready import NOT_READY

_TIMED_OUT = "ProgressDeadlineExceeded"
_ROLLED_OUT = "NewReplicaSetAvailable"
_TIMES = {"lastTransitionTime": None, "lastUpdateTime": None}
TEMPLATE_GENERATION = "resourcetemplate.karmada.io/generation"
"""An annotation of a member's copy: the generation of the hub's object that it was made from."""


def deployment_status(tree: Tree, old: Tree, reports: MemberReports) -> Tree:
    """Add the fleet's conditions. `tree` has the summed status, and `old` the hub's last one."""
    status, generation = mapping(tree, "status"), read(tree, "metadata.generation", 0)
    # Ignore members that have not seen the edit, or an old failure would fail the new rollout.
    timed_out = {
        each.member: condition
        for each in reports.all
        if each.is_current and each.member in reports.holders
        if (condition := find_condition(each.status, "Progressing")).get("reason") == _TIMED_OUT
    }
    if timed_out:  # kubectl looks at the condition only once the generation is observed
        status = status | {"observedGeneration": generation}
        progressing = summary(timed_out)
    else:
        status = _held_back(tree, reports)
        progressing = _progressing(tree | {"status": status}, old)
    conditions = [_available(tree, reports), progressing]
    failures = {each.member: find_condition(each.status, "ReplicaFailure") for each in reports.all}
    if failures := {name: each for name, each in failures.items() if each.get("status") == "True"}:
        conditions.append(summary(failures))
    return with_conditions(status, (each | _TIMES for each in conditions))


def stateful_set_status(tree: Tree, _: Tree, reports: MemberReports) -> Tree:
    """Without a partition, kubectl takes a rollout for done once the two revisions are equal."""
    status = _held_back(tree, reports)
    names = ("currentRevision", "updateRevision")
    revisions = [[read(each.status, name, "") for name in names] for each in reports.all]
    if revisions := [pair for pair in revisions if all(pair)]:
        shown = next((pair for pair in revisions if pair[0] != pair[1]), revisions[0])
        status = status | dict(zip(names, shown, strict=True))
    return with_folded_conditions(tree | {"status": status}, reports)


def _held_back(tree: Tree, reports: MemberReports) -> Tree:
    """Hold back `observedGeneration` while the sums look complete but some copy is not.

    kubectl compares the sums with the replicas of one copy, so one finished copy would hide
    another that has no pods.
    """
    status, generation = mapping(tree, "status"), read(tree, "metadata.generation", 0)
    if reports.copies is None or status.get("observedGeneration") != generation:
        return status
    done = sum(each.is_healthy or _is_rolled_out(tree, each.status) for each in reports.all)
    if done < reports.copies and _is_rolled_out(tree, status):
        if generation > 1:
            return status | {"observedGeneration": generation - 1}
        return omit(status, "observedGeneration")
    return status


def _is_rolled_out(tree: Tree, status: Tree) -> bool:
    """As `kubectl rollout status` judges it."""
    wanted, updated = read(tree, "spec.replicas", 1), read(status, "updatedReplicas", 0)
    if find(tree, "spec.updateStrategy") is None:
        available = read(status, "availableReplicas", 0)
        return available >= updated >= max(wanted, read(status, "replicas", 0))
    held = read(tree, "spec.updateStrategy.rollingUpdate.partition", 0)
    return read(status, "readyReplicas", 0) >= wanted and updated >= wanted - held


def _progressing(tree: Tree, old: Tree) -> Tree:
    """As in one cluster, a rollout that is complete stays so when it later loses a pod."""
    status, generation = mapping(tree, "status"), read(tree, "metadata.generation", 0)
    if read(tree, "spec.paused", False):
        return _condition("Progressing", "Unknown", "DeploymentPaused", "The Deployment is paused")
    was_complete = (
        old.get("observedGeneration") == generation
        and find_condition(old, "Progressing").get("reason") == _ROLLED_OUT
    )
    is_observed = status.get("observedGeneration") == generation
    if is_observed and (was_complete or _is_rolled_out(tree, status)):
        message = "The rollout is complete in every member"
        return _condition("Progressing", "True", _ROLLED_OUT, message)
    return _condition("Progressing", "True", "ReplicaSetUpdated", "The rollout is under way")


def _available(tree: Tree, reports: MemberReports) -> Tree:
    """The Available condition by Kubernetes' rule: for all shares, or for each duplicated copy."""
    replicas = read(tree, "spec.replicas", 1)
    minimum = replicas - _max_unavailable(tree, replicas)

    def available(report: MemberReport) -> int:
        return read(report.status, "availableReplicas", 0)

    # An override or an autoscaler may give a member a count of its own, which its health knows.
    if reports.copies is None:
        short = [e for e in reports.all if e.member in reports.holders and not e.is_healthy]
        is_whole = reports.holders and not short and not reports.lacks_placement(replicas)
        total = sum(map(available, reports.all))
        is_available = total >= minimum or bool(is_whole and total)
    else:
        short = [e for e in reports.all if available(e) < minimum and not e.is_healthy]
        is_available = len(reports.all) - len(short) >= reports.copies
    if replicas == 0 or (is_available and any(each.status for each in reports.all)):
        message = "The fleet has the Deployment's minimum availability"
        return _condition("Available", "True", "MinimumReplicasAvailable", message)
    causes = [f"{each.member}: {_shortfall(each)}" for each in short]
    if reports.lacks_placement(replicas) or not causes:
        causes.insert(0, unplaced(reports, replicas))
    message = f"The fleet lacks the Deployment's minimum availability: {'; '.join(causes)}"
    return _condition("Available", "False", "MinimumReplicasUnavailable", message)


def _shortfall(report: MemberReport) -> str:
    """Why a copy is unavailable, without counts, or each pod start would change the message."""
    if not report.status:
        return NO_REPORT
    is_ready = find_condition(report.status, "Available").get("reason") != NOT_READY
    return "not all its replicas are available" if is_ready else "the cluster is not ready"


def _max_unavailable(tree: Tree, replicas: int) -> int:
    if read(tree, "spec.strategy.type", "RollingUpdate") != "RollingUpdate":
        return 0
    unavailable = find(tree, "spec.strategy.rollingUpdate.maxUnavailable")
    surge = find(tree, "spec.strategy.rollingUpdate.maxSurge")
    if isinstance(unavailable := "25%" if unavailable is None else unavailable, str):
        percent = unavailable.removesuffix("%")
        unavailable = replicas * int(percent) // 100 if percent.isdecimal() else 0
    # A rollout that may neither add nor remove a pod removes one.
    return min(unavailable or int(surge in (0, "0%")), replicas)


def _condition(type: str, status: str, reason: str, message: str) -> Tree:
    message = shorten(message, LONGEST_MESSAGE)
    return {"type": type, "status": status, "reason": reason, "message": message}


@dataclass(frozen=True, slots=True)
class _Counters:
    """A status that is the sum of the members' counters."""

    optional: tuple[str, ...]
    always: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    """Fields that are reflected, but do not add up."""

    def reflect(self, tree: Tree) -> Tree | None:
        if "status" not in tree:
            return None
        names = (*self.always, *self.optional, *self.labels, "observedGeneration")
        status = pick(mapping(tree, "status"), *names)
        # Conditions are kept without their times, which change more often than their content.
        if conditions := entries(tree, "status.conditions"):
            fields = ("type", "status", "reason", "message")
            status["conditions"] = [pick(each, *fields) for each in conditions]
        return with_generations(status, tree)

    def aggregate(self, tree: Tree, statuses: Statuses) -> Tree:
        counts = sums(statuses, (*self.always, *self.optional))
        generation = read(tree, "metadata.generation", 0)
        if all(_has_seen(status, generation) for _, status in statuses):
            counts["observedGeneration"] = generation
        return with_counts(mapping(tree, "status"), counts, self.always)


def with_generations(status: Tree, copy: Tree) -> Tree:
    """Add the generations that show whether a reflected status is of the hub's latest spec."""
    source = str(mapping(copy, "metadata.annotations").get(TEMPLATE_GENERATION, ""))
    own = read(copy, "metadata.generation", 0)
    of_hub = int(source[:19]) if source.isdecimal() else 0
    return with_counts(status, {"generation": own, "resourceTemplateGeneration": of_hub})


def _has_seen(status: Tree | None, generation: int) -> bool:
    """Whether the member has this generation of the hub's object, and has acted on it."""
    if status is None or read(status, "resourceTemplateGeneration", 0) < generation:
        return False
    return read(status, "observedGeneration", 0) >= read(status, "generation", 0)


def _replicas(tree: Tree) -> Replicas:
    template, count = mapping(tree, "spec.template"), read(tree, "spec.replicas", 1)
    return pods.describe(tree, count, pods.requirements(template), template)


def _is_observed(tree: Tree) -> bool:
    return read(tree, "status.observedGeneration", 0) == read(tree, "metadata.generation", 0)


def _is_copy_rolled_out(tree: Tree) -> bool:
    updated = read(tree, "status.updatedReplicas", 0)
    available = read(tree, "status.availableReplicas", 0)
    return _is_observed(tree) and available >= updated >= read(tree, "spec.replicas", 1)


def _stateful_set_health(tree: Tree) -> bool:
    """Replicas that the update strategy holds back need only be available."""
    wanted = read(tree, "spec.replicas", 1)
    held = read(tree, "spec.updateStrategy.rollingUpdate.partition", 0)
    if read(tree, "spec.updateStrategy.type", "") == "OnDelete":
        held = wanted
    return _is_available(tree) and read(tree, "status.updatedReplicas", 0) >= wanted - held


def _is_available(tree: Tree) -> bool:
    available = read(tree, "status.availableReplicas", 0)
    return _is_observed(tree) and available >= read(tree, "spec.replicas", 1)


def _daemon_set_health(tree: Tree) -> bool:
    wanted = read(tree, "status.desiredNumberScheduled", 0)
    updated = read(tree, "status.updatedNumberScheduled", 0)
    return _is_observed(tree) and read(tree, "status.numberAvailable", 0) >= updated >= wanted


def template_dependencies(tree: Tree, path: str = "spec.template") -> list[Dependency]:
    return pods.dependencies(mapping(tree, path), read(tree, "metadata.namespace", ""))


def _stateful_set_dependencies(tree: Tree) -> list[Dependency]:
    """A claim that has a template's name is only a placeholder: each member makes its own."""
    own = {read(claim, "metadata.name", "") for claim in entries(tree, "spec.volumeClaimTemplates")}
    return [
        dependency
        for dependency in template_dependencies(tree)
        if dependency.kind != "PersistentVolumeClaim" or dependency.name not in own
    ]


def _strip_revisions(tree: Tree) -> None:
    revision = "deployment.kubernetes.io/revision"
    drop(tree, "metadata.annotations", revision, f"{revision}-history")


def _workload(counters: _Counters) -> BuiltIn:
    return BuiltIn(
        replicas=_replicas,
        revise=lambda tree, count: write(tree, "spec.replicas", count),
        reflect=counters.reflect,
        aggregate=counters.aggregate,
        health=_is_available,
        dependencies=template_dependencies,
    )


_DEPLOYMENT = _Counters(
    ("replicas", "updatedReplicas", "readyReplicas", "availableReplicas", "unavailableReplicas")
)
_STATEFUL_SET = _Counters(
    ("readyReplicas", "currentReplicas", "updatedReplicas"),
    ("replicas", "availableReplicas"),
    ("currentRevision", "updateRevision"),
)
_DAEMON_SET = _Counters(
    ("updatedNumberScheduled", "numberAvailable", "numberUnavailable"),
    ("currentNumberScheduled", "numberMisscheduled", "desiredNumberScheduled", "numberReady"),
)

DEPLOYMENT = replace(
    _workload(_DEPLOYMENT),
    conclude=deployment_status,
    health=_is_copy_rolled_out,
    strip=_strip_revisions,
)
REPLICA_SET = _workload(_Counters(("readyReplicas", "availableReplicas"), ("replicas",)))
STATEFUL_SET = replace(
    _workload(_STATEFUL_SET),
    conclude=stateful_set_status,
    health=_stateful_set_health,
    dependencies=_stateful_set_dependencies,
)
DAEMON_SET = replace(_workload(_DAEMON_SET), replicas=None, revise=None, health=_daemon_set_health)
