import time

import pytest

from restow.kube.resources import (
    BINDINGS,
    CLUSTERS,
    CONFIG_MAPS,
    DEPLOYMENTS,
    REPLICA_SETS,
    TAINT_POLICIES,
    Resource,
)
from restow.model.pause import PAUSE_KEY
from tests.policy.builders import deployment
from tests.propagator.conditions import wait_for_condition
from tests.propagator.stage import DIVIDED, FLAGS

DRAIN = {"key": "drain", "effect": "NoExecute"}
SERVICES = Resource("v1", "Service", "services")


@pytest.fixture(autouse=True)
async def untainted(stage):
    yield
    if await stage.get(DEPLOYMENTS, "web"):
        await stage.delete(DEPLOYMENTS, "web")
    for member in stage.fleet.members:
        await stage.taint(member)


def shares(binding):
    return {share["name"]: share["replicas"] for share in binding["spec"]["clusters"]}


async def evicted(stage):
    return await stage.wait(
        BINDINGS, "web-deployment", holds=lambda it: it["spec"]["gracefulEvictionTasks"]
    )


async def test_a_taint_evicts_and_the_old_copy_stays_until_the_new_one_is_healthy(stage):
    await stage.run_web()
    await stage.become_ready("m2")

    await stage.taint("m1", DRAIN)

    assert shares(await evicted(stage)) == {"m2": 1}
    await stage.schedule(m2=4)
    await stage.runs("m2", 4)
    await stage.settle("m2")
    await stage.runs("m1", 3)
    await stage.become_ready("m2")
    await stage.gone(DEPLOYMENTS, "web", "m1")
    assert "drain:NoExecute" in await stage.event("EvictWorkloadFromClusterSucceed", "web")


async def test_an_ingress_that_has_no_address_to_lose_does_not_wait_for_one_elsewhere(stage):
    ingresses = Resource("networking.k8s.io/v1", "Ingress", "ingresses")
    await stage.policy("web", {"apiVersion": ingresses.api_version, "kind": "Ingress"})
    spec = {"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}}
    await stage.create(ingresses, {"metadata": {"name": "web"}, "spec": spec})
    await stage.schedule("web-ingress", m1=0, m2=0)
    await stage.wait(ingresses, "web", "m1")

    await stage.taint("m1", DRAIN)

    await stage.wait(BINDINGS, "web-ingress", holds=lambda it: it["spec"]["gracefulEvictionTasks"])
    await stage.schedule("web-ingress", m2=0)
    await stage.gone(ingresses, "web", "m1")
    await stage.delete(ingresses, "web")


async def test_a_toleration_delays_the_eviction_by_its_seconds(stage):
    toleration = {"key": "drain", "operator": "Exists", "tolerationSeconds": 1}
    await stage.run_web(placement=DIVIDED | {"clusterTolerations": [toleration]})
    tainted_at = time.monotonic()

    await stage.taint("m1", DRAIN)

    await evicted(stage)
    assert time.monotonic() - tainted_at >= 1


async def test_a_share_that_found_no_other_place_comes_back_when_the_taint_goes(stage):
    await stage.run_web()
    before = await stage.get(DEPLOYMENTS, "web", "m1")
    await stage.taint("m1", DRAIN)
    await evicted(stage)

    await stage.taint("m1")

    await stage.wait(BINDINGS, "web-deployment", holds=lambda it: shares(it) == {"m1": 3, "m2": 1})
    assert await stage.get(DEPLOYMENTS, "web", "m1") == before


async def test_purging_directly_removes_the_old_copy_at_once(stage):
    await stage.run_web(failover={"cluster": {"purgeMode": "Directly"}})

    await stage.taint("m1", DRAIN)

    await stage.gone(DEPLOYMENTS, "web", "m1")
    await stage.schedule(m2=4)
    await stage.runs("m2", 4)


@pytest.mark.parametrize("loses_binding", [False, True])
async def test_purging_directly_waits_for_the_old_pods_even_if_the_taint_is_lifted(
    stage, loses_binding
):
    one_cluster = {"spreadConstraints": [{"spreadByField": "cluster", "maxGroups": 1}]}
    purging = {"cluster": {"purgeMode": "Directly"}}
    await stage.run_web(shares={"m1": 4}, placement=one_cluster, failover=purging)
    await stage.add_dependent("m1")
    await stage.taint("m1", DRAIN)
    await evicted(stage)
    await stage.schedule(m2=4)
    await stage.wait(DEPLOYMENTS, "web", "m1", lambda it: it["metadata"]["deletionTimestamp"])

    await stage.taint("m1")

    await stage.settle()
    assert shares(await evicted(stage)) == {"m2": 4}
    if loses_binding:
        await stage.delete(BINDINGS, "web-deployment")
        await stage.schedule(m2=4)
        await stage.settle()
    assert await stage.get(DEPLOYMENTS, "web", "m2") is None
    await stage.patch(REPLICA_SETS, "web", {"metadata": {"finalizers": None}}, "m1")
    await stage.delete(REPLICA_SETS, "web", "m1")
    await stage.runs("m2", 4)
    assert await stage.get(DEPLOYMENTS, "web", "m1") is None


async def test_a_service_that_found_no_other_place_gets_changes_again_after_the_taint(stage):
    ports = [{"name": "http", "port": 80}, {"name": "admin", "port": 81}]
    await stage.policy("web", {"apiVersion": "v1", "kind": "Service"}, placement=DIVIDED)
    await stage.create(SERVICES, {"metadata": {"name": "web"}, "spec": {"ports": ports[:1]}})
    await stage.schedule("web-service", m1=0, m2=0)
    await wait_for_condition(stage, "FullyApplied", "True", "web-service")
    await stage.taint("m2", DRAIN)
    assert (await wait_for_condition(stage, "FullyApplied", "False", "web-service"))[
        "reason"
    ] == "Evicting"

    await stage.taint("m2")
    await stage.patch(SERVICES, "web", {"spec": {"ports": ports}})

    await stage.wait(SERVICES, "web", "m2", lambda it: len(it["spec"]["ports"]) == 2)
    await wait_for_condition(stage, "FullyApplied", "True", "web-service")
    await stage.delete(SERVICES, "web")


async def test_a_workload_with_a_volume_is_not_evicted_and_says_why(stage):
    volume = {"name": "it", "persistentVolumeClaim": {"claimName": "data"}}
    await stage.run_web(deployment(volumes=[volume]))

    await stage.taint("m1", DRAIN)

    assert "restow.dev/move-with-volumes" in await stage.event("EvictionWithheld", "web")
    assert shares(await stage.get(BINDINGS, "web-deployment")) == {"m1": 3, "m2": 1}


async def test_an_eviction_waits_for_the_end_of_a_pause(stage):
    hub = stage.fleet.hub.api
    await hub.create(CONFIG_MAPS, {"metadata": PAUSE_KEY._asdict(), "data": {"fleet": ""}})
    await stage.run_web()

    await stage.taint("m1", DRAIN)

    assert await stage.event("EvictionWithheld", "web") == "Not evicted from m1: moves are paused"
    await hub.delete(CONFIG_MAPS, PAUSE_KEY)
    await evicted(stage)


async def test_a_hung_member_delays_no_other_and_is_evicted_only_by_a_taint_policy(stage):
    await stage.run_web()
    await stage.become_ready("m2")

    async with stage.frozen("m1"):
        await stage.settle("m2")
        cluster = await stage.is_ready("m1", "False")
        assert cluster["status"]["conditions"][0]["reason"] == "ClusterNotReachable"
        await stage.entry("m1", lambda entry: entry["health"] == "Unknown")
        assert not cluster["spec"].get("taints")

        await stage.create(TAINT_POLICIES, when_not_ready())
        await evicted(stage)
        await stage.schedule(m2=4)
        await stage.runs("m2", 4)
        await stage.become_ready("m2")
        await stage.wait(
            BINDINGS, "web-deployment", holds=lambda it: not it["spec"]["gracefulEvictionTasks"]
        )
        await stage.delete(DEPLOYMENTS, "web")
        await stage.gone(BINDINGS, "web-deployment")

    await stage.gone(DEPLOYMENTS, "web", "m1")
    await stage.wait(CLUSTERS, "m1", holds=lambda it: "taints" not in it["spec"])
    await stage.delete(TAINT_POLICIES, "down")


def when_not_ready():
    def ready(operator):
        return [{"conditionType": "Ready", "operator": operator, "statusValues": ["True"]}]

    spec = {"addOnConditions": ready("NotIn"), "removeOnConditions": ready("In"), "taints": [DRAIN]}
    return {"metadata": {"name": "down"}, "spec": spec}


async def test_when_most_members_look_unreachable_nothing_is_evicted(stage):
    await stage.run_web()
    await stage.create(TAINT_POLICIES, when_not_ready())

    async with stage.frozen("m1", "m2"):
        assert "the hub's network" in await stage.event("EvictionWithheld", "web")
        assert await stage.propagator.metric("restow_evictions_suspended") == 1

    for member in ("m1", "m2"):
        await stage.wait(CLUSTERS, member, holds=lambda it: "taints" not in it["spec"])
    await stage.delete(TAINT_POLICIES, "down")
    assert (await stage.get(BINDINGS, "web-deployment"))["metadata"]["generation"] == 2


async def test_a_standby_writes_nothing_until_the_leader_stops(stage):
    await stage.run_web()
    leader = stage.propagator.current
    standby = await stage.fleet.service("propagator", *FLAGS, "--leader-elect-retry-period=500ms")
    stage.propagator.current = standby
    await stage.settle()
    for method in ("POST", "PUT", "PATCH", "DELETE"):
        assert await stage.propagator.metric("restow_api_requests_total", method=method) == 0

    assert await leader.stop() == 0

    await stage.schedule(m1=2, m2=2)
    await stage.runs("m2", 2)
