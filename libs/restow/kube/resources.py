"""Where the objects of a kind live on an API server."""

from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import quote

from restow.model.errors import InputError, quoted
from restow.model.meta import group_of


@dataclass(frozen=True, slots=True)
class Resource:
    api_version: str
    kind: str
    plural: str
    namespaced: bool = True

    def __str__(self) -> str:
        return f"{self.plural}.{group_of(self.api_version)}".removesuffix(".")

    def collection(self, namespace: str = "") -> str:
        parts = ["apis" if "/" in self.api_version else "api", *self.api_version.split("/", 1)]
        if namespace and self.namespaced:
            parts += ["namespaces", namespace]
        return "".join(map(_segment, [*parts, self.plural]))

    def path(self, namespace: str, name: str, subresource: str = "") -> str:
        if self.namespaced and not namespace:
            raise InputError(f"{self.kind} {quoted(name)} needs a namespace")
        path = self.collection(namespace) + _segment(name)
        return path + _segment(subresource) if subresource else path


@lru_cache(maxsize=256)
def _segment(name: str) -> str:
    # The API server unescapes a path before it splits it, so escaping is not enough.
    if name in ("", ".", "..") or "/" in name or "%" in name:
        raise InputError(f"{quoted(name)} is not a valid name")
    return "/" + quote(name, safe=":")


NAMESPACES = Resource("v1", "Namespace", "namespaces", namespaced=False)
NODES = Resource("v1", "Node", "nodes", namespaced=False)
PODS = Resource("v1", "Pod", "pods")
SERVICES = Resource("v1", "Service", "services")
SECRETS = Resource("v1", "Secret", "secrets")
CONFIG_MAPS = Resource("v1", "ConfigMap", "configmaps")
SERVICE_ACCOUNTS = Resource("v1", "ServiceAccount", "serviceaccounts")
EVENTS = Resource("v1", "Event", "events")
RESOURCE_QUOTAS = Resource("v1", "ResourceQuota", "resourcequotas")
CLAIMS = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
VOLUMES = Resource("v1", "PersistentVolume", "persistentvolumes", namespaced=False)
DEPLOYMENTS = Resource("apps/v1", "Deployment", "deployments")
REPLICA_SETS = Resource("apps/v1", "ReplicaSet", "replicasets")
STATEFUL_SETS = Resource("apps/v1", "StatefulSet", "statefulsets")
DAEMON_SETS = Resource("apps/v1", "DaemonSet", "daemonsets")
LEASES = Resource("coordination.k8s.io/v1", "Lease", "leases")
CRDS = Resource(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
    namespaced=False,
)

CLUSTERS = Resource("cluster.karmada.io/v1alpha1", "Cluster", "clusters", namespaced=False)
_WORK_API = "work.karmada.io/v1alpha2"
BINDINGS = Resource(_WORK_API, "ResourceBinding", "resourcebindings")
CLUSTER_BINDINGS = Resource(
    _WORK_API, "ClusterResourceBinding", "clusterresourcebindings", namespaced=False
)
_POLICY_API = "policy.karmada.io/v1alpha1"
POLICIES = Resource(_POLICY_API, "PropagationPolicy", "propagationpolicies")
CLUSTER_POLICIES = Resource(
    _POLICY_API, "ClusterPropagationPolicy", "clusterpropagationpolicies", namespaced=False
)
OVERRIDE_POLICIES = Resource(_POLICY_API, "OverridePolicy", "overridepolicies")
CLUSTER_OVERRIDE_POLICIES = Resource(
    _POLICY_API, "ClusterOverridePolicy", "clusteroverridepolicies", namespaced=False
)
TAINT_POLICIES = Resource(
    _POLICY_API, "ClusterTaintPolicy", "clustertaintpolicies", namespaced=False
)
