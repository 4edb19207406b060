"""No field that a real API server fills in makes an override of a file's resource fail."""

import json

import pytest

from restow.interpreter.builtin.kinds import strip
from restow.interpreter.interpreter import Interpreter
from restow.kube.discovery import discover
from restow.model.cluster import Cluster
from restow.model.errors import InputError
from restow.model.policy import OverridePolicy
from restow.model.view import convert
from restow.planner.overlay import as_stored
from tests.policy.builders import override

FIELD = {"fieldRef": {"fieldPath": "metadata.name"}}
CONTAINER = {
    "name": "app",
    "image": "app",
    "ports": [{"containerPort": 80}],
    "env": [
        {"name": "A", "valueFrom": FIELD},
        {"name": "B", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}},
    ],
    "resources": {"limits": {"cpu": "1"}},
    "livenessProbe": {"httpGet": {"port": 80}},
    "readinessProbe": {"grpc": {"port": 80}},
    "lifecycle": {"preStop": {"httpGet": {"port": 80}}},
}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
SOURCES = [
    {},
    {"configMap": {"name": "a"}},
    {"secret": {"secretName": "a"}},
    {"hostPath": {"path": "/a"}},
    {"downwardAPI": {"items": [{"path": "a"} | FIELD]}},
    {"projected": {"sources": [{"serviceAccountToken": {"path": "a"}}]}},
    {"ephemeral": {"volumeClaimTemplate": {"spec": CLAIM}}},
]
POD = {
    "containers": [CONTAINER],
    "serviceAccountName": "a",
    "volumes": [{"name": f"v{number}"} | source for number, source in enumerate(SOURCES)],
}
LABELS = {"app": "a"}
PODS = {
    "selector": {"matchLabels": LABELS},
    "template": {"metadata": {"labels": LABELS}, "spec": POD},
}
JOB = {"template": {"spec": POD | {"restartPolicy": "Never"}}}
TARGET = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}
BINDING = {
    "roleRef": {"kind": "ClusterRole", "name": "a"},
    "subjects": [{"kind": "User", "name": "a"}],
}
SAMPLES = {
    "apps/v1 Deployment": {"spec": PODS},
    "apps/v1 DaemonSet": {"spec": PODS},
    "apps/v1 ReplicaSet": {"spec": PODS},
    "apps/v1 StatefulSet": {
        "spec": PODS | {"volumeClaimTemplates": [{"metadata": {"name": "a"}, "spec": CLAIM}]}
    },
    "batch/v1 Job": {"spec": JOB},
    "batch/v1 CronJob": {"spec": {"schedule": "* * * * *", "jobTemplate": {"spec": JOB}}},
    "v1 Pod": {"spec": POD},
    "v1 Service": {"spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}},
    "v1 Secret": {"stringData": {"a": "b"}},
    "v1 Namespace": {},
    "v1 PersistentVolumeClaim": {"spec": CLAIM},
    "v1 PersistentVolume": {
        "spec": {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}} | SOURCES[3]
    },
    "autoscaling/v2 HorizontalPodAutoscaler": {
        "spec": {"scaleTargetRef": TARGET, "maxReplicas": 2, "behavior": {}}
    },
    "networking.k8s.io/v1 NetworkPolicy": {"spec": {"ingress": [{"ports": [{"port": 80}]}]}},
    "rbac.authorization.k8s.io/v1 RoleBinding": BINDING,
}


def pointers(value, at=""):
    children = value.items() if isinstance(value, dict) else ()
    for step, child in enumerate(value) if isinstance(value, list) else children:
        yield (pointer := f"{at}/{str(step).replace('/', '~1')}")
        yield from pointers(child, pointer)


@pytest.mark.parametrize("sample", SAMPLES)
async def test_an_override_may_name_each_field_of_the_stored_object(apiserver, namespace, sample):
    api_version, kind = sample.split()
    resource = (await discover(apiserver.api)).kinds[api_version, kind].resource
    home = namespace if resource.namespaced else ""
    metadata = {"name": "a"} | ({"namespace": home} if home else {})
    written = {"apiVersion": api_version, "kind": kind, "metadata": metadata} | SAMPLES[sample]
    body, query = json.dumps(written).encode(), {"dryRun": "All"}
    raw = await apiserver.api.request("POST", resource.collection(home), query=query, body=body)
    added = set(pointers(strip(json.loads(raw)))) - set(pointers(written))

    failing = []
    async with Interpreter() as interpreter:
        for path in sorted(added):
            spec = {"overriders": {"plaintext": [{"operator": "remove", "path": path}]}}
            stored = as_stored(written, [convert({"spec": spec}, OverridePolicy)], interpreter)
            try:
                override(stored.tree, stored.policies, Cluster())
            except InputError:
                failing.append(path)
            failing += stored.unchecked

    assert (bool(added), failing) == (True, [])
