"""A member is as rich as a real cluster, and the hub can be restored."""

import asyncio

import pytest

from restow.kube.cache import Cache, watching
from restow.kube.listing import Scope, list_objects
from restow.kube.resources import CLAIMS, CONFIG_MAPS, DEPLOYMENTS, PODS, VOLUMES, Resource
from restow.model.meta import Key, Object
from restow.model.view import decode
from restow.sandbox import story
from restow.sandbox.fleet import start_fleet
from restow.sandbox.kubelet import CRASH_AFTER, FINISH_AFTER, RESTART_AFTER
from restow.sandbox.plane import BARE
from restow.sandbox.processes import until
from tests.sandbox.disruptions import back_up_hub, rebuild_hub, restore_hub

JOBS = Resource("batch/v1", "Job", "jobs")


@pytest.fixture(scope="module")
async def fleet(sandbox):
    fleet = await start_fleet(sandbox, ["m1"], BARE)
    await fleet.members["m1"].add_node("node")
    return fleet


@pytest.fixture
def member(fleet):
    return fleet.members["m1"].api


def reaches(api, resource, name, test):
    async def look():
        tree = decode(await api.get(resource, Key("default", name)), dict)
        return test(tree["status"]) and tree

    return until(look, f"{resource.kind} {name}")


def job(name, annotations, restart_policy="Never", **spec):
    pod = {"restartPolicy": restart_policy, "containers": [{"name": "app", "image": "app"}]}
    template = {"metadata": {"annotations": annotations}, "spec": pod}
    return {"metadata": Key("default", name)._asdict(), "spec": {"template": template, **spec}}


def has_ended(how):
    return lambda status: any(each["type"] == how for each in status.get("conditions", []))


async def test_jobs_complete_fail_and_expire(member):
    once = {"backoffLimit": 0}
    crashing = {CRASH_AFTER: "100ms", RESTART_AFTER: "100ms"}
    await member.create(JOBS, job("good", {FINISH_AFTER: "100ms"}, completions=2))
    await member.create(JOBS, job("bad", crashing, **once))
    await member.create(JOBS, job("restarting", crashing, "OnFailure", backoffLimit=2))
    await member.create(JOBS, job("brief", {FINISH_AFTER: "0"}, ttlSecondsAfterFinished=0))

    assert (await reaches(member, JOBS, "good", has_ended("Complete")))["status"]["succeeded"] == 2
    assert (await reaches(member, JOBS, "bad", has_ended("Failed")))["status"]["failed"] == 1
    await reaches(member, JOBS, "restarting", has_ended("Failed"))

    async def has_expired():
        return await member.find(JOBS, Key("default", "brief")) is None

    await until(has_expired, "the Job with a TTL to go")
    [pod] = await list_objects(member, PODS, Object, Scope("default", labels="job-name=bad"))
    spec = decode(await member.get(PODS, pod.metadata.key), dict)["spec"]
    assert spec["serviceAccountName"] == "default"


async def test_a_claim_gets_the_default_class_binds_grows_and_takes_its_volume_along(member):
    def size(storage):
        return {"resources": {"requests": {"storage": storage}}}

    key = Key("default", "data")
    spec = {"accessModes": ["ReadWriteOnce"], **size("1Gi")}
    await member.create(CLAIMS, {"metadata": key._asdict(), "spec": spec})
    claim = await reaches(member, CLAIMS, "data", lambda status: status["phase"] == "Bound")
    assert claim["spec"]["storageClassName"] == "standard"

    await member.patch(CLAIMS, key, {"spec": size("2Gi")})
    await reaches(member, CLAIMS, "data", lambda status: status["capacity"] == {"storage": "2Gi"})

    async def has_no_volume():
        return not await list_objects(member, VOLUMES, Object)

    await member.delete(CLAIMS, key)
    await until(has_no_volume, "the volume to go")


async def test_a_restored_hub_is_as_it_was_saved_and_a_rebuilt_one_is_empty(fleet, member):
    hub, later = fleet.hub.api, {"metadata": {"namespace": "default", "name": "later"}}
    saved = await hub.create(DEPLOYMENTS, story.DEPLOYMENT)
    snapshot = await back_up_hub(fleet)
    await hub.patch(DEPLOYMENTS, story.WORKLOAD, {"spec": {"replicas": 1}})
    await asyncio.gather(hub.create(CONFIG_MAPS, later), member.create(CONFIG_MAPS, later))

    async with watching(cache := Cache(hub, DEPLOYMENTS, Object)):
        await restore_hub(fleet, snapshot)
        await until(lambda: cache.get(story.WORKLOAD).metadata.generation == 1, "a new list", 30)
    assert decode(await hub.get(DEPLOYMENTS, story.WORKLOAD), dict) == decode(saved, dict)
    assert await hub.find(CONFIG_MAPS, Key("default", "later")) is None

    await rebuild_hub(fleet)
    assert await hub.find(DEPLOYMENTS, story.WORKLOAD) is None
    assert await member.find(CONFIG_MAPS, Key("default", "later"))
    fleet.sandbox.check()
