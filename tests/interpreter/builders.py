from restow.interpreter.builtin.kinds import KINDS
from restow.interpreter.customizations import FIELDS, Customization
from restow.model.binding import Binding
from restow.model.state import STATE_ANNOTATION, Cause, Move, State, write_state
from restow.model.view import convert

WIDGET = {"apiVersion": "example.com/v1", "kind": "Widget"}
CLONE_SET = {"apiVersion": "apps.kruise.io/v1alpha1", "kind": "CloneSet"}


def widget(**fields):
    return {**WIDGET, "metadata": {"name": "w", "namespace": "shop"}, **fields}


def customization_tree(name="widgets", target=WIDGET, **bodies):
    """Each keyword is an operation, with the body of `function OPERATION(obj, other)`."""
    field_of = {operation.value: field for field, operation in FIELDS.items()}
    rules = {
        field_of[operation]: {"luaScript": f"function {operation}(obj, other)\n{body}\nend"}
        for operation, body in bodies.items()
    }
    return {
        "apiVersion": "config.karmada.io/v1alpha1",
        "kind": "ResourceInterpreterCustomization",
        "metadata": {"name": name},
        "spec": {
            "target": {"apiVersion": target["apiVersion"], "kind": target["kind"]},
            "customizations": rules,
        },
    }


def customization(name="widgets", target=WIDGET, **bodies):
    return convert(customization_tree(name, target, **bodies), Customization)


def pod_template(labels=None, **requests):
    container = {"name": "main", "image": "app", "resources": {"requests": requests}}
    return {"metadata": {"labels": labels or {"app": "web"}}, "spec": {"containers": [container]}}


def definition(target, plural, scale=None):
    """A CRD that takes any fields. `scale` is the path of its replica count."""
    group, version = target["apiVersion"].split("/")
    subresources = {"status": {}}
    if scale:
        subresources["scale"] = {
            "specReplicasPath": scale,
            "statusReplicasPath": ".status.replicas",
        }
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": target["kind"], "plural": plural},
            "versions": [
                {
                    "name": version,
                    "served": True,
                    "storage": True,
                    "schema": {"openAPIV3Schema": schema},
                    "subresources": subresources,
                }
            ],
        },
    }


def built_in(kind, **fields):
    api_version = max(target.api_version for target in KINDS if target.kind == kind)
    metadata = {"name": "web", "namespace": "shop", "generation": 2}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def members(*statuses):
    """A binding's aggregatedStatus, of members m1, m2 and so on."""
    return [{"clusterName": f"m{n}", "status": status} for n, status in enumerate(statuses, 1)]


def entry(member, status, healthy=False):
    health = "Healthy" if healthy else "Unhealthy"
    return {"clusterName": member, "applied": True, "health": health, "status": status}


def binding(replicas=0, type="Divided", move=None, **shares):
    """`move` is the origin and the target of one that is under way."""
    annotations = {}
    if move:
        state = State(move=Move(Cause.REBALANCE, move[1], move[0], 0, 0))
        annotations = {STATE_ANNOTATION: write_state(state)}
    spec = {
        "resource": WIDGET | {"name": "w"},
        "replicas": replicas,
        "clusters": [{"name": name, "replicas": share} for name, share in shares.items()],
        "placement": {"replicaScheduling": {"replicaSchedulingType": type}},
    }
    return convert({"metadata": {"annotations": annotations}, "spec": spec}, Binding)
