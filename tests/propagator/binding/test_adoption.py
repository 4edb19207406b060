"""A hub that was restored, rebuilt or rejoined, or has lost a binding, starts from what runs."""

import json
from contextlib import nullcontext

import pytest

from restow.admin.membership import JoinOptions, join, unjoin
from restow.kube.resources import (
    BINDINGS,
    CLAIMS,
    CLUSTERS,
    CONFIG_MAPS,
    DEPLOYMENTS,
    LEASES,
    NAMESPACES,
    STATEFUL_SETS,
)
from restow.model.cluster import SYSTEM_NAMESPACE
from restow.model.meta import Key
from restow.propagator.informers.history import HISTORY
from restow.propagator.informers.record import HUB_LABEL, RECORD
from tests.policy.builders import DEPLOYMENT, deployment
from tests.propagator.stage import DIVIDED, Stage
from tests.sandbox.disruptions import back_up_hub, restore_hub

CLAIM = {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
STATEFUL_SET = {"apiVersion": "apps/v1", "kind": "StatefulSet"}


def claim(name):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return {"metadata": {"name": name}, "spec": spec}


def shares(binding):
    return {it["name"]: it.get("replicas", 0) for it in binding["spec"].get("clusters", ())}


def record(copy):
    return json.loads(copy["metadata"]["annotations"][RECORD])


def strays(cluster):
    found = [it for it in cluster["status"]["conditions"] if it["type"] == "Strays"]
    return found[0]["message"] if found else ""


def is_deleted(copy):
    return copy is None or "deletionTimestamp" in copy["metadata"]


async def send_claim(stage, name):
    await stage.policy(name, CLAIM | {"name": name})
    await stage.create(CLAIMS, claim(name))
    await stage.schedule(f"{name}-persistentvolumeclaim", m1=0)
    return await stage.wait(CLAIMS, name, "m1")


@pytest.mark.parametrize("is_running", [True, False], ids=["running", "restarted"])
async def test_a_restored_hub_adopts_what_moved_and_deletes_nothing_newer(stage, is_running):
    later = Stage(stage.propagator, f"{stage.namespace}-later")
    await stage.run_web(shares={"m1": 4})
    await send_claim(stage, "old")
    backup = await back_up_hub(stage.fleet)
    await stage.schedule(m2=4)
    moved = await stage.runs("m2", 4)
    await stage.become_ready("m2")
    await stage.gone(DEPLOYMENTS, "web", "m1")
    await later.create(NAMESPACES, {"metadata": {"name": later.namespace}})
    data = await send_claim(later, "data")

    async with nullcontext() if is_running else stage.propagator.down():
        await restore_hub(stage.fleet, backup)
        if not is_running:  # or its successor would wait for the restored Lease to run out
            await stage.fleet.hub.api.delete(LEASES, Key(SYSTEM_NAMESPACE, "restow-propagator"))

    await stage.wait(BINDINGS, "web-deployment", holds=lambda it: shares(it) == {"m2": 4})
    await stage.wait(CLUSTERS, "m1", holds=lambda it: f"{later.namespace}/data" in strays(it))
    await stage.settle()
    assert (await stage.runs("m2", 4))["metadata"]["uid"] == moved["metadata"]["uid"]
    assert await stage.get(DEPLOYMENTS, "web", "m1") is None
    assert await later.get(CLAIMS, "data", "m1") == data
    assert not is_deleted(await later.get(NAMESPACES, later.namespace, "m1"))

    # Applied again, the claim has another uid. It takes over the copy, with its data.
    await later.create(NAMESPACES, {"metadata": {"name": later.namespace}})
    await later.policy("data", CLAIM)
    uid = (await later.create(CLAIMS, claim("data")))["metadata"]["uid"]
    await later.wait(BINDINGS, "data-persistentvolumeclaim", holds=lambda it: "m1" in shares(it))
    adopted = await later.wait(CLAIMS, "data", "m1", lambda it: record(it)["uid"] == uid)
    assert adopted["metadata"]["uid"] == data["metadata"]["uid"]
    assert not is_deleted(adopted)
    await stage.wait(CLUSTERS, "m1", holds=lambda it: later.namespace not in strays(it))

    for each, name in ((later, "data"), (stage, "old")):
        await each.delete(CLAIMS, name)
        await each.wait(CLAIMS, name, "m1", is_deleted)


async def test_a_hub_that_has_lost_its_history_still_follows_later_deletions(stage):
    await stage.run_web()
    before = record(await stage.runs("m1", 3))["checkpoint"]

    await stage.fleet.hub.api.delete(CONFIG_MAPS, HISTORY)

    await stage.wait(DEPLOYMENTS, "web", "m1", lambda it: record(it)["checkpoint"] != before)
    await stage.delete(DEPLOYMENTS, "web")
    await stage.gone(DEPLOYMENTS, "web", "m1")


async def test_a_deleted_binding_comes_back_with_the_shares_that_run(stage):
    await stage.run_web()
    await stage.become_ready("m1")
    before = await stage.get(DEPLOYMENTS, "web", "m1")

    await stage.delete(BINDINGS, "web-deployment")

    assert shares(await stage.wait(BINDINGS, "web-deployment")) == {"m1": 3, "m2": 1}
    await stage.settle()
    assert await stage.get(DEPLOYMENTS, "web", "m1") == before
    await stage.schedule(m1=4)  # a copy is adopted once, so a later decision stands
    await stage.gone(DEPLOYMENTS, "web", "m2")
    assert shares(await stage.get(BINDINGS, "web-deployment")) == {"m1": 4}


async def test_a_member_that_joins_again_is_searched_for_its_copies(stage, apiserver):
    hub, stage.planes["m3"] = stage.fleet.hub.api, apiserver
    await join(hub, apiserver.api, "m3", JoinOptions())
    await stage.is_ready("m3", "True")
    await stage.run_web(shares={"m1": 3, "m3": 1})
    await stage.policy("db", STATEFUL_SET)
    await stage.create(STATEFUL_SETS, deployment("db") | STATEFUL_SET)
    await stage.schedule("db-statefulset", m3=4)
    await stage.wait(STATEFUL_SETS, "db", "m3")
    await unjoin(hub, None, "m3", wait=0, force=True)
    await stage.schedule(m1=4)
    await stage.delete(STATEFUL_SETS, "db")

    await join(hub, apiserver.api, "m3", JoinOptions())

    await stage.gone(STATEFUL_SETS, "db", "m3")
    await stage.wait(BINDINGS, "web-deployment", holds=lambda it: shares(it) == {"m1": 4, "m3": 1})
    await stage.delete(DEPLOYMENTS, "web")
    await stage.gone(DEPLOYMENTS, "web", "m3")
    await unjoin(hub, None, "m3", wait=30, force=False)


async def put_other_hubs_copy(stage, member, replicas, **marks):
    if not await stage.get(NAMESPACES, stage.namespace, member):
        await stage.create(NAMESPACES, {"metadata": {"name": stage.namespace}}, member)
    copy = deployment(replicas=replicas)
    of = f"Deployment.apps {stage.namespace}/web"
    marks |= {"version": 1, "hub": "earlier", "of": of, "uid": "1", "digest": "2"}
    copy["metadata"]["labels"][HUB_LABEL] = "earlier"
    copy["metadata"]["annotations"] = {RECORD: json.dumps(marks)}
    return await stage.create(DEPLOYMENTS, copy, member)


async def test_a_rebuilt_hub_starts_from_the_copies_that_its_policy_admits(stage):
    taken = await put_other_hubs_copy(stage, "m1", 3)
    spared = await put_other_hubs_copy(stage, "m2", 5)
    placement = DIVIDED | {"clusterAffinity": {"clusterNames": ["m1"]}}
    await stage.policy(placement=placement, conflictResolution="Overwrite")
    await stage.create(DEPLOYMENTS, deployment())

    await stage.wait(BINDINGS, "web-deployment", holds=lambda it: shares(it) == {"m1": 3})

    copy = await stage.wait(DEPLOYMENTS, "web", "m1", lambda it: record(it)["hub"] != "earlier")
    assert (copy["metadata"]["uid"], copy["spec"]["replicas"]) == (taken["metadata"]["uid"], 3)
    await stage.delete(DEPLOYMENTS, "web")
    await stage.gone(DEPLOYMENTS, "web", "m1")
    assert await stage.get(DEPLOYMENTS, "web", "m2") == spared


async def test_a_rebuilt_hub_that_was_given_the_old_history_takes_nothing_for_deleted(stage):
    """As after a restore of every object from its manifest, which gives each another uid."""
    await stage.policy(selector=DEPLOYMENT, placement=DIVIDED, conflictResolution="Overwrite")
    await stage.create(DEPLOYMENTS, deployment("other"))
    await stage.schedule("other-deployment", m2=4)
    checkpoint = record(await stage.runs("m2", 4, "other"))["checkpoint"]
    await put_other_hubs_copy(stage, "m2", 4, checkpoint=checkpoint)

    await stage.create(DEPLOYMENTS, deployment())

    await stage.wait(BINDINGS, "web-deployment", holds=lambda it: shares(it) == {"m2": 4})


async def test_a_stateful_set_that_lost_its_binding_waits_for_a_member_that_may_run_it(stage):
    await stage.policy("db", STATEFUL_SET)
    await stage.create(STATEFUL_SETS, deployment("db") | STATEFUL_SET)
    await stage.schedule("db-statefulset", m2=4)
    await stage.wait(STATEFUL_SETS, "db", "m2")
    await stage.patch(STATEFUL_SETS, "db", {"status": {"replicas": 4}}, "m2", subresource="status")
    await stage.wait(STATEFUL_SETS, "db", holds=lambda it: it["status"]["replicas"] == 4)

    async with stage.frozen("m2"):
        async with stage.propagator.down():
            await stage.delete(BINDINGS, "db-statefulset")
        await stage.event("WaitingForMembers", "db")
        assert await stage.get(BINDINGS, "db-statefulset") is None

    assert shares(await stage.wait(BINDINGS, "db-statefulset")) == {"m2": 4}
