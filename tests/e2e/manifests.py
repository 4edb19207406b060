"""Jobs and claims for stories on a whole fleet."""

from restow.kube.resources import Resource
from restow.sandbox.kubelet import FINISH_AFTER
from tests.descheduler.manifests import template

JOBS = Resource("batch/v1", "Job", "jobs")


def finishing_pod(name, lasts):
    return template(name, "10m", {FINISH_AFTER: lasts}, restartPolicy="Never")


def job(key, lasts="300ms", **spec):
    return {"metadata": key._asdict(), "spec": {"template": finishing_pod(key.name, lasts), **spec}}


def claim(key):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return {"metadata": key._asdict(), "spec": spec}


def selector(resource):
    return {"apiVersion": resource.api_version, "kind": resource.kind}


def conditions(tree):
    """An object's conditions, by type."""
    return {each["type"]: each for each in tree.get("status", {}).get("conditions") or []}


def has_condition(tree, type):
    return conditions(tree).get(type, {}).get("status") == "True"
