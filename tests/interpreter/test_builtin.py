import copy

import pytest

from restow.interpreter import pods
from restow.interpreter.builtin.kinds import strip
from restow.interpreter.operations import Dependency, InterpretError
from tests.interpreter.builders import built_in, members, pod_template


async def test_a_deployment_has_its_count_template_and_requirements(interpreter):
    template = pod_template(cpu="1500m", memory="1Gi")
    template["spec"]["nodeSelector"] = {"disk": "ssd"}
    spec = {"replicas": 9, "selector": {"matchLabels": {"app": "web"}}, "template": template}

    found = await interpreter.replicas(built_in("Deployment", spec=spec))

    assert (found.count, found.template) == (9, template)
    assert found.requirements == {
        "nodeClaim": {"nodeSelector": {"disk": "ssd"}},
        "resourceRequest": {"cpu": "1500m", "memory": "1Gi"},
    }


@pytest.mark.parametrize(
    ("kind", "spec", "count"),
    [
        ("Deployment", {}, 1),
        ("StatefulSet", {"replicas": 0}, 0),
        ("ReplicaSet", {"replicas": 3}, 3),
        ("Job", {"parallelism": 5}, 5),
        ("Job", {"parallelism": 5, "completions": 2}, 2),
        ("Pod", {}, 1),
        ("DaemonSet", {}, None),
        ("Service", {}, None),
    ],
)
async def test_replicas_by_kind(interpreter, kind, spec, count):
    found = await interpreter.replicas(built_in(kind, spec=spec))
    assert (found and found.count) == count


async def test_a_jobs_template_has_the_labels_that_its_pods_get_in_any_member(interpreter):
    uid = {"batch.kubernetes.io/controller-uid": "of-the-hub"}
    template = pod_template({"job-name": "web", **uid})
    job = built_in("Job", spec={"selector": {"matchLabels": uid}, "template": template})
    assert (await interpreter.replicas(job)).template == pod_template({"job-name": "web"})


def test_requirements_count_sidecars_init_containers_limits_and_overhead():
    spec = {
        "initContainers": [
            {"restartPolicy": "Always", "resources": {"requests": {"cpu": "1"}}},
            {"resources": {"requests": {"cpu": "4"}}},
        ],
        "containers": [{"resources": {"limits": {"cpu": "2", "memory": "1Gi"}}}],
        "overhead": {"cpu": "100m"},
    }
    expected = {"resourceRequest": {"cpu": "5100m", "memory": "1Gi"}}
    assert pods.requirements({"spec": spec}) == expected


@pytest.mark.parametrize(("kind", "field"), [("Deployment", "replicas"), ("Job", "parallelism")])
async def test_revising_leaves_the_original_alone(interpreter, kind, field):
    tree = built_in(kind, spec={field: 9})
    assert (await interpreter.revise(tree, 4))["spec"] == {field: 4}
    assert tree["spec"] == {field: 9}


async def test_a_wrong_type_is_an_error_that_names_the_field(interpreter):
    with pytest.raises(InterpretError, match=r"GetReplicas of Deployment: spec\.replicas: 'two'"):
        await interpreter.replicas(built_in("Deployment", spec={"replicas": "two"}))


async def test_members_own_the_count_under_the_retain_label(interpreter):
    desired = built_in("StatefulSet", spec={"replicas": 2})
    observed = built_in("StatefulSet", spec={"replicas": 7})
    assert (await interpreter.retain(desired, observed))["spec"] == {"replicas": 2}
    desired["metadata"]["labels"] = {"resourcetemplate.karmada.io/retain-replicas": "true"}
    assert (await interpreter.retain(desired, observed))["spec"] == {"replicas": 7}


BOUND = {"annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}}
TOKEN = {"type": "kubernetes.io/service-account-token"}


@pytest.mark.parametrize(
    ("kind", "fields", "field", "expected"),
    [
        ("Service", {"spec": {"clusterIP": "10.0.0.7", "clusterIPs": ["10.0.0.7"]}}, "spec", {}),
        ("Service", {"spec": {"clusterIP": "None"}}, "spec", {"clusterIP": "None"}),
        ("Job", {"spec": {"selector": {}, "ttlSecondsAfterFinished": 5}}, "spec", {}),
        (
            "Job",
            {"spec": {"manualSelector": True, "selector": {"matchLabels": {"a": "b"}}}},
            "spec",
            {"manualSelector": True, "selector": {"matchLabels": {"a": "b"}}},
        ),
        ("PersistentVolumeClaim", {"metadata": BOUND, "spec": {"volumeName": "v"}}, "spec", {}),
        ("PersistentVolumeClaim", {"spec": {"volumeName": "nfs"}}, "spec", {"volumeName": "nfs"}),
        (
            "PersistentVolume",
            {"spec": {"claimRef": {"name": "c", "uid": "1"}}},
            "spec",
            {"claimRef": {"name": "c"}},
        ),
        (
            "ServiceAccount",
            {"secrets": [{"name": "web-token-x"}, {"name": "b"}]},
            "secrets",
            [{"name": "b"}],
        ),
        ("Secret", {**TOKEN, "data": {"token": "aGk="}}, "data", None),
        ("Secret", {"data": {"token": "aGk="}}, "data", {"token": "aGk="}),
        (
            "Deployment",
            {"metadata": {"name": "a", "uid": "1", "finalizers": ["f"]}},
            "metadata",
            {"name": "a"},
        ),
        ("Deployment", {"status": {"replicas": 1}}, "status", None),
    ],
)
def test_only_what_a_cluster_assigned_is_stripped(kind, fields, field, expected):
    tree = built_in(kind, **fields)
    before = copy.deepcopy(tree)
    assert strip(tree).get(field) == expected
    assert tree == before


@pytest.mark.parametrize(
    ("kind", "desired", "observed", "expected"),
    [
        ("PersistentVolumeClaim", {}, {"spec": {"volumeName": "v"}}, {"spec": {"volumeName": "v"}}),
        ("Secret", TOKEN, {"data": {"token": "aGk="}}, {**TOKEN, "data": {"token": "aGk="}}),
        ("Secret", {"data": {"a": "bmV3"}}, {"data": {"a": "b2xk"}}, {"data": {"a": "bmV3"}}),
        (
            "ServiceAccount",
            {"secrets": [{"name": "a"}]},
            {"secrets": [{"name": "b"}, {"name": "a"}]},
            {"secrets": [{"name": "a"}, {"name": "b"}]},
        ),
        (
            "Pod",
            {"spec": {"containers": [{"name": "a", "image": "new"}]}},
            {
                "spec": {
                    "nodeName": "n",
                    "containers": [{"name": "a", "volumeMounts": [{"name": "t"}]}],
                }
            },
            {
                "spec": {
                    "nodeName": "n",
                    "containers": [{"name": "a", "image": "new", "volumeMounts": [{"name": "t"}]}],
                }
            },
        ),
    ],
)
async def test_what_a_member_assigned_is_retained(interpreter, kind, desired, observed, expected):
    retained = await interpreter.retain(built_in(kind, **desired), built_in(kind, **observed))
    assert retained == built_in(kind, **expected)


ROLLED_OUT = {"observedGeneration": 2, "updatedReplicas": 3, "availableReplicas": 3}
PARTITION = {"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": 2}}}


@pytest.mark.parametrize(
    ("kind", "spec", "status", "healthy"),
    [
        ("Deployment", {"replicas": 3}, ROLLED_OUT, True),
        ("Deployment", {"replicas": 3}, ROLLED_OUT | {"observedGeneration": 1}, False),
        ("Deployment", {"replicas": 3}, ROLLED_OUT | {"updatedReplicas": 2}, False),
        ("Deployment", {"replicas": 3}, ROLLED_OUT | {"availableReplicas": 2}, False),
        ("StatefulSet", PARTITION, ROLLED_OUT | {"updatedReplicas": 1}, True),
        ("StatefulSet", {"replicas": 3}, ROLLED_OUT | {"updatedReplicas": 1}, False),
        ("DaemonSet", {}, {"observedGeneration": 2, "desiredNumberScheduled": 1}, False),
        ("Service", {}, {}, True),
        ("Service", {"type": "LoadBalancer"}, {}, False),
        ("Ingress", {}, {"loadBalancer": {"ingress": [{"hostname": "a.example"}]}}, True),
        ("Pod", {}, {"phase": "Running"}, False),
        ("Pod", {}, {"phase": "Succeeded"}, True),
        ("PersistentVolumeClaim", {}, {"phase": "Bound"}, True),
        ("PodDisruptionBudget", {}, {"currentHealthy": 1, "desiredHealthy": 2}, False),
        ("CronJob", {}, {}, None),
    ],
)
async def test_health_by_kind(interpreter, kind, spec, status, healthy):
    assert await interpreter.healthy(built_in(kind, spec=spec, status=status)) is healthy


@pytest.mark.parametrize(("seen", "observed"), [("2", 2), ("1", 1)])
async def test_the_hub_observes_a_generation_once_all_members_have(interpreter, seen, observed):
    hub = built_in("Deployment", status={"observedGeneration": 1})
    reflected = []
    for made_from in ("2", seen):
        there = built_in("Deployment", status={"observedGeneration": 2, "readyReplicas": 3})
        there["metadata"]["annotations"] = {"resourcetemplate.karmada.io/generation": made_from}
        reflected.append(await interpreter.reflect_status(there))

    aggregated = await interpreter.aggregate_status(hub, members(*reflected))

    del aggregated["status"]["conditions"]
    assert aggregated["status"] == {"observedGeneration": observed, "readyReplicas": 6}


async def test_a_dependency_is_optional_only_if_every_reference_says_so(interpreter):
    references = [("flags", True), ("both", True), ("both", False)]
    sources = [{"configMapRef": {"name": name, "optional": is_it}} for name, is_it in references]
    pod = built_in("Pod", spec={"containers": [{"envFrom": sources}]})
    found = {each.name: each.optional for each in await interpreter.dependencies(pod)}
    assert found == {"flags": True, "both": False}


async def test_a_pod_template_depends_on_all_that_it_names(interpreter):
    container = {"env": [{"valueFrom": {"secretKeyRef": {"name": "key"}}}, {"value": "x"}]}
    spec = {
        "serviceAccountName": "robot",
        "containers": [container, container],
        "volumes": [
            {"projected": {"sources": [{"configMap": {"name": "settings"}}]}},
            {"persistentVolumeClaim": {"claimName": "shared"}},
            {"persistentVolumeClaim": {"claimName": "data"}},
        ],
    }
    claims = [{"metadata": {"name": "data"}}]
    tree = built_in(
        "StatefulSet", spec={"template": {"spec": spec}, "volumeClaimTemplates": claims}
    )

    assert await interpreter.dependencies(tree) == [
        Dependency("v1", "ConfigMap", "shop", "settings"),
        Dependency("v1", "PersistentVolumeClaim", "shop", "shared"),
        Dependency("v1", "Secret", "shop", "key"),
        Dependency("v1", "ServiceAccount", "shop", "robot"),
    ]
