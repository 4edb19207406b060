"""Deployment, StatefulSet, ReplicaSet and DaemonSet."""

from dataclasses import dataclass, replace

from restow.interpreter import pods
from restow.interpreter.builtin.kind import BuiltIn, Statuses, sums, with_counts
from restow.interpreter.builtin.rollouts import deployment_status, stateful_set_status
from restow.interpreter.fields import drop, entries, mapping, pick, read, write
from restow.interpreter.operations import Dependency, Replicas
from restow.interpreter.replicas import describe
from restow.model.view import Tree

TEMPLATE_GENERATION = "resourcetemplate.karmada.io/generation"
"""On a member's copy: the generation of the hub's object that it was made from."""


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
        # Without their times, which change more often than what they say.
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
    """A reflected status, with what tells whether it speaks of the hub's latest generation."""
    source = str(mapping(copy, "metadata.annotations").get(TEMPLATE_GENERATION, ""))
    generations = {
        "generation": read(copy, "metadata.generation", 0),
        "resourceTemplateGeneration": int(source[:19]) if source.isdecimal() else 0,
    }
    return with_counts(status, generations)


def _has_seen(status: Tree | None, generation: int) -> bool:
    """Whether the member has this generation of the hub's object, and has acted on it."""
    return (
        status is not None
        and read(status, "resourceTemplateGeneration", 0) >= generation
        and read(status, "observedGeneration", 0) >= read(status, "generation", 0)
    )


def _replicas(tree: Tree) -> Replicas:
    template = mapping(tree, "spec.template")
    return describe(tree, read(tree, "spec.replicas", 1), pods.requirements(template), template)


def _is_observed(tree: Tree) -> bool:
    return read(tree, "status.observedGeneration", 0) == read(tree, "metadata.generation", 0)


def _is_rolled_out(tree: Tree) -> bool:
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
    health=_is_rolled_out,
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
