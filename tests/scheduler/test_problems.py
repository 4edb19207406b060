"""What is wrong in members shows in `status` and `explain`, whichever program reported it."""

# ruff: noqa: F811
import asyncio
import json

import pytest

from restow.cli.main import main
from restow.kube.discovery import discover
from restow.kube.resources import BINDINGS, CLUSTERS, CRDS, DEPLOYMENTS, OVERRIDE_POLICIES, Resource
from restow.model.meta import Key
from restow.model.state import STATE_ANNOTATION
from restow.rpc.v1 import scheduler_pb2 as pb
from restow.sandbox.processes import until
from restow.scheduling.fleet import KARMADA_FINALIZER
from tests.cli.test_plan_problems import HERD, definition, replacing, selecting
from tests.kube.proxy import proxying, refuse
from tests.scheduler.stage import DYNAMIC, binding, only
from tests.scheduler.test_explain import address, restow, stub  # noqa: F401
from tests.scheduler.test_jobs import run_job

HERDS = Resource("example.com/v1", "Herd", "herds", True)
HEALTHY = {"applied": True, "health": "Healthy"}


async def report(stage, name, *conditions, **members):
    entries = [{"clusterName": cluster} | entry for cluster, entry in members.items()]
    status = {"aggregatedStatus": entries} | ({"conditions": conditions} if conditions else {})
    await stage.api.patch(BINDINGS, stage.key(name), {"status": status}, subresource="status")


def condition(type, status, reason, message):
    since = {"lastTransitionTime": "2030-01-01T00:00:00Z"}
    return {"type": type, "status": status, "reason": reason, "message": message} | since


async def problems(restow, *flags):
    """By `status`, for each resource."""
    troubled = json.loads((await restow("status", "-o", "json", *flags))[1])["troubled"]
    return {one["name"]: [tuple(it.values()) for it in one["problems"]] for one in troubled}


async def define(stage, tree, resource):
    await stage.api.create(CRDS, tree)

    async def is_served():
        discovery = await discover(stage.api)
        return (resource.api_version, resource.kind) in discovery.kinds

    await until(is_served, f"the hub to serve {resource.kind}")


async def undefine(stage, tree):
    await stage.api.delete(CRDS, key := Key("", tree["metadata"]["name"]))

    async def is_gone():
        return await stage.api.find(CRDS, key) is None

    await until(is_gone, "the CRD to go")


async def test_an_unhealthy_workload_is_listed_with_its_conditions(stage, address, restow):
    stalled = condition("Progressing", "False", "ProgressDeadlineExceeded", "m2: it timed out")
    await stage.api.patch(
        DEPLOYMENTS,
        Key(stage.namespace, "web"),
        {"status": {"conditions": [stalled]}},
        subresource="status",
    )
    await report(stage, "web", m1=HEALTHY, m2=HEALTHY)
    assert await problems(restow) == {}

    await report(stage, "web", m1=HEALTHY, m2=HEALTHY | {"health": "Unhealthy", "status": {}})

    expected = [
        ("Unhealthy", ["m2"], "0 of 2 replicas are available"),
        ("Unhealthy", [], "Progressing=False (ProgressDeadlineExceeded) m2: it timed out"),
    ]
    for flags in ((), (f"--scheduler={address}",)):
        assert await problems(restow, *flags) == {"web": expected}
        explained = json.loads((await restow("explain", "deploy/web", "-o", "json", *flags))[1])
        assert [tuple(one.values()) for one in explained["problems"]] == expected
    assert "deployment/web Unhealthy m2 0 of 2 replicas" in (await restow("status"))[1]
    assert "Problem: Unhealthy in m2: 0 of 2" in (await restow("explain", "deploy/web"))[1]


async def test_each_kind_of_report_is_shown(stage, restow):
    await stage.cluster("m1", 10)
    await stage.cluster("m2", 10)
    await stage.summary("m2", 10, ready=False)
    strays = condition("Strays", "True", "Found", "Deployment old/web has no record on the hub")
    conditions = {"conditions": [condition("Ready", "True", "Ready", ""), strays]}
    await stage.api.patch(CLUSTERS, Key("", "m1"), {"status": conditions}, subresource="status")
    for name in ("dead", "refused", "needy", "evicting", "narrow", "unseen"):
        shares = [{"name": "m2" if name == "dead" else "m1", "replicas": 2}]
        await stage.bind(name, 2, clusters=shares)
    await report(stage, "dead", m2=HEALTHY)
    await report(stage, "refused", m1={"applied": False, "appliedMessage": "forbidden"})
    await report(stage, "needy", m1=HEALTHY | {"appliedMessage": "its Secret is the member's"})
    await report(stage, "evicting", condition("FullyApplied", "False", "Why", "why"), m1=HEALTHY)
    await report(stage, "narrow", m1=HEALTHY)
    state = {STATE_ANNOTATION: json.dumps({"version": 1, "spreadUnmet": True})}
    await stage.api.patch(BINDINGS, stage.key("narrow"), {"metadata": {"annotations": state}})

    found = await problems(restow)

    assert {name: [problem[:2] for problem in all] for name, all in found.items()} == {
        "dead": [("Unreachable", ["m2"])],
        "refused": [("NotApplied", ["m1"])],
        "needy": [("NotApplied", ["m1"])],
        "evicting": [("NotApplied", [])],
        "narrow": [("SpreadUnmet", [])],
        "unseen": [("NotApplied", ["m1"])],
    }
    assert found["needy"][0][2] == "its Secret is the member's"
    printed = (await restow("status"))[1]
    assert "\nm1: Strays: Deployment old/web has no record on the hub\n" in printed
    assert "\nm2: the cluster is not ready" in printed


async def test_a_rollout_is_unhealthy_only_once_its_conditions_say_so(stage, restow):
    async def rollout(progressing):
        conditions = [condition("Available", "True", "Enough", ""), progressing]
        key, status = Key(stage.namespace, "web"), {"status": {"conditions": conditions}}
        await stage.api.patch(DEPLOYMENTS, key, status, subresource="status")
        return [problem[:2] for problem in (await problems(restow))["web"]]

    await stage.cluster("m1", 10)
    await stage.deploy("web", 4)
    await stage.bind("web", 4, clusters=[{"name": "m1", "replicas": 4}])
    counts = {"replicas": 5, "updatedReplicas": 2, "readyReplicas": 3, "availableReplicas": 3}
    await report(stage, "web", m1=HEALTHY | {"health": "Unhealthy", "status": counts})

    assert await rollout(condition("Progressing", "True", "Updated", "")) == [
        ("RollingOut", ["m1"])
    ]
    stalled = condition("Progressing", "False", "ProgressDeadlineExceeded", "")
    assert await rollout(stalled) == [("Unhealthy", ["m1"]), ("Unhealthy", [])]


async def test_finished_work_does_not_need_its_cluster(stage, restow):
    await stage.cluster("m1", 10)
    await stage.summary("m1", 10, ready=False)
    for name, finished in (("done", True), ("running", False)):
        await run_job(stage, name, DYNAMIC)
        await stage.edit(name, clusters=[{"name": "m1", "replicas": 4}])
        await report(stage, name, m1=HEALTHY)
        state = {STATE_ANNOTATION: json.dumps({"version": 1, "run": {"finished": finished}})}
        await stage.api.patch(BINDINGS, stage.key(name), {"metadata": {"annotations": state}})

    assert list(await problems(restow)) == ["running"]


async def test_what_cannot_be_judged_or_read_is_said(stage, capsys):
    await stage.cluster("m1", 10)
    for name, health in (("unjudged", "Unknown"), ("unread", "Unhealthy")):
        await stage.deploy(name, 2)
        await stage.bind(name, 2, clusters=[{"name": "m1", "replicas": 2}])
        await report(stage, name, m1=HEALTHY | {"health": health})
    async with proxying(stage.plane) as proxy:
        proxy.fault = lambda request: request.path.endswith("deployments/unread") and refuse(403)
        flags = f"--kubeconfig={proxy.kubeconfig}", f"--namespace={stage.namespace}"
        await asyncio.to_thread(main, ["status", "-o", "json", *flags])

    troubled = json.loads(capsys.readouterr().out)["troubled"]
    assert {one["name"]: [it["reason"] for it in one["problems"]] for one in troubled} == {
        "unjudged": ["HealthUnknown"],
        "unread": ["Unhealthy", "NotChecked"],
    }


async def test_the_plan_call_has_the_warnings(stage, stub):
    await report(stage, "web", m1=HEALTHY | {"health": "Unhealthy", "status": {}}, m2=HEALTHY)

    async def warnings():
        [planned] = (await stub.Plan(pb.PlanRequest(without=["m2"]))).results
        return list(planned.warnings)

    assert await until(warnings) == ["now Unhealthy in m1: 0 of 4 replicas are available"]


@pytest.mark.parametrize(("active", "moves"), [(4, False), (0, True)])
async def test_explain_moves_a_job_only_if_it_has_not_started(stage, restow, active, moves):
    for name in ("m1", "m2"):
        await stage.cluster(name, 10)
    await run_job(stage, "crunch", DYNAMIC | only("m2"))
    await stage.edit("crunch", clusters=[{"name": "m1", "replicas": 4}])
    await report(stage, "crunch", m1=HEALTHY | {"status": {"active": active}})

    [decision] = json.loads((await restow("explain", "job/crunch", "-o", "json"))[1])["decisions"]

    targets = [one["name"] for one in decision["clusters"] if one.get("target")]
    assert targets == ["m2" if moves else "m1"]


@pytest.fixture
async def karmada(stage):
    """A cluster m1 that Karmada runs."""
    await stage.cluster("m1", 10)
    await stage.api.patch(
        CLUSTERS, Key("", "m1"), {"metadata": {"finalizers": [KARMADA_FINALIZER]}}
    )
    yield
    await stage.api.patch(CLUSTERS, Key("", "m1"), {"metadata": {"finalizers": []}})


async def test_a_copy_that_denies_being_ready_is_unhealthy_whatever_karmada_says(
    stage, karmada, restow
):
    await stage.bind("web", 0, clusters=[{"name": "m1"}])
    denied = {"conditions": [condition("Ready", "False", "Broken", "")]}
    await report(stage, "web", m1=HEALTHY | {"status": denied})

    assert await problems(restow) == {"web": [("Unhealthy", ["m1"], "its copy is not healthy")]}


async def test_a_failing_override_is_found_though_karmada_reports_none(stage, karmada, restow):
    await stage.deploy("web", 2)
    await stage.bind("web", 2, clusters=[{"name": "m1", "replicas": 2}])
    await report(stage, "web", m1=HEALTHY)
    override = replacing("/spce", "m1")
    override["metadata"]["namespace"] = stage.namespace
    await stage.api.create(OVERRIDE_POLICIES, override)

    [(reason, clusters, message)] = (await problems(restow))["web"]

    assert (reason, clusters) == ("OverrideFails", ["m1"])
    assert message.endswith("there is no 'spce'")


async def test_a_kind_with_unknown_pods_cannot_be_sized(stage, restow, tmp_path):
    await stage.cluster("m1", 10)
    served = {
        "apiEnablements": [
            {"groupVersion": "example.com/v1", "resources": [{"name": "herds", "kind": "Herd"}]}
        ]
    }
    await stage.api.patch(CLUSTERS, Key("", "m1"), {"status": served}, subresource="status")
    await define(stage, crd := definition("Herd", "herds"), HERDS)
    policy = selecting(HERD)
    del policy["metadata"]["namespace"]
    (file := tmp_path / "herd.json").write_text(json.dumps([HERD, policy]))

    status, printed, _ = await restow("plan", "-f", str(file), "-o", "json")

    [planned] = json.loads(printed)
    assert (status, planned["clusters"]) == (0, {"m1": 2})
    assert planned["problems"][0]["reason"] == "Unsized"

    metadata = {"name": "cows", "namespace": stage.namespace}
    await stage.api.create(HERDS, HERD | {"metadata": metadata})
    bound = binding(stage.namespace, "cows", 2)
    bound["spec"]["resource"] |= {"apiVersion": "example.com/v1", "kind": "Herd"}
    del bound["spec"]["replicaRequirements"]
    await stage.api.create(BINDINGS, bound)

    assert await problems(restow) == {"cows": [tuple(planned["problems"][0].values())]}
    assert "Problem: Unsized: it cannot be sized" in (await restow("explain", "herd/cows"))[1]
    await undefine(stage, crd)
