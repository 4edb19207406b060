"""PodDisruptionBudget, HorizontalPodAutoscaler, and any kind with a scale subresource."""

from collections.abc import Collection

from restow.interpreter import pods
from restow.interpreter.builtin.kind import (
    BuiltIn,
    Statuses,
    collected,
    reflecting,
    sums,
    with_counts,
)
from restow.interpreter.fields import find, mapping, read, write
from restow.interpreter.health import READY_COUNTS, lacks_replicas
from restow.interpreter.operations import Replicas
from restow.model.view import Tree

_BUDGET = ("disruptionsAllowed", "currentHealthy", "desiredHealthy", "expectedPods")
_AUTOSCALER = ("currentReplicas", "desiredReplicas")


def _aggregate_budget(_: Tree, statuses: Statuses) -> Tree:
    disrupted = {
        f"{member}/{pod}": time
        for member, status in statuses
        for pod, time in mapping(status, "disruptedPods").items()
    }
    return {**sums(statuses, _BUDGET), **({"disruptedPods": disrupted} if disrupted else {})}


BUDGET = BuiltIn(
    reflect=reflecting(*_BUDGET, "disruptedPods", "conditions"),
    aggregate=_aggregate_budget,
    health=lambda budget: (
        read(budget, "status.currentHealthy", 0) >= read(budget, "status.desiredHealthy", 0)
    ),
)
AUTOSCALER = BuiltIn(
    reflect=reflecting(*_AUTOSCALER, "conditions"),
    aggregate=lambda autoscaler, statuses: with_counts(
        mapping(autoscaler, "status"), sums(statuses, _AUTOSCALER), ["desiredReplicas"]
    ),
)


def scalable(spec_path: str, status_path: str, declared: Collection[str]) -> BuiltIn:
    """A kind known only by its scale subresource's paths, such as `.spec.size`.

    `declared` are the fields that its schema gives the status.
    """
    wanted, actual = spec_path.removeprefix("."), status_path.removeprefix(".status.")

    def replicas(tree: Tree) -> Replicas | None:
        # The operator picks the count, which we cannot know, so the object is copied whole.
        if find(tree, wanted) is None:
            return None
        template = _pod_template(tree)
        requirements = template and pods.requirements(template)
        return pods.describe(tree, read(tree, wanted, 0), requirements, template)

    def aggregate(tree: Tree, statuses: Statuses) -> Tree:
        status = mapping(tree, "status")
        for name in dict.fromkeys((actual, *READY_COUNTS, "updatedReplicas")):
            if any(find(each, name) is not None for each in (status, *collected(statuses))):
                write(status, name, sums(statuses, (name,))[name])
        return status

    def health(tree: Tree) -> bool:
        """Without this, a move would count replicas as ready as soon as they were asked for."""
        count, status = read(tree, wanted, 0), mapping(tree, "status")
        return read(status, actual, 0) >= count and not lacks_replicas(tree, count, declared)

    return BuiltIn(
        health=health,
        replicas=replicas,
        revise=lambda tree, count: write(tree, wanted, count),
        aggregate=aggregate,
    )


def _pod_template(tree: Tree) -> Tree | None:
    """The pod template at spec.template, where most kinds keep it."""
    match find(tree, "spec.template"):
        case {"spec": {"containers": list()}} as template:
            return dict(template)
    return None
