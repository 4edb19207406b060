"""Explain why a PodDisruptionBudget blocks an eviction."""

from collections.abc import Iterable, Sequence

from restow.drain.disks import Disk
from restow.drain.views import DisruptionBudget, Pod
from restow.model.meta import find_condition


def never_allows(budgets: Sequence[DisruptionBudget]) -> str:
    """Why the budgets of one pod refuse its eviction however healthy its peers are, if they do."""
    if len(budgets) > 1:
        names = " and ".join(sorted(str(budget.metadata.key) for budget in budgets))
        return f"budgets {names} overlap, and a pod under several can never be evicted"
    for budget in budgets:
        if cause := _hopeless(budget):
            return f"budget {budget.metadata.key} can never allow an eviction: {cause}"
    return ""


def _hopeless(budget: DisruptionBudget) -> str:
    spec, status = budget.spec, budget.status
    if spec.max_unavailable in (0, "0%"):
        return f"maxUnavailable is {spec.max_unavailable}"
    if spec.min_available == "100%":
        return "minAvailable is 100%"
    if status.observed_generation < budget.metadata.generation:
        return ""
    condition = find_condition(status.conditions, "DisruptionAllowed")
    if condition and condition.reason == "SyncFailed":
        return condition.message
    if 0 < status.expected_pods <= status.desired_healthy:
        return f"it needs {status.desired_healthy} healthy pods of {status.expected_pods}"
    if status.expected_pods == 0 and not isinstance(spec.min_available, int):
        return "it finds no controller that says how many pods there should be"
    return ""


def shortfall(budget: DisruptionBudget) -> str:
    status = budget.status
    return (
        f"budget {budget.metadata.key} allows no eviction now: "
        f"{status.current_healthy} of its pods are healthy and it needs {status.desired_healthy}"
    )


def deadlock(
    pod: Pod, disks: Iterable[Disk], budget: DisruptionBudget, peers: Iterable[Pod]
) -> str:
    """Whether the budget waits for a pod that waits for a disk which `pod` keeps on its node."""
    kept = {disk.claim for disk in disks if disk.exclusive}
    for peer in peers:
        waiting = not (peer.ready or peer.finished or peer.terminating)
        elsewhere = peer.spec.node_name != pod.spec.node_name
        if waiting and elsewhere and budget.covers(peer) and (shared := kept & set(peer.claims)):
            return (
                f"deadlock: budget {budget.metadata.key} waits for {peer.metadata.name}, which "
                f"cannot start while this pod keeps their shared volume (claim {min(shared)}) "
                "on the node. Loosen the budget, or pass --disable-eviction"
            )
    return ""
