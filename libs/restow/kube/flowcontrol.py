"""API Priority and Fairness objects, and the FlowSchema of Restow's own service accounts."""

from collections.abc import Sequence

from restow.kube.resources import Resource
from restow.model.view import Tree

_API = "flowcontrol.apiserver.k8s.io/v1"
SCHEMAS = Resource(_API, "FlowSchema", "flowschemas", namespaced=False)
LEVELS = Resource(
    _API, "PriorityLevelConfiguration", "prioritylevelconfigurations", namespaced=False
)


def restow_schema(namespace: str) -> Tree:
    """Keeps Restow, whose accounts are in `namespace`, out of the queues that tenants can fill."""
    return {"metadata": {"name": "restow"}, "spec": platform_spec([account(namespace)])}


def platform_spec(subjects: Sequence[Tree]) -> Tree:
    """A FlowSchema spec that matches after Kubernetes' own (up to 900) and before any tenant's."""
    return schema_spec("workload-high", 1000, subjects)


def schema_spec(
    level: str, precedence: int, subjects: Sequence[Tree], namespaces: Sequence[str] | None = None
) -> Tree:
    """A FlowSchema spec for the subjects' requests in `namespaces`, or all. Each user is a flow.

    The spec is written as the API server stores it, so that the two can be compared.
    """
    anything = {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]}
    rule: Tree = {"subjects": list(subjects)}
    if namespaces is None:
        rule["resourceRules"] = [anything | {"clusterScope": True, "namespaces": ["*"]}]
        rule["nonResourceRules"] = [{"verbs": ["*"], "nonResourceURLs": ["*"]}]
    else:
        rule["resourceRules"] = [anything | {"namespaces": list(namespaces)}]
    return {
        "priorityLevelConfiguration": {"name": level},
        "matchingPrecedence": precedence,
        "distinguisherMethod": {"type": "ByUser"},
        "rules": [rule],
    }


def account(namespace: str, name: str = "*") -> Tree:
    return {"kind": "ServiceAccount", "serviceAccount": {"namespace": namespace, "name": name}}
