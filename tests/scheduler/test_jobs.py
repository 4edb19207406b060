"""The scheduler reads a Job's traits and progress from a real hub."""

from prometheus_client import REGISTRY

from restow.kube.resources import BINDINGS, CLUSTERS, Resource
from restow.model.meta import Key
from restow.model.traits import Progress
from restow.sandbox.processes import until
from restow.scheduling.fleet import KARMADA_FINALIZER
from tests.scheduler.stage import DYNAMIC, EQUAL, binding, deployment, only

JOBS = Resource("batch/v1", "Job", "jobs")
COMPLETE = {"succeeded": 4, "conditions": [{"type": "Complete", "status": "True"}]}


async def run_job(stage, name, placement, **spec):
    template = deployment(stage.namespace, name, 0)["spec"]["template"]
    template["spec"]["restartPolicy"] = "Never"
    spec |= {"parallelism": 4, "completions": 8, "template": template}
    await stage.api.create(
        JOBS, {"metadata": {"namespace": stage.namespace, "name": name}, "spec": spec}
    )
    tree = binding(stage.namespace, name, 4, placement)
    tree["spec"]["resource"] |= {"apiVersion": "batch/v1", "kind": "Job"}
    await stage.api.create(BINDINGS, tree)


async def report(stage, name, **statuses):
    members = [{"clusterName": c, "applied": True, "status": it} for c, it in statuses.items()]
    patch = {"status": {"aggregatedStatus": members}}
    await stage.api.patch(BINDINGS, stage.key(name), patch, subresource="status")


def reserved():
    return REGISTRY.get_sample_value("restow_scheduler_reserved_replicas")


async def test_an_indexed_job_goes_whole_and_moves_only_before_it_starts(stage):
    for name, cpu in [("m1", 3), ("m2", 4), ("m3", 4)]:
        await stage.cluster(name, cpu)
    async with stage.scheduler():
        await run_job(
            stage, "crunch", EQUAL | only("m1", "m2"), completionMode="Indexed", suspend=True
        )
        assert (await stage.placed("crunch"), reserved()) == ({"m2": 4}, 0)
        await report(stage, "crunch", m2={"conditions": [{"type": "Suspended", "status": "True"}]})
        await stage.edit("crunch", placement=EQUAL | only("m3"))
        assert await stage.placed("crunch") == {"m3": 4}
        await report(stage, "crunch", m3={"active": 4})
        await stage.edit("crunch", placement=EQUAL | only("m2"))
        assert await stage.placed("crunch") == {"m3": 4}


async def test_karmadas_unjoin_places_an_unfinished_part_again_and_never_a_finished_one(stage):
    async def finalizers(name, *names):
        await stage.api.patch(CLUSTERS, Key("", name), {"metadata": {"finalizers": names}})

    for name in ("m1", "m2"):
        await stage.cluster(name, 9)
    async with stage.scheduler():
        await run_job(stage, "crunch", EQUAL)
        assert (await stage.placed("crunch"), reserved()) == ({"m1": 2, "m2": 2}, 4)
        await report(stage, "crunch", m1=COMPLETE, m2={"active": 2})
        progress = {"m1": Progress.FINISHED, "m2": Progress.STARTED}
        await stage.when("crunch", lambda one: one.state.run.progress == progress)
        await until(lambda: reserved() == 0, "the reservations to end")

        await report(stage, "crunch")
        for name in ("m3", "m4"):
            await stage.cluster(name, 9)
        try:
            for name in ("m1", "m2"):
                await finalizers(name, KARMADA_FINALIZER)
            for name in ("m1", "m2"):
                await stage.api.request("DELETE", CLUSTERS.path("", name))
            left = await stage.when("crunch", lambda one: not {"m1", "m2"} & one.shares.keys())
        finally:
            for name in ("m1", "m2"):
                await finalizers(name)
        assert list(left.shares.values()) == [2]


async def test_suspended_jobs_that_are_resumed_together_do_not_share_one_clusters_room(stage):
    for name in ("m1", "m2"):
        await stage.cluster(name, 4)
    names = ("one", "two", "three")
    async with stage.scheduler():
        for name in names:
            await run_job(stage, name, DYNAMIC, completionMode="Indexed", suspend=True)
            assert await stage.placed(name) == {"m1": 4}
        for name in names[:2]:
            await stage.api.patch(JOBS, Key(stage.namespace, name), {"spec": {"suspend": False}})
        resumed = [
            await stage.when(it, lambda one: not one.state.run.suspended) for it in names[:2]
        ]
        assert sorted(name for one in resumed for name in one.shares) == ["m1", "m2"]

        await stage.api.patch(JOBS, Key(stage.namespace, "three"), {"spec": {"suspend": False}})
        last = await stage.when("three", lambda one: one.scheduled.reason == "Unschedulable")
        assert last.state.run.suspended
        await stage.cluster("m3", 4)
        assert (await stage.when("three", lambda one: not one.state.run.suspended)).shares == {
            "m3": 4
        }
