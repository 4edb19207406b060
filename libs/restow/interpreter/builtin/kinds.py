"""The table of built-in kinds, and what is stripped from an object on its way to a member."""

from restow.interpreter.builtin import apps, batch, pod, scaling, supporting
from restow.interpreter.builtin.kind import BuiltIn
from restow.interpreter.fields import copied, drop
from restow.interpreter.operations import Target
from restow.model.view import Tree

KINDS: dict[Target, BuiltIn] = {
    Target("apps/v1", "Deployment"): apps.DEPLOYMENT,
    Target("apps/v1", "StatefulSet"): apps.STATEFUL_SET,
    Target("apps/v1", "ReplicaSet"): apps.REPLICA_SET,
    Target("apps/v1", "DaemonSet"): apps.DAEMON_SET,
    Target("batch/v1", "Job"): batch.JOB,
    Target("batch/v1", "CronJob"): batch.CRON_JOB,
    Target("v1", "Pod"): pod.POD,
    Target("v1", "Service"): supporting.SERVICE,
    Target("networking.k8s.io/v1", "Ingress"): supporting.INGRESS,
    Target("v1", "ServiceAccount"): supporting.SERVICE_ACCOUNT,
    Target("v1", "Secret"): supporting.SECRET,
    Target("v1", "PersistentVolume"): supporting.VOLUME,
    Target("v1", "PersistentVolumeClaim"): supporting.CLAIM,
    Target("policy/v1", "PodDisruptionBudget"): scaling.BUDGET,
    Target("autoscaling/v1", "HorizontalPodAutoscaler"): scaling.AUTOSCALER,
    Target("autoscaling/v2", "HorizontalPodAutoscaler"): scaling.AUTOSCALER,
}

_ASSIGNED = (
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generation",
    "managedFields",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
)


def strip(tree: Tree) -> Tree:
    """A copy without the status and the fields that the hub assigned."""
    tree = copied(tree)
    tree.pop("status", None)
    drop(tree, "metadata", *_ASSIGNED)
    kind = KINDS.get(Target.of(tree))
    if kind and kind.strip:
        kind.strip(tree)
    return tree
