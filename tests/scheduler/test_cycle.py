import asyncio
import json
from collections import Counter

from prometheus_client import REGISTRY

from restow.admin.objects import ensure_namespace
from restow.kube.resources import BINDINGS, CLUSTER_BINDINGS, CLUSTERS, CONFIG_MAPS
from restow.model.binding import APPLIED_PLACEMENT, CLUSTER_POLICY_ID, POLICY_NAME, Binding
from restow.model.meta import Key
from restow.model.pause import PAUSE_KEY
from restow.model.view import decode
from restow.sandbox.processes import until
from restow.scheduling.binding_info import SchedulerOptions
from tests.scheduler.stage import AGGREGATED, DUPLICATED, DYNAMIC, EQUAL, binding, only


async def test_a_binding_is_placed_and_scaled_with_its_condition_and_events(stage):
    await stage.cluster("m1", 6)
    await stage.cluster("m2", 3)
    async with stage.scheduler():
        await stage.bind("web", 6)
        assert await stage.placed("web") == {"m1": 4, "m2": 2}
        placed = await stage.get("web")
        assert (placed.scheduled.status, placed.scheduled.reason) == ("True", "Success")
        assert placed.status.last_scheduled_time
        assert "AvailableReplicas" in placed.metadata.annotations[APPLIED_PLACEMENT]
        while len(told := await stage.events("ScheduleBindingSucceed")) < 2:
            await asyncio.sleep(0.02)
        assert told == [(kind, "Shares: m1 4, m2 2.") for kind in ("Deployment", "ResourceBinding")]
        await stage.edit("web", replicas=9)
        assert await stage.placed("web") == {"m1": 6, "m2": 3}
        await stage.edit("web", replicas=3)
        assert await stage.placed("web") == {"m1": 2, "m2": 1}


async def test_a_cluster_scoped_binding_is_placed(stage):
    await stage.cluster("m1", 1)
    tree = {
        "metadata": {"name": "team-namespace", "labels": {CLUSTER_POLICY_ID: "id"}},
        "spec": {
            "resource": {"apiVersion": "v1", "kind": "Namespace", "name": "team"},
            "placement": {},
        },
    }

    async def shares():
        raw = await stage.api.get(CLUSTER_BINDINGS, Key("", "team-namespace"))
        return decode(raw, Binding).shares

    async with stage.scheduler():
        await stage.api.create(CLUSTER_BINDINGS, tree)
        assert await until(shares) == {"m1": 0}


async def test_bindings_of_other_schedulers_suspended_ones_and_unclaimed_ones_are_left(stage):
    await stage.cluster("m1", 10)
    await stage.bind("theirs", 1, schedulerName="other")
    await stage.bind("suspended", 1, suspension={"scheduling": True})
    unclaimed = binding(stage.namespace, "unclaimed", 1)
    del unclaimed["metadata"]["labels"]
    await stage.api.create(BINDINGS, unclaimed)
    async with stage.scheduler():
        await stage.bind("web", 1)
        await stage.placed("web")
        for name in ("theirs", "suspended", "unclaimed"):
            assert (await stage.get(name)).scheduled is None
        await stage.edit("suspended", suspension=None)
        assert await stage.placed("suspended") == {"m1": 1}


async def test_scarce_room_goes_to_the_highest_priority(stage):
    await stage.cluster("m1", 4)
    for name, priority in {"a": 1, "b": 9, "c": 5}.items():
        await stage.bind(name, 4, schedulePriority={"priority": priority})
    async with stage.scheduler():
        assert await stage.placed("b") == {"m1": 4}
        for name in "ac":
            assert (await stage.refused(name, "Unschedulable")).shares == {}


async def test_replicas_on_their_way_hold_their_room_across_a_restart(stage):
    await stage.cluster("m1", 4)
    async with stage.scheduler():
        await stage.bind("first", 3)
        await stage.placed("first")
    await stage.bind("second", 3)
    async with stage.scheduler():
        waiting = await stage.refused("second", "Unschedulable")
        assert waiting.scheduled.message.startswith("2 of 3 replicas do not fit")
        await stage.api.delete(BINDINGS, stage.key("first"))
        assert await stage.placed("second") == {"m1": 3}


async def test_a_reservation_lapses_if_its_pods_never_appear(stage):
    await stage.cluster("m1", 4)
    async with stage.scheduler(options=SchedulerOptions(reservation_ttl=0.5)):
        await stage.bind("first", 3)
        await stage.bind("second", 3)
        assert [await stage.placed("first"), await stage.placed("second")] == [{"m1": 3}] * 2


async def test_a_partial_placement_is_filled_as_the_summary_grows(stage):
    await stage.cluster("m1", 2)
    async with stage.scheduler():
        await stage.bind("web", 5)
        assert (await stage.refused("web", "Unschedulable")).shares == {}
        await stage.policy("web", {"restow.dev/partial": "true"})
        assert (await stage.when("web", lambda b: b.shares)).shares == {"m1": 2}
        await stage.summary("m1", 5)
        assert await stage.placed("web") == {"m1": 5}


async def test_a_copy_follows_clusters_that_join(stage):
    await stage.cluster("m1", 1)
    async with stage.scheduler():
        await stage.bind("web", 2, DUPLICATED)
        assert await stage.placed("web") == {"m1": 2}
        await stage.cluster("m2", 1)
        assert (await stage.when("web", lambda b: "m2" in b.shares)).shares == {"m1": 2, "m2": 2}


async def test_a_deleted_cluster_gives_its_share_to_the_others(stage):
    await stage.cluster("m1", 4)
    await stage.cluster("m2", 4)
    async with stage.scheduler():
        await stage.bind("web", 4)
        assert await stage.placed("web") == {"m1": 2, "m2": 2}
        await stage.api.delete(CLUSTERS, Key("", "m1"))
        assert (await stage.when("web", lambda b: "m1" not in b.shares)).shares == {"m2": 4}


async def test_a_move_removes_replicas_only_as_new_ones_are_ready_and_survives_a_restart(stage):
    await stage.cluster("m1", 8)
    await stage.cluster("m2", 8)
    async with stage.scheduler():
        await stage.bind("web", 4, DYNAMIC | only("m1"))
        await stage.placed("web")
        await stage.report("web", m1=4)
        await stage.edit("web", placement=only("m2"))
        assert await stage.placed("web") == {"m1": 4, "m2": 4}
        await stage.report("web", m1=4, m2=1)
        assert (await stage.when("web", lambda b: b.shares["m1"] < 4)).shares == {"m1": 3, "m2": 4}
    async with stage.scheduler():
        await stage.report("web", m1=3, m2=4)
        assert (await stage.when("web", lambda b: b.state.settled)).shares == {"m2": 4}


async def test_a_move_whose_pods_never_get_ready_is_taken_back_with_the_reason(stage):
    await stage.cluster("m1", 8)
    await stage.cluster("m2", 8)
    async with stage.scheduler(options=SchedulerOptions(move_timeout=1)):
        await stage.bind("web", 4, DYNAMIC | only("m1"))
        await stage.placed("web")
        await stage.report("web", m1=4)
        await stage.edit("web", placement=only("m2"))
        [(_, told), *_] = await until(lambda: stage.events("MoveTakenBack"))
        assert told == "Took the move back, to m1 4: new replicas were not ready after 1s (m2 4)."


async def test_a_paused_move_begins_on_resume_and_scaling_works_meanwhile(stage):
    await stage.cluster("m1", 8)
    await stage.cluster("m2", 8)
    await ensure_namespace(stage.api, PAUSE_KEY.namespace)
    pause = {"metadata": PAUSE_KEY._asdict(), "data": {f"namespace.{stage.namespace}": ""}}
    await stage.api.create(CONFIG_MAPS, pause)
    async with stage.scheduler():
        await stage.bind("web", 4, DYNAMIC | only("m1"))
        await stage.placed("web")
        await stage.report("web", m1=4)
        await stage.edit("web", placement=only("m2"), replicas=3)
        assert await stage.placed("web") == {"m1": 3}
        await stage.api.delete(CONFIG_MAPS, PAUSE_KEY)
        assert (await stage.when("web", lambda b: "m2" in b.shares)).shares == {"m1": 3, "m2": 3}


async def test_rivals_in_one_batch_get_different_clusters(stage):
    names = ["a", "b", "c"]
    for number in range(3):
        await stage.cluster(f"m{number}", 10)
    for name in names:
        await stage.bind(name, 1, AGGREGATED, workloadAffinityGroups={"antiAffinityGroup": "db"})
    async with stage.scheduler():
        shares = [await stage.placed(name) for name in names]
    assert sum(map(Counter, shares), Counter()) == {"m0": 1, "m1": 1, "m2": 1}


async def test_a_binding_that_makes_no_sense_says_why_and_stops_no_other(stage):
    await stage.cluster("m1", 10)
    await stage.bind("negative", 1, cpu="-1")
    await stage.bind("web", 1, EQUAL)
    async with stage.scheduler():
        assert await stage.placed("web") == {"m1": 1}
        message = (await stage.refused("negative", "SchedulerError")).scheduled.message
        assert message == "spec.replicaRequirements.resourceRequest.cpu: '-1' must not be negative"


async def test_an_adopted_binding_leaves_a_cluster_that_is_relabelled(stage):
    await stage.cluster("m1", 8, {"tier": "gold"})
    await stage.cluster("m2", 8, {"tier": "gold"})
    gold = DYNAMIC | {"clusterAffinity": {"labelSelector": {"matchLabels": {"tier": "gold"}}}}
    tree = binding(stage.namespace, "web", 2, gold, clusters=[{"name": "m1", "replicas": 2}])
    tree["metadata"]["annotations"][APPLIED_PLACEMENT] = json.dumps(gold)
    await stage.api.create(BINDINGS, tree)
    await stage.report("web", m1=2)
    async with stage.scheduler():
        assert await stage.placed("web") == {"m1": 2}
        await stage.api.patch(CLUSTERS, Key("", "m1"), {"metadata": {"labels": {"tier": "tin"}}})
        assert (await stage.when("web", lambda b: b.state.move)).state.move.target == {"m2": 2}


async def test_a_policys_other_objects_leave_a_cluster_only_after_its_workloads(stage):
    await stage.cluster("m1", 9)
    await stage.cluster("m2", 9)
    await stage.bind("web", 2, DYNAMIC | only("m1"))
    for name, policy, api_version, kind in (
        ("service", "web", "v1", "Service"),
        ("cron", "web", "batch/v1", "CronJob"),
        ("unrelated", "other", "v1", "Service"),
    ):
        tree = binding(stage.namespace, name, 0, only("m1"), replicaRequirements=None)
        tree["spec"]["resource"] |= {"apiVersion": api_version, "kind": kind}
        tree["metadata"]["annotations"][POLICY_NAME] = policy
        await stage.api.create(BINDINGS, tree)
    async with stage.scheduler():
        assert await stage.placed("web") == {"m1": 2}
        await stage.report("web", m1=2)
        for name in ("service", "cron", "unrelated"):
            assert await stage.placed(name) == {"m1": 0}
            await stage.edit(name, placement=only("m2"))
        assert await stage.placed("unrelated") == await stage.placed("cron") == {"m2": 0}
        assert await stage.placed("service") == {"m1": 0, "m2": 0}
        await stage.edit("web", placement=only("m2"))
        assert await stage.placed("web") == {"m1": 2, "m2": 2}
        assert "also stays in m1" in (await stage.get("service")).scheduled.message
        assert REGISTRY.get_sample_value("restow_scheduler_waiting_bindings") == 0
        await stage.report("web", m1=2, m2=2)
        left = await stage.when("service", lambda one: one.shares == {"m2": 0})
        assert left.state.request is None
        assert await stage.placed("web") == {"m2": 2}
