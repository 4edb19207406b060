"""The kinds that a standalone hub serves, as CustomResourceDefinitions."""

from dataclasses import dataclass, field

from restow.admin.schemas import bindings, clusters, customizations, policies
from restow.admin.schemas.parts import record, text
from restow.admin.strictness import guards, opened
from restow.interpreter.hub import CUSTOMIZATIONS
from restow.kube import resources
from restow.model.meta import group_of
from restow.model.view import Tree

OURS = {"app.kubernetes.io/managed-by": "restow"}


@dataclass(frozen=True, slots=True)
class HubApi:
    resource: resources.Resource
    spec: Tree
    status: Tree | None = None
    short_name: str = ""
    columns: dict[str, str] = field(default_factory=dict)
    """The JSONPath of each column of `kubectl get`."""

    def manifests(self, *, guarded: bool) -> list[Tree]:
        """With `guarded`, a policy's misspelt fields are refused whatever client sends them."""
        if not (guarded and self.resource.api_version == resources.POLICIES.api_version):
            return [self._definition(self.spec)]
        return [*guards(self.resource, self.spec, OURS), self._definition(opened(self.spec))]

    def _definition(self, spec: Tree) -> Tree:
        resource = self.resource
        parts = {"spec": spec} | ({"status": self.status} if self.status else {})
        columns = [
            {"name": name, "jsonPath": path, "type": _COLUMN_TYPES.get(name, "string")}
            for name, path in (self.columns | {"Age": ".metadata.creationTimestamp"}).items()
        ]
        schema = record(
            spec["description"],
            ["spec"],
            apiVersion=text(),
            kind=text(),
            metadata={"type": "object"},
            **parts,
        )
        version = {
            "name": resource.api_version.rpartition("/")[2],
            "served": True,
            "storage": True,
            "subresources": {"status": {}} if self.status else {},
            "additionalPrinterColumns": columns,
            "schema": {"openAPIV3Schema": schema},
        }
        return {
            "apiVersion": resources.CRDS.api_version,
            "kind": resources.CRDS.kind,
            "metadata": {"name": str(resource), "labels": OURS},
            "spec": {
                "group": group_of(resource.api_version),
                "scope": "Namespaced" if resource.namespaced else "Cluster",
                "names": {
                    "kind": resource.kind,
                    "plural": resource.plural,
                    "shortNames": self.short_name.split(),
                    "categories": ["restow"],
                },
                "versions": [version],
            },
        }


def _condition(type: str) -> str:
    return f'.status.conditions[?(@.type=="{type}")].status'


_COLUMN_TYPES = {"Age": "date", "Replicas": "integer", "Priority": "integer", "Nodes": "integer"}
_BINDING_COLUMNS = {
    "Replicas": ".spec.replicas",
    "Scheduled": _condition("Scheduled"),
    "FullyApplied": _condition("FullyApplied"),
    "Healthy": _condition("Healthy"),
}
_POLICY_COLUMNS = {"Priority": ".spec.priority", "Preemption": ".spec.preemption"}
_CLUSTER_COLUMNS = {
    "Ready": _condition("Ready"),
    "Version": ".status.kubernetesVersion",
    "Nodes": ".status.nodeSummary.readyNum",
}
_TARGET_COLUMNS = {"Target-Version": ".spec.target.apiVersion", "Target-Kind": ".spec.target.kind"}

HUB_APIS = (
    HubApi(resources.CLUSTERS, clusters.SPEC, clusters.STATUS, "", _CLUSTER_COLUMNS),
    HubApi(resources.BINDINGS, bindings.SPEC, bindings.STATUS, "rb", _BINDING_COLUMNS),
    HubApi(resources.CLUSTER_BINDINGS, bindings.SPEC, bindings.STATUS, "crb", _BINDING_COLUMNS),
    HubApi(resources.POLICIES, policies.PROPAGATION, None, "pp", _POLICY_COLUMNS),
    HubApi(resources.CLUSTER_POLICIES, policies.CLUSTER_PROPAGATION, None, "cpp", _POLICY_COLUMNS),
    HubApi(resources.OVERRIDE_POLICIES, policies.OVERRIDE, None, "op"),
    HubApi(resources.CLUSTER_OVERRIDE_POLICIES, policies.OVERRIDE, None, "cop"),
    HubApi(resources.TAINT_POLICIES, policies.TAINTING),
    HubApi(CUSTOMIZATIONS, customizations.SPEC, None, "ric", _TARGET_COLUMNS),
)
