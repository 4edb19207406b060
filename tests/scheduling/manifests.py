"""Workloads and policies as users write them."""

from tests.scheduling.builders import DYNAMIC


def deployment(name, replicas, cpu="1"):
    container = {"name": "main", "image": "main", "resources": {"requests": {"cpu": cpu}}}
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": template,
        },
    }


def policy(policy_name, placement=DYNAMIC, name=None, annotations=None, **spec):
    """It selects the Deployment called `name`, or else every one."""
    selector = {"apiVersion": "apps/v1", "kind": "Deployment"} | ({"name": name} if name else {})
    return {
        "apiVersion": "policy.karmada.io/v1alpha1",
        "kind": "PropagationPolicy",
        "metadata": {"name": policy_name, "namespace": "default", "annotations": annotations or {}},
        "spec": {"resourceSelectors": [selector], "placement": placement, **spec},
    }
