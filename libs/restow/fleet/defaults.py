"""Give a workload or Service from a file the usual defaults of an API server.

An override applies to the hub's object, so it may replace a field that no file mentions.
"""

from typing import Any

from restow.interpreter.fields import copied
from restow.model.meta import group_of
from restow.model.view import Tree

_PROBE = {"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3}
_CONTAINER = {
    "imagePullPolicy": "IfNotPresent",
    "resources": {},
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "?ports": {"protocol": "TCP"},
    **dict.fromkeys(("?livenessProbe", "?readinessProbe", "?startupProbe"), _PROBE),
}
_POD = {
    "dnsPolicy": "ClusterFirst",
    "restartPolicy": "Always",
    "schedulerName": "default-scheduler",
    "securityContext": {},
    "terminationGracePeriodSeconds": 30,
    **dict.fromkeys(("?containers", "?initContainers"), _CONTAINER),
}
_TEMPLATE: Tree = {"?template": {"metadata": {}, "?spec": _POD}}
_ROLLED = _TEMPLATE | {"revisionHistoryLimit": 10}
_JOB = _TEMPLATE | {"backoffLimit": 6, "parallelism": 1, "suspend": False}


def _rolling(**settings: object) -> Tree:
    return {"type": "RollingUpdate", "rollingUpdate": settings}


_SPECS: dict[tuple[str, str], Tree] = {
    ("", "Pod"): _POD,
    ("", "Service"): {
        "type": "ClusterIP",
        "sessionAffinity": "None",
        "internalTrafficPolicy": "Cluster",
        "?ports": {"protocol": "TCP", "targetPort": 0},
    },
    ("", "PersistentVolumeClaim"): {"volumeMode": "Filesystem"},
    ("apps", "ReplicaSet"): _TEMPLATE | {"replicas": 1},
    ("apps", "Deployment"): _ROLLED
    | {"replicas": 1, "progressDeadlineSeconds": 600}
    | {"strategy": _rolling(maxSurge="25%", maxUnavailable="25%")},
    ("apps", "StatefulSet"): _ROLLED
    | {"replicas": 1, "podManagementPolicy": "OrderedReady"}
    | {"updateStrategy": _rolling(partition=0)},
    ("apps", "DaemonSet"): _ROLLED | {"updateStrategy": _rolling(maxSurge=0, maxUnavailable=1)},
    ("batch", "Job"): _JOB,
    ("batch", "CronJob"): {
        "concurrencyPolicy": "Allow",
        "suspend": False,
        "successfulJobsHistoryLimit": 3,
        "failedJobsHistoryLimit": 1,
        "?jobTemplate": {"?spec": _TEMPLATE},
    },
}
"""A name after `?` gets no default itself, but what it holds does."""


def with_stock_defaults(tree: Tree) -> Tree:
    """Only for trying overrides: what counts is that a field is there, and not its value."""
    if spec := _SPECS.get((group_of(tree["apiVersion"]), tree["kind"])):
        _fill((tree := copied(tree)).get("spec"), spec)
    return tree


def _fill(value: Any, defaults: Tree) -> None:
    for item in value if isinstance(value, list) else [value]:
        for name, default in defaults.items() if isinstance(item, dict) else ():
            if not name.startswith("?") and item.get(name) is None:
                item[name] = {} if isinstance(default, dict) else default
            if isinstance(default, dict):
                _fill(item.get(name.removeprefix("?")), default)
