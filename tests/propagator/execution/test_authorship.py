"""However a resource was written to the hub, what is sent is what its author wrote."""

import json

import pytest

from restow.interpreter.builtin.defaults import DEFAULTS
from restow.interpreter.builtin.kinds import strip
from restow.interpreter.operations import ApiKind
from restow.kube.discovery import discover
from restow.kube.resources import SECRETS, SERVICES
from restow.model.view import decode
from restow.propagator.execution.authorship import unwritten, without
from restow.propagator.objects import body
from restow.propagator.rendering import LAST_APPLIED

PROBE = {"httpGet": {"port": 80}}
CONTAINERS = [
    {"name": "a", "image": "registry.example:5000/a", "readinessProbe": PROBE},
    {"name": "b", "image": "b:1", "imagePullPolicy": "Always", "livenessProbe": PROBE},
]
VOLUMES = [{"name": "keys", "secret": {"secretName": "keys"}}, {"name": "tmp", "emptyDir": {}}]
POD = {"containers": CONTAINERS, "volumes": VOLUMES}
TEMPLATE = {"metadata": {"labels": {"app": "a"}}, "spec": POD}
RUNS = {"selector": {"matchLabels": {"app": "a"}}, "template": TEMPLATE}
ONCE = {"template": TEMPLATE | {"spec": POD | {"restartPolicy": "Never"}}}
JOB = ONCE | {"parallelism": 2, "completions": 2}
PORTS = [{"name": "a", "port": 80, "protocol": "TCP"}]
HOOK = {
    "name": "gate.example.invalid",
    "admissionReviewVersions": ["v1"],
    "sideEffects": "None",
    "clientConfig": {"url": "https://127.0.0.1:1/"},
}
GATHERING = {"clusterRoleSelectors": [{"matchLabels": {"a": "b"}}]}
SIZE = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
MANIFESTS = {
    "Deployment": {"spec": RUNS | {"replicas": 2, "revisionHistoryLimit": 3}},
    "StatefulSet": {"spec": RUNS | {"replicas": 2, "serviceName": "a"}},
    "DaemonSet": {"spec": RUNS},
    "Job": {"spec": JOB},
    "Pod": {"spec": POD},
    "Service": {"spec": {"type": "LoadBalancer", "externalTrafficPolicy": "Local", "ports": PORTS}},
    "PersistentVolumeClaim": {"spec": SIZE},
    "Secret": {},
    "ValidatingWebhookConfiguration": {"webhooks": [HOOK]},
    "MutatingWebhookConfiguration": {"webhooks": [HOOK]},
    "ClusterRole": {"aggregationRule": GATHERING},
}


def sent(stored):
    tree = strip(stored)
    return without(tree, tree, unwritten(stored, DEFAULTS[ApiKind.of(stored)]))


async def written(stage, resource, manifest, way):
    """As kubectl create and Helm 3 write, as kubectl apply does, or as server-side apply does."""
    api, metadata = stage.fleet.hub.api, stage.key(resource, f"{stage.namespace}-{way}")._asdict()
    if way == "client-side":
        metadata["annotations"] = {LAST_APPLIED: json.dumps(manifest)}
    write = api.apply if way == "server-side" else api.create
    return decode(await write(resource, manifest | {"metadata": metadata}), dict)


@pytest.mark.parametrize("way", ["create", "client-side", "server-side"])
async def test_nothing_is_sent_that_the_hub_defaulted_or_allocated(stage, way):
    served = (await discover(stage.fleet.hub.api)).kinds
    resources = {target.kind: served[target].resource for target in DEFAULTS}

    for kind, manifest in MANIFESTS.items():
        tree = sent(await written(stage, resources[kind], manifest, way))

        assert body(tree) == manifest, kind
        assert tree["metadata"].get("annotations", {}).keys() <= {LAST_APPLIED}, kind


@pytest.mark.parametrize(
    ("way", "is_sent"), [("create", False), ("client-side", True), ("server-side", True)]
)
async def test_a_default_value_that_was_applied_is_sent(stage, way, is_sent):
    spec = {"ports": PORTS, "sessionAffinity": "None", "ipFamilies": ["IPv4"]}

    tree = sent(await written(stage, SERVICES, {"spec": spec}, way))

    assert ("sessionAffinity" in tree["spec"]) == is_sent
    assert tree["spec"]["ipFamilies"] == ["IPv4"]


async def test_a_secret_that_was_applied_as_string_data_is_sent(stage):
    stored = await written(stage, SECRETS, {"stringData": {"key": "hi"}}, "server-side")

    assert body(sent(stored)) == {"data": {"key": "aGk="}}


async def test_a_resource_without_managed_fields_is_sent_with_all_but_known_defaults(stage):
    stored = await written(stage, SERVICES, {"spec": {"ports": PORTS}}, "create")
    del stored["metadata"]["managedFields"]

    assert sent(stored)["spec"].keys() == {"ports", "ipFamilies", "ipFamilyPolicy"}
