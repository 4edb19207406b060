"""The defaults of built-in kinds, in the form in which a CRD's schema gives a custom kind's.

An API server credits its defaults to whoever created or updated the object, so managedFields do
not tell them from what that user wrote. A default that is missing here is merely sent to members.
"""

from enum import Enum, auto
from typing import Any

from restow.interpreter.operations import ApiKind
from restow.interpreter.schemas import Schema
from restow.model.view import Tree


class Sent(Enum):
    """Marks a field that is always sent to members, whoever set it."""

    ALWAYS = auto()
    NEVER = auto()


def _fields(default: Tree | None = None, /, **fields: Any) -> Schema:
    """Each field is a schema, a default, or a function that gives the default from its parent."""
    properties = {
        name: each if isinstance(each, Schema) else Schema(default=each)
        for name, each in fields.items()
    }
    return Schema(properties=properties, default=default)


def _each(schema: Schema) -> Schema:
    return Schema(items=schema)


def _pull_policy(container: Tree) -> str:
    name, _, digest = str(container.get("image", "")).partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"


_HANDLER = _fields(httpGet=_fields(path="/", scheme="HTTP"), grpc=_fields(service=""))
_PROBE = _fields(
    timeoutSeconds=1,
    periodSeconds=10,
    successThreshold=1,
    failureThreshold=3,
    **_HANDLER.properties,
)
_CONTAINER = _fields(
    imagePullPolicy=_pull_policy,
    terminationMessagePath="/dev/termination-log",
    terminationMessagePolicy="File",
    resources={},
    livenessProbe=_PROBE,
    readinessProbe=_PROBE,
    startupProbe=_PROBE,
    lifecycle=_fields(postStart=_HANDLER, preStop=_HANDLER),
)
_FILES = _fields(defaultMode=0o644)
_VOLUME = _fields(
    configMap=_FILES, secret=_FILES, downwardAPI=_FILES, projected=_FILES, hostPath=_fields(type="")
)
_POD_FIELDS = {
    "containers": _each(_CONTAINER),
    "initContainers": _each(_CONTAINER),
    "volumes": _each(_VOLUME),
    "dnsPolicy": "ClusterFirst",
    "restartPolicy": "Always",
    "schedulerName": "default-scheduler",
    "securityContext": {},
    "terminationGracePeriodSeconds": 30,
}
# serviceAccount is a copy of serviceAccountName. Left in a member, it would bring a dropped
# name back.
_TEMPLATE = _fields(spec=_fields(serviceAccount=Sent.ALWAYS, **_POD_FIELDS))


def _rolling(**limits: object) -> Schema:
    return _fields({}, type="RollingUpdate", rollingUpdate=_fields({}, **limits))


_DEPLOYMENT = _fields(
    template=_TEMPLATE,
    strategy=_rolling(maxSurge="25%", maxUnavailable="25%"),
    revisionHistoryLimit=10,
    progressDeadlineSeconds=600,
)
_STATEFUL_SET = _fields(
    template=_TEMPLATE,
    updateStrategy=_rolling(partition=0, maxUnavailable=1),
    revisionHistoryLimit=10,
    podManagementPolicy="OrderedReady",
    persistentVolumeClaimRetentionPolicy=_fields({}, whenDeleted="Retain", whenScaled="Retain"),
)
_DAEMON_SET = _fields(
    template=_TEMPLATE,
    updateStrategy=_rolling(maxSurge=0, maxUnavailable=1),
    revisionHistoryLimit=10,
)
_COUNTER = "deprecated.daemonset.template.generation"  # each API server keeps its own count
_JOB = _fields(
    template=_TEMPLATE,
    completions=Sent.ALWAYS,  # a member defaults it only if parallelism is absent too
    backoffLimit=lambda spec: None if "backoffLimitPerIndex" in spec else 6,
    completionMode="NonIndexed",
    manualSelector=False,
    podReplacementPolicy=lambda spec: None if "podFailurePolicy" in spec else "TerminatingOrFailed",
    suspend=False,
)
_CRON_JOB = _fields(
    jobTemplate=_fields(spec=_fields(template=_TEMPLATE)),
    concurrencyPolicy="Allow",
    suspend=False,
    successfulJobsHistoryLimit=3,
    failedJobsHistoryLimit=1,
)
_SERVICE = _fields(
    type="ClusterIP",
    ports=_each(_fields(targetPort=lambda port: port.get("port"))),
    sessionAffinity="None",
    sessionAffinityConfig=_fields({}, clientIP=_fields({}, timeoutSeconds=10800)),
    internalTrafficPolicy="Cluster",
    externalTrafficPolicy="Cluster",
    allocateLoadBalancerNodePorts=True,
)
_WEBHOOKS = _fields(
    webhooks=_each(
        _fields(
            clientConfig=_fields(service=_fields(port=443)),
            failurePolicy="Fail",
            matchPolicy="Equivalent",
            namespaceSelector={},
            objectSelector={},
            reinvocationPolicy="Never",
            timeoutSeconds=10,
        )
    )
)
_DEFINITION = _fields(
    conversion=_fields({}, strategy="None"),
    names=_fields(
        listKind=lambda names: f"{names.get('kind')}List",
        singular=lambda names: str(names.get("kind")).lower(),
    ),
)
_SPECS = {
    ApiKind("apps/v1", "Deployment"): _DEPLOYMENT,
    ApiKind("apps/v1", "StatefulSet"): _STATEFUL_SET,
    ApiKind("apps/v1", "ReplicaSet"): _fields(template=_TEMPLATE),
    ApiKind("batch/v1", "Job"): _JOB,
    ApiKind("batch/v1", "CronJob"): _CRON_JOB,
    ApiKind("v1", "Namespace"): _fields(finalizers=Sent.NEVER),
    ApiKind("v1", "Pod"): _fields(enableServiceLinks=True, **_POD_FIELDS),
    ApiKind("v1", "Service"): _SERVICE,
    ApiKind("v1", "PersistentVolumeClaim"): _fields(volumeMode="Filesystem"),
    ApiKind("v1", "PersistentVolume"): _fields(volumeMode="Filesystem"),
    ApiKind("autoscaling/v2", "HorizontalPodAutoscaler"): _fields(minReplicas=1),
    ApiKind("apiextensions.k8s.io/v1", "CustomResourceDefinition"): _DEFINITION,
}

DEFAULTS = {target: _fields(spec=spec) for target, spec in _SPECS.items()} | {
    ApiKind("apps/v1", "DaemonSet"): _fields(
        metadata=_fields(annotations=Schema(properties={_COUNTER: Schema(default=Sent.NEVER)})),
        spec=_DAEMON_SET,
    ),
    ApiKind("v1", "Secret"): _fields(type="Opaque"),
    ApiKind("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"): _WEBHOOKS,
    ApiKind("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"): _WEBHOOKS,
    # Each cluster's controller collects the rules of an aggregated role.
    ApiKind("rbac.authorization.k8s.io/v1", "ClusterRole"): _fields(
        rules=lambda role: Sent.NEVER if role.get("aggregationRule") else None
    ),
}
