"""Work that runs to completion, placed by Restow and copied by Karmada's controllers."""

import json
from contextlib import asynccontextmanager

import pytest

from restow.kube.cache import Cache, watching
from restow.kube.listing import Scope, list_objects
from restow.kube.resources import BINDINGS, DEPLOYMENTS, NAMESPACES, PODS, Resource
from restow.model.meta import Key, Object
from restow.model.traits import Progress
from restow.sandbox.kubelet import FINISH_AFTER
from restow.sandbox.processes import until
from tests.e2e.karmada.trio import start_restow
from tests.e2e.karmada.workloads import binding, edit_placement, pods, propagate, runs, unjoin
from tests.scheduler.stage import DUPLICATED, DYNAMIC, EQUAL, deployment, only

JOBS = Resource("batch/v1", "Job", "jobs")
JOB = Key("default", "work")


def job(pods, **spec):
    template = deployment(*JOB, pods, restartPolicy="Never")["spec"]["template"]
    spec |= {"parallelism": pods, "completions": pods, "template": template}
    return {"metadata": JOB._asdict(), "spec": spec}


@asynccontextmanager
async def recording_pods(fleet):
    """The names of all pods that there have been, by member."""
    seen = {name: set() for name in fleet.members}
    caches = {
        name: Cache(m.api, PODS, Object, Scope("default")) for name, m in fleet.members.items()
    }

    def look(*_):
        for name, cache in caches.items():
            seen[name] |= {pod.metadata.name for pod in cache}

    async with watching(*caches.values()):
        for cache in caches.values():
            cache.subscribe(look)
        yield seen


def counts(seen):
    return {member: len(names) for member, names in seen.items() if names}


async def let_succeed(fleet, *members):
    patch = {"metadata": {"annotations": {FINISH_AFTER: "0"}}}
    running = await pods(fleet, JOB.name, "Running")
    for member in members:
        for pod in running.get(member, []):
            key = Key("default", pod["metadata"]["name"])
            await fleet.members[member].api.patch(PODS, key, patch)


async def finish(fleet):
    """Let the running pods succeed, and give the Job's status on the hub once it is complete."""
    await let_succeed(fleet, *fleet.members)

    async def complete():
        status = json.loads(await fleet.hub.api.get(JOBS, JOB))["status"]
        return any(each["type"] == "Complete" for each in status.get("conditions", [])) and status

    return await until(complete, "the Job to complete", 60)


async def scheduler_has_seen(fleet, placement):
    """A later binding has been placed and runs, so any new copy of the Job would exist by now."""

    async def has_placement():
        raw = await fleet.hub.api.get(BINDINGS, Key("default", "work-job"))
        return placement.items() <= json.loads(raw)["spec"]["placement"].items()

    await until(has_placement, "the binding to follow its policy")
    [cluster, *_] = placement["clusterAffinity"]["clusterNames"]
    await fleet.hub.api.create(NAMESPACES, {"metadata": {"name": "later"}})
    await propagate(fleet, DEPLOYMENTS, deployment("later", "later", 1), only(cluster))
    await until(lambda: list_objects(fleet.members[cluster].api, PODS, dict, Scope("later")))


async def test_a_divided_job_does_all_its_work_once_through_a_policy_edit(fleet, karmada):
    await start_restow(fleet, karmada)
    async with recording_pods(fleet) as seen:
        await propagate(fleet, JOBS, job(8), EQUAL)
        await runs(fleet, JOB.name, m1=4, m2=4)
        await edit_placement(fleet, JOB.name, only("m1"))
        await scheduler_has_seen(fleet, only("m1"))
        assert (await finish(fleet))["succeeded"] == 8
    assert counts(seen) == {"m1": 4, "m2": 4}


async def test_the_part_of_a_divided_job_that_an_unjoin_kills_runs_elsewhere(
    fleet_of_three, karmada
):
    fleet = fleet_of_three
    await start_restow(fleet, karmada)
    async with recording_pods(fleet) as seen:
        await propagate(fleet, JOBS, job(8), EQUAL | only("m1", "m2"))
        await runs(fleet, JOB.name, m1=4, m2=4)
        await edit_placement(fleet, JOB.name, only("m3", "m1", "m2"))
        await scheduler_has_seen(fleet, only("m3", "m1", "m2"))
        await unjoin(fleet, "m2")
        await runs(fleet, JOB.name, m1=4, m3=4)
        assert (await finish(fleet))["succeeded"] == 8
    assert counts(seen) == {"m1": 4, "m2": 4, "m3": 4}


async def test_an_indexed_job_stays_whole_through_a_policy_edit_and_an_unjoin(fleet, karmada):
    await start_restow(fleet, karmada, m1=16)

    async def indexes(member):
        label = "batch.kubernetes.io/job-completion-index"
        running = await pods(fleet, JOB.name, "Running")
        return sorted(int(pod["metadata"]["labels"][label]) for pod in running[member])

    async with recording_pods(fleet) as seen:
        await propagate(fleet, JOBS, job(6, completionMode="Indexed"), DYNAMIC)
        await runs(fleet, JOB.name, m1=6)
        assert await indexes("m1") == [0, 1, 2, 3, 4, 5]
        await edit_placement(fleet, JOB.name, only("m2"))
        await scheduler_has_seen(fleet, only("m2"))
        assert counts(seen) == {"m1": 6}

        await unjoin(fleet, "m1")  # Karmada deletes the copy there, with its work undone.
        await runs(fleet, JOB.name, m2=6)
        assert await indexes("m2") == [0, 1, 2, 3, 4, 5]
        assert (await finish(fleet))["succeeded"] == 6


@pytest.mark.parametrize("strategy", [EQUAL, DUPLICATED], ids=["divided", "duplicated"])
async def test_a_finished_job_stays_finished_through_a_policy_edit_and_an_unjoin(
    fleet, karmada, strategy
):
    await start_restow(fleet, karmada)
    async with recording_pods(fleet) as seen:
        await propagate(fleet, JOBS, job(2), strategy | only("m1"))
        await runs(fleet, JOB.name, m1=2)
        await finish(fleet)
        await edit_placement(fleet, JOB.name, only("m2"))
        await unjoin(fleet, "m1")
        await scheduler_has_seen(fleet, only("m2"))
        assert (await binding(fleet, "work-job")).shares == {}
    assert counts(seen) == {"m1": 2}


async def test_a_killed_part_runs_elsewhere_although_karmada_has_called_its_job_complete(
    fleet_of_three, karmada
):
    fleet = fleet_of_three
    await start_restow(fleet, karmada)

    async def one_part_has_finished():
        return (await binding(fleet, "work-job")).state.run.progress == {
            "m1": Progress.FINISHED,
            "m2": Progress.STARTED,
        }

    async with recording_pods(fleet) as seen:
        await propagate(fleet, JOBS, job(8), EQUAL | only("m1", "m2"))
        await runs(fleet, JOB.name, m1=4, m2=4)
        await let_succeed(fleet, "m1")
        await until(one_part_has_finished, "the part in m1 to finish")
        await unjoin(fleet, "m2")
        assert (await finish(fleet))["succeeded"] == 4
        await edit_placement(fleet, JOB.name, only("m1", "m3"))
        await runs(fleet, JOB.name, m3=4)
    assert counts(seen) == {"m1": 4, "m2": 4, "m3": 4}
