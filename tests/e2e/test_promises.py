"""Nothing is lost, work runs once, and the hub tells the truth: every service, on rich members.

The tests share one fleet, and each has a namespace of its own. A test that disturbs a member uses
m3 and puts it back. The test that restores the hub comes last.
"""

import asyncio
import time
from contextlib import asynccontextmanager

import pytest

from restow.kube.resources import (
    BINDINGS,
    CLAIMS,
    CLUSTERS,
    DEPLOYMENTS,
    NAMESPACES,
    RESOURCE_QUOTAS,
    SERVICES,
    STATEFUL_SETS,
    Resource,
)
from restow.model.errors import RestowError
from restow.model.meta import Key
from restow.model.view import decode
from restow.sandbox.fleet import start_fleet
from restow.sandbox.kubelet import CRASH_AFTER, READY, RESTART_AFTER, START_AFTER
from restow.sandbox.processes import until
from tests.descheduler.manifests import template, workload
from tests.e2e.manifests import JOBS, claim, conditions, has_condition, job, selector
from tests.e2e.tenant import PATIENCE, Tenant
from tests.e2e.witness import witnessing
from tests.sandbox.disruptions import back_up_hub, cut_off, reconnect, restore_hub

OVERRIDES = Resource("policy.karmada.io/v1alpha1", "OverridePolicy", "overridepolicies")
PROBING = (
    "--cluster-status-update-frequency=1s",
    "--cluster-failure-threshold=3s",
    "--cluster-success-threshold=0s",
)
WEB_BINDING = "web-deployment"
TIMEOUT = f"--timeout={PATIENCE}s"


@pytest.fixture(scope="module")
async def fleet(sandbox):
    fleet = await start_fleet(sandbox, ["m1", "m2", "m3"])
    for name, member in fleet.members.items():
        await member.add_node(name, cpu=8, resources={"pods": 500 if name == "m2" else 110})
    await fleet.install()
    no_lease = "--leader-elect=false"  # or a slow restore would end the services
    await asyncio.gather(
        fleet.service("propagator", no_lease, *PROBING),
        fleet.service("scheduler", no_lease),
        fleet.service("descheduler", no_lease),
        *map(fleet.estimator, fleet.members),
    )
    return fleet


@pytest.fixture(scope="module")
async def witness(fleet):
    async with witnessing(fleet) as witness:
        yield witness


@pytest.fixture
async def tenant(fleet, witness, request):
    name = request.function.__name__.removeprefix("test_").replace("_", "-")[:63].rstrip("-")
    tenant = Tenant(fleet, witness, name)
    await asyncio.gather(*(sees_cluster(tenant, name, ready=True) for name in fleet.members))
    await fleet.hub.api.create(NAMESPACES, {"metadata": {"name": tenant.namespace}})
    return tenant


async def deploy(tenant, replicas, annotations=None, kind=DEPLOYMENTS, **spec):
    pod = template("web", "10m", annotations)
    await tenant.hub.create(kind, workload(tenant.key("web"), replicas, pod, **spec))


def status_has(**fields):
    return lambda tree: all(tree["status"].get(name, 0) == n for name, n in fields.items())


def fewest_available(tenant, replicas, min_ready_seconds=0):
    losses = tenant.witness.losses(tenant.key("web"), min_ready_seconds)
    return min([replicas, *(left for _, left in losses)])


async def sees_cluster(tenant, name, ready):
    async def look():
        cluster = decode(await tenant.hub.get(CLUSTERS, Key("", name)), dict)
        return has_condition(cluster, "Ready") == ready

    await until(look, f"{name} to have Ready={ready}", PATIENCE)


@asynccontextmanager
async def m3_tainted(tenant):
    taints = [{"key": "maintenance", "effect": "NoExecute"}]
    await tenant.hub.patch(CLUSTERS, Key("", "m3"), {"spec": {"taints": taints}})
    try:
        yield
    finally:
        await tenant.hub.patch(CLUSTERS, Key("", "m3"), {"spec": {"taints": None}})


async def test_a_new_binding_adopts_what_runs(tenant):
    aggregated = {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Aggregated"}
    await tenant.place([DEPLOYMENTS], ["m1"], aggregated)
    await deploy(tenant, 6)
    await tenant.sees_ready("web", m1=6)
    # m2 has more room, so a placement from scratch would choose it.
    await tenant.place([DEPLOYMENTS], ["m1", "m2"], aggregated)
    old = await tenant.sees(BINDINGS, WEB_BINDING, lambda tree: "m2" in str(tree["spec"]))

    await tenant.hub.delete(BINDINGS, tenant.key(WEB_BINDING))

    def is_new_and_applied(tree):
        is_new = tree["metadata"]["uid"] != old["metadata"]["uid"]
        return is_new and has_condition(tree, "Scheduled") and has_condition(tree, "FullyApplied")

    new = await tenant.sees(BINDINGS, WEB_BINDING, is_new_and_applied)
    assert new["spec"]["clusters"] == [{"name": "m1", "replicas": 6}]
    assert [pod.is_ready for pod in tenant.witness.pods(tenant.key("web"))] == [True] * 6


async def test_the_source_stays_until_the_new_pods_have_been_ready_for_min_ready_seconds(tenant):
    crashing = {CRASH_AFTER: "1s", RESTART_AFTER: "1s"}
    patch = {"path": "/spec/template/metadata/annotations", "operator": "add", "value": crashing}
    rule = {"targetCluster": {"clusterNames": ["m2"]}, "overriders": {"plaintext": [patch]}}
    spec = {"resourceSelectors": [selector(DEPLOYMENTS)], "overrideRules": [rule]}
    await tenant.hub.create(OVERRIDES, {"metadata": tenant.key("crash")._asdict(), "spec": spec})
    await tenant.place([DEPLOYMENTS], ["m1"])
    await deploy(tenant, 4, minReadySeconds=6)
    await tenant.sees(DEPLOYMENTS, "web", status_has(availableReplicas=4))

    await tenant.place([DEPLOYMENTS], ["m2"])

    def has_restarted_twice():
        return any(len(pod.ready_spans) > 2 for pod in tenant.witness.pods(tenant.key("web")))

    await until(has_restarted_twice, "a pod in m2 to restart twice", PATIENCE)
    assert tenant.witness.ready(tenant.key("web")).get("m1") == 4
    await tenant.hub.delete(OVERRIDES, tenant.key("crash"))
    await tenant.sees_gone(DEPLOYMENTS, "web", "m1")
    await tenant.sees_ready("web", m2=4)
    assert fewest_available(tenant, 4, min_ready_seconds=6) == 4


async def test_each_index_of_a_job_under_a_divided_policy_runs_once(tenant):
    await tenant.place([JOBS], ["m1", "m2"])
    key = tenant.key("work")
    await tenant.hub.create(JOBS, job(key, completionMode="Indexed", completions=6, parallelism=2))

    assert (await tenant.sees_complete("work"))["status"]["succeeded"] == 6
    assert sorted(pod.index for pod in tenant.witness.runs(key)) == list("012345")


async def test_a_job_does_every_completion_though_a_member_leaves_its_policy(tenant):
    await tenant.place([JOBS], ["m1", "m2"])
    key = tenant.key("work")
    await tenant.hub.create(JOBS, job(key, "1500ms", completions=8, parallelism=2))
    await tenant.sees_ready("work", m1=1, m2=1)

    await tenant.place([JOBS], ["m1"])

    assert (await tenant.sees_complete("work"))["status"]["succeeded"] == 8
    assert [pod.succeeded_at <= time.time() for pod in tenant.witness.runs(key)] == [True] * 8


async def test_a_finished_job_stays_finished_without_its_copy_and_under_a_new_policy(tenant):
    await tenant.place([JOBS], ["m1"], scheduling=None)
    await tenant.run_a_job("work")

    await tenant.fleet.members["m1"].api.delete(JOBS, tenant.key("work"))
    await tenant.run_a_job("after-the-deletion")
    await tenant.place([JOBS], ["m2"], scheduling=None)
    await tenant.run_a_job("after-the-edit")

    assert len(tenant.witness.pods(tenant.key("work"))) == 1
    assert has_condition(await tenant.read(JOBS, "work"), "Complete")


async def test_a_job_with_a_ttl_runs_once_and_goes_from_the_hub_and_the_member(tenant):
    await tenant.place([JOBS], ["m1"], scheduling=None)
    await tenant.hub.create(JOBS, job(tenant.key("work"), ttlSecondsAfterFinished=2))

    await tenant.sees_gone(JOBS, "work", "hub", "m1")

    [pod] = tenant.witness.pods(tenant.key("work"))
    assert pod.succeeded_at + 2 <= time.time()


async def test_the_hub_says_when_a_deployment_is_available_and_when_its_rollout_is_stuck(tenant):
    await tenant.place([DEPLOYMENTS], ["m1", "m2"])
    await deploy(tenant, 4)
    await tenant.kubectl("wait", "--for=condition=Available", "deployment/web", TIMEOUT)

    never_ready = {"metadata": {"annotations": {READY: "false"}}}
    spec = {"progressDeadlineSeconds": 2, "template": never_ready}
    await tenant.hub.patch(DEPLOYMENTS, tenant.key("web"), {"spec": spec})

    with pytest.raises(RestowError, match="exceeded its progress deadline"):
        await tenant.kubectl("rollout", "status", "deployment/web", TIMEOUT)
    assert "web" in await tenant.restow("status", f"--namespace={tenant.namespace}")


async def test_a_partition_of_a_divided_stateful_set_makes_one_canary(tenant):
    await tenant.place([STATEFUL_SETS], ["m1", "m2"])
    strategy = {"rollingUpdate": {"partition": 3}}
    await deploy(tenant, 4, kind=STATEFUL_SETS, updateStrategy=strategy)
    await tenant.sees_ready("web", m1=2, m2=2)

    await tenant.kubectl("set", "image", "statefulset/web", "app=app:2")
    await tenant.kubectl("rollout", "status", "statefulset/web", TIMEOUT)

    await tenant.sees_ready("web", m1=2, m2=2)
    images = [pod.image for pod in tenant.witness.pods(tenant.key("web")) if not pod.gone]
    assert sorted(images) == ["app:1", "app:1", "app:1", "app:2"]


async def test_a_finished_job_stays_finished_when_its_cluster_is_unjoined(tenant):
    await tenant.place([JOBS], ["m3"])
    await tenant.run_a_job("work")
    await tenant.place([JOBS], ["m3", "m1"])

    await tenant.restow("unjoin", "m3")
    try:
        await tenant.run_a_job("after-the-unjoin")
    finally:
        await tenant.fleet.join("m3")

    assert len(tenant.witness.pods(tenant.key("work"))) == 1
    assert has_condition(await tenant.read(JOBS, "work"), "Complete")


async def test_a_copy_in_a_member_that_was_joined_again_goes_with_its_workload(tenant):
    await tenant.place([DEPLOYMENTS], ["m1", "m3"])
    await deploy(tenant, 4)
    await tenant.sees_ready("web", m1=2, m3=2)

    await tenant.restow("unjoin", "m3", "--force")
    await tenant.fleet.join("m3")
    await sees_cluster(tenant, "m3", ready=True)
    assert fewest_available(tenant, 4) == 4
    await tenant.hub.delete(DEPLOYMENTS, tenant.key("web"))

    await tenant.sees_gone(DEPLOYMENTS, "web", "hub", "m1", "m3")


async def test_a_job_that_never_reached_a_member_runs_once_that_member_is_joined_again(tenant):
    m3, key = tenant.fleet.members["m3"].api, tenant.key("work")
    await m3.apply(NAMESPACES, {"metadata": {"name": tenant.namespace}})
    no_jobs = {"hard": {"count/jobs.batch": 0}}
    await m3.create(RESOURCE_QUOTAS, {"metadata": key._asdict(), "spec": no_jobs})
    await tenant.sees(RESOURCE_QUOTAS, "work", lambda tree: tree["status"].get("used"), "m3")
    await tenant.place([JOBS], ["m3"])
    await tenant.hub.create(JOBS, job(key))
    await tenant.sees(BINDINGS, "work-job", lambda tree: "quota" in str(conditions(tree)))

    await tenant.restow("unjoin", "m3", "--force")
    try:
        await tenant.place([JOBS], ["m1"])
    finally:
        await tenant.fleet.join("m3")

    await tenant.sees_complete("work")
    assert [pod.member for pod in tenant.witness.pods(key)] == ["m1"]


async def test_a_spread_workload_outlasts_a_taint_and_its_service_comes_back_too(tenant):
    two_clusters = [{"spreadByField": "cluster", "minGroups": 2, "maxGroups": 2}]
    await tenant.place([DEPLOYMENTS, SERVICES], ["m1", "m3"], spreadConstraints=two_clusters)
    ports = [{"name": "http", "port": 80}]
    service = {"metadata": tenant.key("web")._asdict(), "spec": {"ports": ports}}
    await tenant.hub.create(SERVICES, service)
    await deploy(tenant, 4)
    await tenant.sees_ready("web", m1=2, m3=2)

    async with m3_tainted(tenant):
        await tenant.sees_ready("web", m1=4)
        await tenant.sees(BINDINGS, WEB_BINDING, lambda tree: "spread" in str(conditions(tree)))
        await tenant.hub.patch(DEPLOYMENTS, tenant.key("web"), {"spec": {"replicas": 6}})
        await tenant.sees_ready("web", m1=6)

    await tenant.sees_ready("web", m1=3, m3=3)
    ports.append({"name": "https", "port": 443})
    await tenant.hub.patch(SERVICES, tenant.key("web"), service)
    await tenant.sees(SERVICES, "web", lambda tree: len(tree["spec"]["ports"]) == 2, "m3")
    assert fewest_available(tenant, 4) == 4


async def test_replicas_in_a_member_that_is_cut_off_do_not_count_as_ready(tenant):
    await tenant.place([DEPLOYMENTS], ["m1", "m3"])
    await deploy(tenant, 4)
    await tenant.sees(DEPLOYMENTS, "web", status_has(readyReplicas=4))

    cut_off(tenant.fleet.members["m3"])
    try:
        await sees_cluster(tenant, "m3", ready=False)
        await tenant.sees(DEPLOYMENTS, "web", status_has(readyReplicas=2, availableReplicas=2))
    finally:
        reconnect(tenant.fleet.members["m3"])

    await tenant.sees(DEPLOYMENTS, "web", status_has(readyReplicas=4))
    assert [pod.is_ready for pod in tenant.witness.pods(tenant.key("web"))] == [True] * 4


async def test_a_restored_hub_keeps_the_replicas_and_the_claim_that_it_does_not_know_of(tenant):
    await tenant.place([DEPLOYMENTS], ["m1"])
    await tenant.place([CLAIMS], ["m1"], scheduling=None)
    await tenant.hub.create(CLAIMS, claim(tenant.key("old")))
    await deploy(tenant, 4, {START_AFTER: "2s"})
    await tenant.sees(DEPLOYMENTS, "web", status_has(readyReplicas=4))
    snapshot = await back_up_hub(tenant.fleet)
    await tenant.place([DEPLOYMENTS], ["m2"])
    await tenant.hub.create(CLAIMS, claim(tenant.key("new")))
    await tenant.sees(CLAIMS, "new", status_has(phase="Bound"), "m1")
    await tenant.sees_gone(DEPLOYMENTS, "web", "m1")

    await restore_hub(tenant.fleet, snapshot)

    await tenant.sees_ready("web", m1=4)  # as the restored policy says
    assert fewest_available(tenant, 4) == 4
    await tenant.hub.delete(CLAIMS, tenant.key("old"))
    await tenant.sees_gone(CLAIMS, "old", "hub", "m1")
    assert tenant.witness.deleted_claims == {("m1", tenant.key("old"))}
