"""Short ways to write policies, and the resources that they select."""

import msgspec

from restow.model.policy import Policy
from restow.model.view import convert, decode
from restow.policy.overrides.apply import apply_rules, rules_for
from restow.policy.overrides.budget import WorkLimit
from restow.policy.ownership import claim_marks
from restow.policy.selection import Selectable

DEPLOYMENT = {"apiVersion": "apps/v1", "kind": "Deployment"}
BY_NAME = DEPLOYMENT | {"name": "web", "namespace": "shop"}
BY_LABELS = DEPLOYMENT | {"labelSelector": {"matchLabels": {"app": "web"}}}


def policy_tree(name, selector=BY_NAME, namespace="shop", **spec):
    return {
        "apiVersion": "policy.karmada.io/v1alpha1",
        "kind": "PropagationPolicy" if namespace else "ClusterPropagationPolicy",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "resourceSelectors": selector if isinstance(selector, list) else [selector],
            **spec,
        },
    }


def policy(name, selector=BY_NAME, namespace="shop", uid="", **spec):
    tree = policy_tree(name, selector, namespace, **spec)
    tree["metadata"]["uid"] = uid or f"uid-{namespace}-{name}"
    return convert(tree, Policy)


def web(claimed_by=None, namespace="shop"):
    marks = claim_marks(claimed_by)
    labels = {"app": "web"} | marks["labels"]
    return Selectable("apps/v1", "Deployment", namespace, "web", labels, marks["annotations"])


def deployment(name="web", replicas=4, namespace="shop", image="web:1", **pod):
    container = {"name": "app", "image": image, "resources": {"requests": {"cpu": "1"}}}
    return DEPLOYMENT | {
        "metadata": {"name": name, "namespace": namespace, "labels": {"app": name}},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"containers": [container], **pod},
            },
        },
    }


def override(tree, policies, cluster):
    rules = rules_for(policies, cluster)
    return (
        decode(apply_rules(msgspec.json.encode(tree), rules, WorkLimit()), dict) if rules else tree
    )
