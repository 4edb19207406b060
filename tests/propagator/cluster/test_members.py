import pytest

from restow.admin.membership import JoinOptions, join, unjoin
from restow.admin.roles import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES
from restow.kube.listing import list_objects
from restow.kube.resources import (
    BINDINGS,
    CLUSTERS,
    CONFIG_MAPS,
    DEPLOYMENTS,
    SECRETS,
    STATEFUL_SETS,
)
from restow.model.errors import RestowError
from restow.model.meta import Key, Object
from tests.policy.builders import deployment


@pytest.fixture
async def m3(stage, apiserver):
    """A third member, which runs 1 replica of web."""
    stage.planes["m3"] = apiserver
    await join(stage.fleet.hub.api, apiserver.api, "m3", JoinOptions())
    await stage.is_ready("m3", "True")
    await stage.run_web(shares={"m1": 3, "m3": 1})
    yield
    await stage.delete(DEPLOYMENTS, "web")


@pytest.mark.usefixtures("m3")
async def test_unjoin_waits_for_workloads_to_move_and_then_takes_what_the_hub_put_there(stage):
    hub = stage.fleet.hub
    with pytest.raises(RestowError, match=f"not moved away yet: {stage.namespace}/web-deployment"):
        await unjoin(hub.api, None, "m3", wait=0.3, force=False)
    await stage.runs("m3", 1)
    accounts = len(await list_objects(stage.planes["m3"].api, CLUSTER_ROLE_BINDINGS, Object))

    hold = {"metadata": {"finalizers": ["example.com/hold"]}}
    await stage.patch(DEPLOYMENTS, "web", hold, "m3")
    await stage.schedule(m1=4)
    await stage.wait(CLUSTERS, "m3", holds=lambda it: "still has" in str(it["status"]))
    with pytest.raises(RestowError, match=f"still has Deployment.apps {stage.namespace}/web"):
        await unjoin(hub.api, None, "m3", wait=0, force=False)

    await stage.patch(DEPLOYMENTS, "web", {"metadata": {"finalizers": None}}, "m3")
    await stage.fleet.sandbox.restow("unjoin", "m3", f"--kubeconfig={hub.kubeconfig}")

    assert await stage.get(DEPLOYMENTS, "web", "m3") is None
    assert await stage.get(CLUSTERS, "m3") is None
    assert await hub.api.find(SECRETS, Key("karmada-cluster", "m3")) is None
    assert (
        len(await list_objects(stage.planes["m3"].api, CLUSTER_ROLE_BINDINGS, Object))
        == accounts - 1
    )


@pytest.mark.usefixtures("m3")
async def test_a_forced_unjoin_leaves_what_runs_in_the_member(stage):
    await unjoin(stage.fleet.hub.api, None, "m3", wait=30, force=True)

    await stage.settle()
    assert await stage.get(CLUSTERS, "m3") is None
    await stage.runs("m3", 1)


async def narrow(stage, *resources):
    """Give the hub's account in m3 only these kinds."""
    rules = [{"apiGroups": ["", "apps"], "resources": resources, "verbs": ["*"]}]
    role = {"metadata": {"name": stage.namespace}, "rules": rules}
    await stage.planes["m3"].api.apply(CLUSTER_ROLES, role)


@pytest.mark.usefixtures("m3")
async def test_a_kind_that_a_narrow_role_hides_keeps_only_what_it_may_use(stage):
    hub, member = stage.fleet.hub.api, stage.planes["m3"].api
    await narrow(stage, "deployments", "configmaps", "statefulsets")
    await join(hub, member, "m3", JoinOptions(role=stage.namespace))
    await join(hub, member, "m3", JoinOptions())  # which keeps the role
    for name in ("used", "unused"):
        await stage.create(CONFIG_MAPS, {"metadata": {"name": name}})
    kind = {"apiVersion": "apps/v1", "kind": "StatefulSet"}
    await stage.policy("db", kind, propagateDeps=True)
    await stage.policy("unused", {"apiVersion": "v1", "kind": "ConfigMap", "name": "unused"})
    volumes = [{"name": "it", "configMap": {"name": "used"}}]
    await stage.create(STATEFUL_SETS, deployment("db", volumes=volumes) | kind)
    await stage.schedule("db-statefulset", m3=4)
    await stage.schedule("unused-configmap", m3=0)
    for resource, name in ((CONFIG_MAPS, "used"), (CONFIG_MAPS, "unused"), (STATEFUL_SETS, "db")):
        await stage.wait(resource, name, "m3")

    async with stage.propagator.down():
        await narrow(stage, "deployments", "configmaps")
        no_entries = {"status": {"aggregatedStatus": None}}  # as before the first report
        await stage.patch(BINDINGS, "db-statefulset", no_entries, subresource="status")

    await stage.schedule("unused-configmap", m1=0)
    await stage.gone(CONFIG_MAPS, "unused", "m3")
    assert "cannot list this kind" in await stage.event("SyncFailed", "db")
    await stage.entry("m3", lambda it: "cannot list" in it["appliedMessage"], "db-statefulset")
    await stage.schedule("db-statefulset", m1=4)
    await stage.schedule(m1=4)
    warnings = await unjoin(hub, None, "m3", wait=30, force=False)
    assert warnings == ["copies may be left in it: it cannot list StatefulSet.apps"]
    assert await stage.get(DEPLOYMENTS, "web", "m3") is None
    assert await stage.get(CONFIG_MAPS, "used", "m3")


async def test_a_cluster_without_credentials_says_so_and_troubles_no_other(stage):
    await stage.create(CLUSTERS, {"metadata": {"name": "bare"}, "spec": {}})

    cluster = await stage.is_ready("bare", "False")

    assert "join it again" in cluster["status"]["conditions"][0]["message"]
    await stage.settle()
    await stage.delete(CLUSTERS, "bare")
    await stage.gone(CLUSTERS, "bare")
