"""The built-in interpreter of a bare Pod."""

from restow.interpreter import pods
from restow.interpreter.builtin.kind import BuiltIn, Statuses, collected, first_phase
from restow.interpreter.fields import entries, mapping, pick, read, write
from restow.interpreter.operations import Replicas
from restow.model.view import Tree

# What a member's scheduler and admission fill in, and an update may not take away.
_ASSIGNED = ("nodeName", "serviceAccountName", "serviceAccount", "volumes")
_STOCK_TOLERATIONS = [
    {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    for key in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
]


def _replicas(pod: Tree) -> Replicas:
    metadata = pick(mapping(pod, "metadata"), "labels", "annotations")
    template = {"metadata": metadata, "spec": mapping(pod, "spec")}
    return pods.describe({}, 1, pods.requirements(template), template)


def _strip(pod: Tree) -> None:
    """Remove the default tolerations that the hub's admission added. A member adds its own."""
    if tolerations := entries(pod, "spec.tolerations"):
        write(pod, "spec.tolerations", [it for it in tolerations if it not in _STOCK_TOLERATIONS])


def _retain(desired: Tree, observed: Tree) -> None:
    if there := entries(observed, "spec.tolerations"):  # tolerations can only be added to a pod
        wanted = entries(desired, "spec.tolerations")
        known = [it | {"tolerationSeconds": 0} for it in wanted]
        others = [it for it in there if it | {"tolerationSeconds": 0} not in known]
        is_same = all(it in there for it in wanted)
        write(desired, "spec.tolerations", there if is_same else wanted + others)
    for name, value in pick(mapping(observed, "spec"), *_ASSIGNED).items():
        write(desired, f"spec.{name}", value)
    for group in ("spec.containers", "spec.initContainers"):
        running = {read(container, "name", ""): container for container in entries(observed, group)}
        for container in entries(desired, group):
            container |= pick(running.get(read(container, "name", ""), {}), "volumeMounts")


def _aggregate(pod: Tree, statuses: Statuses) -> Tree:
    if not statuses:
        return mapping(pod, "status")
    status = pick(mapping(pod, "status"), "qosClass")
    status["phase"] = first_phase(statuses, ("Failed", "Pending", "Running", "Succeeded"))
    for group in ("containerStatuses", "initContainerStatuses"):
        if containers := [c for member in collected(statuses) for c in entries(member, group)]:
            shown = ("name", "image", "imageID", "ready", "restartCount", "state", "lastState")
            status[group] = [pick(container, *shown) for container in containers]
    return status


def _health(pod: Tree) -> bool:
    phase = read(pod, "status.phase", "")
    conditions = [(c.get("type"), c.get("status")) for c in entries(pod, "status.conditions")]
    return phase == "Succeeded" or (phase == "Running" and ("Ready", "True") in conditions)


POD = BuiltIn(
    replicas=_replicas,
    retain=_retain,
    strip=_strip,
    aggregate=_aggregate,
    health=_health,
    dependencies=lambda pod: pods.dependencies(pod, read(pod, "metadata.namespace", "")),
)
