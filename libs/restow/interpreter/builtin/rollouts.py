"""What the hub says of a built-in workload's rollout and availability in the fleet as a whole."""

from restow.interpreter.conditions import LONGEST_MESSAGE
from restow.interpreter.fields import find, mapping, read
from restow.interpreter.folding import (
    NO_REPORT,
    find_condition,
    summary,
    unplaced,
    with_conditions,
    with_folded_conditions,
)
from restow.interpreter.reports import Report, Reports
from restow.model.text import shorten
from restow.model.view import Tree
from restow.policy.unready import NOT_READY

_TIMED_OUT = "ProgressDeadlineExceeded"
_ROLLED_OUT = "NewReplicaSetAvailable"
_TIMES = {"lastTransitionTime": None, "lastUpdateTime": None}


def deployment_status(tree: Tree, old: Tree, reports: Reports) -> Tree:
    """`tree` has the members' sums in its status, and `old` is the status that the hub has."""
    status, generation = mapping(tree, "status"), read(tree, "metadata.generation", 0)
    # A member that has yet to see an edit would fail the new rollout for the old one's sake.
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


def stateful_set_status(tree: Tree, _: Tree, reports: Reports) -> Tree:
    """Without a partition, kubectl takes a rollout for done once the two revisions are equal."""
    status = _held_back(tree, reports)
    names = ("currentRevision", "updateRevision")
    revisions = [[read(each.status, name, "") for name in names] for each in reports.all]
    if revisions := [pair for pair in revisions if all(pair)]:
        shown = next((pair for pair in revisions if pair[0] != pair[1]), revisions[0])
        status = status | dict(zip(names, shown, strict=True))
    return with_folded_conditions(tree | {"status": status}, reports)


def _held_back(tree: Tree, reports: Reports) -> Tree:
    """The status, with the generation not yet observed while only its sums say that all is done.

    kubectl compares the sums with the replicas of one copy, so one finished copy would hide
    another that has no pods.
    """
    status, generation = mapping(tree, "status"), read(tree, "metadata.generation", 0)
    if reports.copies is None or status.get("observedGeneration") != generation:
        return status
    done = sum(each.is_healthy or _is_rolled_out(tree, each.status) for each in reports.all)
    if done < reports.copies and _is_rolled_out(tree, status):
        return (
            status | {"observedGeneration": generation - 1}
            if generation > 1
            else _unobserved(status)
        )
    return status


def _unobserved(status: Tree) -> Tree:
    return {name: value for name, value in status.items() if name != "observedGeneration"}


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
        return _condition(
            "Progressing", "True", _ROLLED_OUT, "The rollout is complete in every member"
        )
    return _condition("Progressing", "True", "ReplicaSetUpdated", "The rollout is under way")


def _available(tree: Tree, reports: Reports) -> Tree:
    """Kubernetes' own rule: for all shares together, or for each copy if they are duplicated."""
    replicas = read(tree, "spec.replicas", 1)
    minimum = replicas - _max_unavailable(tree, replicas)

    def available(report: Report) -> int:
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


def _shortfall(report: Report) -> str:
    """It names no count, or each pod that starts would change the message."""
    if not report.status:
        return NO_REPORT
    is_ready = find_condition(report.status, "Available").get("reason") != NOT_READY
    return "not all its replicas are available" if is_ready else "the cluster is not ready"


def _max_unavailable(tree: Tree, replicas: int) -> int:
    if read(tree, "spec.strategy.type", "RollingUpdate") != "RollingUpdate":
        return 0
    unavailable, surge = (
        find(tree, f"spec.strategy.rollingUpdate.{name}") for name in ("maxUnavailable", "maxSurge")
    )
    if isinstance(unavailable := "25%" if unavailable is None else unavailable, str):
        percent = unavailable.removesuffix("%")
        unavailable = replicas * int(percent) // 100 if percent.isdecimal() else 0
    # A rollout that may neither add nor remove a pod removes one.
    return min(unavailable or int(surge in (0, "0%")), replicas)


def _condition(type: str, status: str, reason: str, message: str) -> Tree:
    message = shorten(message, LONGEST_MESSAGE)
    return {"type": type, "status": status, "reason": reason, "message": message}
