"""What kubectl learns from the hub's Deployment or StatefulSet."""

import asyncio
import json

import pytest

from restow.kube.discovery import discover
from restow.sandbox.programs import programs_folder
from tests.interpreter.builders import binding, built_in, entry, pod_template

WORKLOAD = {"selector": {"matchLabels": {"app": "web"}}, "template": pod_template()}
TIMED_OUT = {
    "type": "Progressing",
    "status": "False",
    "reason": "ProgressDeadlineExceeded",
    "message": "web-5d8 has timed out",
}
REFUSED = {"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": "quota"}


def member(name, share, available, *conditions, pods=None, seen=1, **more):
    pods = share if pods is None else pods
    status = {
        "replicas": pods,
        "updatedReplicas": pods,
        "readyReplicas": available,
        "availableReplicas": available,
        "conditions": list(conditions),
        "generation": 1,
        "observedGeneration": 1,
        "resourceTemplateGeneration": seen,
    }
    return entry(name, status | more, healthy=available >= share)


def conditions(tree):
    return {each["type"]: each for each in tree["status"]["conditions"]}


def web(replicas=4, **spec):
    tree = built_in("Deployment", spec={"replicas": replicas, **spec})
    tree["metadata"]["generation"] = 1
    return tree


DIVIDED = binding(4, m1=2, m2=2)
DUPLICATED = binding(4, "Duplicated", m1=4, m2=4)
MOVE = ({"m1": 4}, {"m2": 4})


@pytest.mark.parametrize(
    ("placed", "items", "cause"),
    [
        (DIVIDED, [member("m1", 2, 2), member("m2", 2, 2)], None),
        (DIVIDED, [member("m1", 2, 2), member("m2", 2, 1)], None),
        (DIVIDED, [member("m1", 2, 2), member("m2", 2, 0)], "m2: not all its replicas"),
        (DIVIDED, [member("m1", 2, 2), entry("m2", None)], "m2: it has not reported yet"),
        (binding(4, m1=2), [member("m1", 2, 2)], "only 2 of 4 replicas have a cluster"),
        (binding(4), [], "only 0 of 4 replicas have a cluster"),
        (binding(4, m1=4, m2=4, move=MOVE), [member("m1", 4, 4), entry("m2", None)], None),
        (DUPLICATED, [member("m1", 4, 4), member("m2", 4, 3)], None),
        (DUPLICATED, [member("m1", 4, 4), member("m2", 4, 0)], "m2: not all its replicas"),
        (DUPLICATED, [member("m1", 4, 4), member("m2", 1, 1)], None),  # an override gives m2 one
        (
            binding(4, "Duplicated", m1=4, m2=4, move=MOVE),
            [member("m1", 4, 4), member("m2", 4, 0)],
            None,
        ),
    ],
)
async def test_available_is_about_the_whole_fleet(interpreter, placed, items, cause):
    available = conditions(await interpreter.aggregate_status(web(), items, placed))["Available"]
    assert available["status"] == ("False" if cause else "True")
    assert (cause or "has the Deployment's minimum") in available["message"]


@pytest.mark.parametrize(
    ("strategy", "least"),
    [
        ({}, 6),
        ({"type": "Recreate"}, 8),
        ({"rollingUpdate": {"maxUnavailable": 5}}, 3),
        ({"rollingUpdate": {"maxUnavailable": "10%"}}, 8),
        ({"rollingUpdate": {"maxUnavailable": "10%", "maxSurge": 0}}, 7),
    ],
)
async def test_the_minimum_follows_the_strategy(interpreter, strategy, least):
    for count, expected in ((least - 1, "False"), (least, "True")):
        hub = await interpreter.aggregate_status(
            web(8, strategy=strategy), [member("m1", 8, count)], binding(8, m1=8)
        )
        assert conditions(hub)["Available"]["status"] == expected


async def test_a_members_failures_reach_the_hub_and_leave_it(interpreter):
    failing = [member("m1", 2, 2), member("m2", 2, 0, TIMED_OUT, REFUSED)]
    hub = await interpreter.aggregate_status(web(), failing, DIVIDED)
    assert conditions(hub)["Progressing"]["message"] == "m2: web-5d8 has timed out"
    assert conditions(hub)["ReplicaFailure"]["message"] == "m2: quota"

    hub = await interpreter.aggregate_status(hub, [failing[0], member("m2", 2, 2)], DIVIDED)
    reasons = [each["reason"] for each in hub["status"]["conditions"]]
    assert reasons == ["MinimumReplicasAvailable", "NewReplicaSetAvailable"]


async def test_the_deadline_of_an_earlier_rollout_does_not_fail_the_next(interpreter):
    hub = web()
    hub["metadata"]["generation"] = 2
    items = [member("m1", 2, 2, seen=2), member("m2", 2, 0, TIMED_OUT, seen=1)]
    hub = await interpreter.aggregate_status(hub, items, DIVIDED)
    assert conditions(hub)["Progressing"]["reason"] == "ReplicaSetUpdated"


async def test_times_alone_change_neither_the_binding_nor_the_hub(interpreter):
    def there(time):
        condition = TIMED_OUT | {"lastUpdateTime": time, "lastTransitionTime": time}
        return built_in("Deployment", status={"conditions": [condition]})

    early, late = "2026-03-01T12:00:00Z", "2026-03-01T13:00:00Z"
    reflected = await interpreter.reflect_status(there(early))
    assert await interpreter.reflect_status(there(late)) == reflected

    hub = await interpreter.aggregate_status(web(), [entry("m1", reflected)], DIVIDED)
    for each in hub["status"]["conditions"]:
        each |= {"lastUpdateTime": early, "lastTransitionTime": early}
    assert await interpreter.aggregate_status(hub, [entry("m1", reflected)], DIVIDED) == hub


HALF_WAY = {"currentRevision": "a", "updateRevision": "b", "updatedReplicas": 1}
DONE = {"currentRevision": "b", "updateRevision": "b"}


@pytest.mark.parametrize(
    ("kind", "placed", "items", "says"),
    [
        ("Deployment", DIVIDED, [member("m1", 2, 2), member("m2", 2, 2)], "successfully rolled"),
        ("Deployment", DIVIDED, [member("m1", 2, 2), member("m2", 2, 1)], "Waiting"),
        ("Deployment", DIVIDED, [entry("m1", None), member("m2", 2, 0, TIMED_OUT)], "deadline"),
        ("Deployment", DUPLICATED, [member("m1", 4, 4), member("m2", 4, 4)], "successfully rolled"),
        ("Deployment", DUPLICATED, [member("m1", 4, 4), member("m2", 4, 0, pods=0)], "Waiting"),
        ("StatefulSet", DUPLICATED, [member("m1", 4, 4), member("m2", 4, 0)], "Waiting"),
        (
            "StatefulSet",
            DIVIDED,
            [member("m1", 2, 2, **DONE), member("m2", 2, 2, **HALF_WAY)],
            "waiting",
        ),
        (
            "StatefulSet",
            DIVIDED,
            [member("m1", 2, 2, **DONE), member("m2", 2, 2, **DONE)],
            "complete",
        ),
    ],
)
async def test_kubectl_rollout_status_is_told_the_truth(
    interpreter, apiserver, namespace, tmp_path, kind, placed, items, says
):
    spec = WORKLOAD | {"replicas": 4}
    if kind == "StatefulSet":
        spec["updateStrategy"] = {"type": "RollingUpdate"}
    tree = built_in(kind, spec=spec) | {"metadata": {"name": "web", "namespace": namespace}}
    resource = (await discover(apiserver.api)).kinds["apps/v1", kind].resource
    stored = json.loads(await apiserver.api.create(resource, tree))
    await apiserver.api.replace(
        resource, await interpreter.aggregate_status(stored, items, placed), "status"
    )

    kubectl = await asyncio.create_subprocess_exec(
        programs_folder() / "kubectl",
        *(f"--kubeconfig={apiserver.kubeconfig}", f"--cache-dir={tmp_path}", "-n", namespace),
        *("rollout", "status", f"{kind}/web", "--watch=false"),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output = (await kubectl.communicate())[0].decode()

    assert (says in output, kubectl.returncode) == (True, int(says == "deadline")), output
