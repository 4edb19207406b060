"""Work that runs to completion runs once. The test plays the scheduler and the Job controller."""

import time

import pytest

from restow.admin.membership import JoinOptions, join, unjoin
from restow.kube.resources import BINDINGS, CLUSTERS, CRDS, NAMESPACES, PODS, POLICIES, Resource
from restow.model.meta import timestamp
from restow.model.state import STATE_ANNOTATION, Run, State, write_state
from restow.policy.parts import PARTS, RUN_AGAIN
from tests.propagator.conditions import conditions, wait_for_condition
from tests.propagator.informers.test_kinds import definition, served
from tests.propagator.stage import DIVIDED

JOBS = Resource("batch/v1", "Job", "jobs")
CRON_JOBS = Resource("batch/v1", "CronJob", "cronjobs")
POD = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "sum"}]}
BINDING = "sum-job"


async def run_job(stage, shares, placement=DIVIDED, **spec):
    await stage.policy("sum", {"apiVersion": "batch/v1", "kind": "Job"}, placement=placement)
    await stage.create(
        JOBS, {"metadata": {"name": "sum"}, "spec": {"template": {"spec": POD}} | spec}
    )
    await stage.schedule(BINDING, **shares)


async def run_halves(stage):
    """8 completions, which run as 4+4."""
    await run_job(stage, {"m1": 1, "m2": 1}, completions=8, parallelism=2)
    return [await stage.wait(JOBS, "sum", member) for member in ("m1", "m2")]


async def report(stage, member, **status):
    await stage.wait(JOBS, "sum", member)
    await stage.patch(JOBS, "sum", {"status": status}, member, subresource="status")


async def start(stage, member, **status):
    await report(stage, member, active=1, ready=1, startTime=timestamp(1000), **status)
    await stage.entry(member, lambda entry: entry["status"]["active"], BINDING)


async def finish(stage, member, types=("SuccessCriteriaMet", "Complete"), reason="", **status):
    now = timestamp(time.time())
    if "Complete" in types:
        count = (await stage.wait(JOBS, "sum", member))["spec"]["completions"]
        status |= {"succeeded": count, "completionTime": now}
    ended = [{"type": it, "status": "True", "reason": reason} for it in types]
    await report(
        stage, member, active=0, ready=0, startTime=timestamp(1000), conditions=ended, **status
    )


async def hub_status(stage, holds):
    return (await stage.wait(JOBS, "sum", holds=lambda job: holds(job["status"])))["status"]


async def hub_says(stage, type, status="True"):
    job = await stage.wait(JOBS, "sum", holds=lambda it: conditions(it)[type]["status"] == status)
    return job["status"]


async def next_copy(stage, member, earlier):
    uid = earlier["metadata"]["uid"]
    return await stage.wait(JOBS, "sum", member, lambda it: it["metadata"]["uid"] != uid)


async def has_no_copy(stage, *members):
    await stage.settle()
    return [await stage.get(JOBS, "sum", member) for member in members] == [None] * len(members)


async def test_a_started_part_is_finished_where_it_is_though_its_share_has_gone(stage):
    await run_halves(stage)
    for member in ("m1", "m2"):
        await start(stage, member)

    await stage.schedule(BINDING, m1=2)

    await finish(stage, "m1")
    assert "conditions" not in await hub_status(stage, lambda it: it["succeeded"] == 4)
    await stage.patch(JOBS, "sum", {"spec": {"backoffLimit": 9}})
    kept = await stage.wait(JOBS, "sum", "m2", lambda it: it["spec"]["backoffLimit"] == 9)
    assert (kept["spec"]["parallelism"], kept["spec"]["completions"]) == (1, 4)
    assert PARTS not in kept["metadata"]["annotations"]
    await finish(stage, "m2")
    assert (await hub_says(stage, "Complete"))["succeeded"] == 8
    await stage.gone(JOBS, "sum", "m2")


async def test_a_part_that_never_started_is_run_by_the_member_that_is_left(stage):
    first, _ = await run_halves(stage)
    await start(stage, "m1")

    await stage.schedule(BINDING, m1=2)

    await stage.gone(JOBS, "sum", "m2")
    await finish(stage, "m1")
    assert (await next_copy(stage, "m1", first))["spec"]["completions"] == 4
    assert "conditions" not in await hub_status(stage, lambda it: it["succeeded"] == 4)
    await finish(stage, "m1")
    assert (await hub_says(stage, "Complete"))["succeeded"] == 8


async def test_a_finished_job_never_runs_again(stage):
    await run_job(stage, {"m1": 1}, placement={})
    await finish(stage, "m1")
    await hub_says(stage, "Complete")

    await stage.delete(JOBS, "sum", "m1")
    assert await has_no_copy(stage, "m1")
    await stage.schedule(BINDING, m2=1)
    assert await has_no_copy(stage, "m1", "m2")
    await stage.delete(BINDINGS, BINDING)
    await stage.schedule(BINDING, m1=1, m2=1)
    assert await has_no_copy(stage, "m1", "m2")
    await stage.patch(JOBS, "sum", {"metadata": {"annotations": {PARTS: None}}})
    assert await has_no_copy(stage, "m1", "m2")
    await wait_for_condition(stage, "FullyApplied", "True", BINDING)


async def test_an_indexed_job_runs_whole_in_one_member_whatever_the_shares(stage):
    await run_job(stage, {"m1": 1, "m2": 1}, completionMode="Indexed", completions=6, parallelism=2)

    spec = (await stage.wait(JOBS, "sum", "m1"))["spec"]
    assert (spec["parallelism"], spec["completions"]) == (2, 6)
    assert await has_no_copy(stage, "m2")
    await start(stage, "m1", succeeded=4, completedIndexes="0-2,4")
    status = await hub_status(stage, lambda it: it["succeeded"] == 4)
    assert (status["completedIndexes"], status["ready"]) == ("0-2,4", 1)
    await finish(stage, "m1", completedIndexes="0-5")
    assert (await hub_says(stage, "Complete"))["completedIndexes"] == "0-5"


async def test_a_finished_job_goes_everywhere_after_its_time_to_live(stage):
    await run_job(stage, {"m1": 1}, ttlSecondsAfterFinished=1)
    assert "ttlSecondsAfterFinished" not in (await stage.wait(JOBS, "sum", "m1"))["spec"]
    finished_at = time.monotonic()

    await finish(stage, "m1")

    await stage.gone(JOBS, "sum")
    assert time.monotonic() - finished_at >= 1
    await stage.gone(JOBS, "sum", "m1")


async def test_the_hubs_job_is_suspended_resumed_and_fails_with_its_copies(stage):
    await run_halves(stage)

    for status in ("True", "False"):
        await stage.patch(JOBS, "sum", {"spec": {"suspend": status == "True"}})
        for member in ("m1", "m2"):
            await report(stage, member, conditions=[{"type": "Suspended", "status": status}])
        await hub_says(stage, "Suspended", status)
    await finish(stage, "m1", ("FailureTarget", "Failed"), "BackoffLimitExceeded", failed=1)
    await finish(stage, "m2")

    status = await hub_says(stage, "Failed")
    assert (status["succeeded"], status["failed"]) == (4, 1)
    assert status["conditions"][-1]["reason"] == "BackoffLimitExceeded"
    await wait_for_condition(stage, "Healthy", "False", BINDING, saying="m1")


async def test_a_job_whose_pods_are_refused_is_not_healthy(stage):
    await run_job(stage, {"m1": 1})

    await report(stage, "m1", ready=0, startTime=timestamp(1000))

    await wait_for_condition(stage, "Healthy", "False", BINDING, saying="m1")
    await start(stage, "m1")
    await wait_for_condition(stage, "Healthy", "True", BINDING)


async def test_a_started_copy_that_is_deleted_runs_again_only_when_the_user_asks(stage):
    await run_halves(stage)
    await finish(stage, "m1")
    await start(stage, "m2", succeeded=1)

    await stage.delete(JOBS, "sum", "m2")

    await wait_for_condition(stage, "FullyApplied", "False", BINDING, saying=f"{RUN_AGAIN}=m2")
    assert "deleted" in await stage.event("PartLost", "sum")
    assert await has_no_copy(stage, "m2")
    assert "conditions" not in await hub_status(stage, lambda it: "active" not in it)
    await stage.patch(JOBS, "sum", {"metadata": {"annotations": {RUN_AGAIN: "m2"}}})
    assert (await stage.wait(JOBS, "sum", "m2"))["spec"]["completions"] == 3
    await finish(stage, "m2")
    assert (await hub_says(stage, "Complete"))["succeeded"] == 8


async def test_a_copy_that_is_deleted_before_it_started_is_made_again(stage):
    first, _ = await run_halves(stage)
    await wait_for_condition(stage, "FullyApplied", "True", BINDING)

    await stage.delete(JOBS, "sum", "m1")

    assert (await next_copy(stage, "m1", first))["spec"]["completions"] == 4


async def test_a_job_with_no_ledger_keeps_the_parts_that_its_copies_have(stage):
    """As one that an earlier release started."""
    copies = await run_halves(stage)
    await finish(stage, "m1")
    await start(stage, "m2")

    async with stage.propagator.down():
        await stage.patch(JOBS, "sum", {"metadata": {"annotations": {PARTS: None}}})
        await stage.patch(
            BINDINGS, BINDING, {"spec": {"clusters": [{"name": "m1", "replicas": 2}]}}
        )

    await stage.wait(JOBS, "sum", holds=lambda it: it["metadata"]["annotations"][PARTS])
    await stage.settle()
    for member, copy in zip(("m1", "m2"), copies, strict=True):
        assert (await stage.get(JOBS, "sum", member))["metadata"]["uid"] == copy["metadata"]["uid"]
    await finish(stage, "m2")
    assert (await hub_says(stage, "Complete"))["succeeded"] == 8


@pytest.mark.parametrize("is_exported", [False, True], ids=["dropped", "set back"])
async def test_a_ledger_that_is_overwritten_by_a_manifest_is_put_back(stage, is_exported):
    """As `kubectl replace` does. Only the ledger knows of the copy that m1 had first."""
    first, _ = await run_halves(stage)
    await start(stage, "m1")
    exported = (await stage.get(JOBS, "sum"))["metadata"]["annotations"][PARTS]
    await stage.schedule(BINDING, m1=2)
    await finish(stage, "m1")
    second = await next_copy(stage, "m1", first)
    await start(stage, "m1")

    annotations = {PARTS: exported if is_exported else None}
    await stage.patch(JOBS, "sum", {"metadata": {"annotations": annotations}})

    await finish(stage, "m1")
    assert (await hub_says(stage, "Complete"))["succeeded"] == 8
    assert (await stage.get(JOBS, "sum", "m1"))["metadata"]["uid"] == second["metadata"]["uid"]


async def test_a_part_that_only_a_restored_ledger_remembers_is_reported_as_lost(stage):
    first, _ = await run_halves(stage)
    await start(stage, "m1")
    backup = (await stage.get(JOBS, "sum"))["metadata"]["annotations"][PARTS]
    await stage.schedule(BINDING, m1=2)
    await finish(stage, "m1")
    await next_copy(stage, "m1", first)

    async with stage.propagator.down():
        await stage.patch(JOBS, "sum", {"metadata": {"annotations": {PARTS: backup}}})

    await wait_for_condition(stage, "FullyApplied", "False", BINDING, saying=f"{RUN_AGAIN}=m1")


async def test_a_job_that_is_made_again_while_its_member_is_away_runs_again(stage):
    await run_job(stage, {"m2": 1}, completions=1)
    earlier = await stage.wait(JOBS, "sum", "m2")
    await finish(stage, "m2")
    await hub_says(stage, "Complete")

    async with stage.frozen("m2"):
        await stage.delete(JOBS, "sum")
        await stage.gone(BINDINGS, BINDING)
        spec = {"template": {"spec": POD}, "completions": 1}
        await stage.create(JOBS, {"metadata": {"name": "sum"}, "spec": spec})
        await stage.schedule(BINDING, m2=1)
        assert "status" not in await stage.entry("m2", lambda entry: True, BINDING)

    await next_copy(stage, "m2", earlier)
    assert "conditions" not in (await stage.get(JOBS, "sum"))["status"]


async def test_a_job_is_not_credited_with_the_work_of_an_earlier_one_of_its_name(stage):
    await run_job(stage, {"m1": 1})
    await finish(stage, "m1")
    await hub_says(stage, "Complete")
    await stage.delete(POLICIES, "sum")
    await stage.wait(BINDINGS, BINDING, holds=lambda it: not it["metadata"].get("labels"))
    await stage.delete(BINDINGS, BINDING)
    await stage.delete(JOBS, "sum", "m1")
    assert await has_no_copy(stage, "m1")
    await stage.delete(JOBS, "sum")

    await run_job(stage, {"m1": 1})

    assert not (await stage.wait(JOBS, "sum", "m1"))["status"]


async def test_work_that_is_left_when_the_last_share_has_gone_is_placed_afresh(stage):
    """The scheduler had handed m2's part to m1, and takes both for started when m1 leaves."""
    await run_halves(stage)
    await start(stage, "m1")
    await stage.schedule(BINDING, m1=2)
    await stage.gone(JOBS, "sum", "m2")
    state = {STATE_ANNOTATION: write_state(State(run=Run({"m1": 2}, divided=True)))}
    old = await stage.patch(BINDINGS, BINDING, {"metadata": {"annotations": state}})

    await stage.schedule(BINDING)
    await stage.patch(JOBS, "sum", {"metadata": {"finalizers": ["example.com/slow"]}}, "m1")
    await finish(stage, "m1")
    await stage.wait(JOBS, "sum", "m1", lambda it: it["metadata"]["deletionTimestamp"])
    await hub_status(stage, lambda status: status["succeeded"] == 4)
    await stage.settle()
    uid = old["metadata"]["uid"]
    assert (await stage.get(BINDINGS, BINDING))["metadata"]["uid"] == uid
    await stage.patch(JOBS, "sum", {"metadata": {"finalizers": None}}, "m1")

    await stage.wait(BINDINGS, BINDING, holds=lambda it: it["metadata"]["uid"] != uid)
    await stage.schedule(BINDING, m2=2)
    await finish(stage, "m2")
    assert (await hub_says(stage, "Complete"))["succeeded"] == 8


async def test_work_in_a_member_that_is_unjoined_by_force_is_not_called_complete(stage):
    await run_halves(stage)
    await finish(stage, "m1")
    await start(stage, "m2")
    await stage.schedule(BINDING, m1=1)

    async with stage.propagator.down():
        await stage.patch(CLUSTERS, "m2", {"metadata": {"finalizers": None}})
        await stage.delete(CLUSTERS, "m2")
    try:
        await wait_for_condition(
            stage, "FullyApplied", "False", BINDING, saying="may still be running there"
        )
        assert "conditions" not in await hub_status(stage, lambda it: "active" not in it)
    finally:
        await join(stage.fleet.hub.api, stage.fleet.members["m2"].api, "m2", JoinOptions())
        await stage.is_ready("m2", "True")

    await finish(stage, "m2")
    assert (await hub_says(stage, "Complete"))["succeeded"] == 8


async def test_a_part_that_never_reached_its_member_is_handed_on_once_that_joins_again(stage):
    await stage.create(NAMESPACES, {"metadata": {"name": stage.namespace}}, "m2")
    obstacle = {"metadata": {"name": "sum"}, "spec": {"template": {"spec": POD}}}
    await stage.create(JOBS, obstacle, "m2")
    await run_job(stage, {"m2": 1}, completions=4)
    await wait_for_condition(stage, "FullyApplied", "False", BINDING, saying="already there")

    await unjoin(stage.fleet.hub.api, None, "m2", wait=0, force=True)
    try:
        await wait_for_condition(stage, "FullyApplied", "False", BINDING, saying="unjoined")
        await stage.schedule(BINDING, m1=1)
        await stage.settle("m1")
        assert await stage.get(JOBS, "sum", "m1") is None
    finally:
        await join(stage.fleet.hub.api, stage.fleet.members["m2"].api, "m2", JoinOptions())
        await stage.is_ready("m2", "True")

    assert (await stage.wait(JOBS, "sum", "m1"))["spec"]["completions"] == 4


async def test_a_pod_that_is_deleted_as_soon_as_it_ends_is_not_made_again(stage):
    await stage.policy("sum", {"apiVersion": "v1", "kind": "Pod"})
    await stage.create(PODS, {"metadata": {"name": "sum"}, "spec": POD})
    await stage.schedule("sum-pod", m1=1)
    await stage.wait(PODS, "sum", "m1")

    await stage.patch(PODS, "sum", {"status": {"phase": "Succeeded"}}, "m1", subresource="status")
    await stage.delete(PODS, "sum", "m1")

    await stage.wait(PODS, "sum", holds=lambda it: it["status"]["phase"] == "Succeeded")
    await stage.settle()
    assert await stage.get(PODS, "sum", "m1") is None


async def test_a_new_pod_does_not_wait_for_a_member_that_is_down(stage):
    """The hub gives it a status, though it has never run."""
    await stage.policy("sum", {"apiVersion": "v1", "kind": "Pod"})
    await stage.create(PODS, {"metadata": {"name": "earlier"}, "spec": POD})
    await stage.schedule("earlier-pod", m2=1)
    await stage.wait(PODS, "earlier", "m2")

    async with stage.frozen("m2"):
        async with stage.propagator.down():
            await stage.create(PODS, {"metadata": {"name": "sum"}, "spec": POD})

        await stage.schedule("sum-pod", m1=1)
        await stage.wait(PODS, "sum", "m1")


async def run_cron_job(stage, **spec):
    await stage.policy("sum", {"apiVersion": "batch/v1", "kind": "CronJob"})
    spec |= {"schedule": "@daily", "jobTemplate": {"spec": {"template": {"spec": POD}}}}
    await stage.create(CRON_JOBS, {"metadata": {"name": "sum"}, "spec": spec})
    await stage.schedule("sum-cronjob", m1=0)
    await stage.wait(CRON_JOBS, "sum", "m1")


async def test_a_cron_job_leaves_a_member_that_is_down_only_once_that_is_tainted(stage):
    await run_cron_job(stage)

    async with stage.frozen("m1"):
        await stage.is_ready("m1", "False")
        await stage.schedule("sum-cronjob", m2=0)
        await wait_for_condition(
            stage, "FullyApplied", "False", "sum-cronjob", saying="NoExecute taint"
        )
        assert await stage.get(CRON_JOBS, "sum", "m2") is None
        await stage.taint("m1", {"key": "down", "effect": "NoExecute"})
        try:
            await stage.entry("m2", lambda entry: entry["applied"], "sum-cronjob")
            await wait_for_condition(
                stage, "FullyApplied", "False", "sum-cronjob", saying="may still run"
            )
        finally:
            await stage.taint("m1")

    await stage.gone(CRON_JOBS, "sum", "m1")
    await wait_for_condition(stage, "FullyApplied", "True", "sum-cronjob")


async def test_a_cron_job_that_leaves_starts_nothing_more_and_lets_its_job_finish(stage):
    async def set_active(*jobs):
        status = {"status": {"active": [{"name": name} for name in jobs]}}
        await stage.patch(CRON_JOBS, "sum", status, "m1", subresource="status")

    async def is_suspended(wanted):
        await stage.wait(CRON_JOBS, "sum", "m1", lambda it: it["spec"]["suspend"] is wanted)

    await run_cron_job(stage, concurrencyPolicy="Forbid")
    await set_active("sum-1")

    await stage.schedule("sum-cronjob", m2=0)
    await is_suspended(True)
    await stage.schedule("sum-cronjob", m1=0)
    await is_suspended(False)
    await stage.schedule("sum-cronjob", m2=0)
    await is_suspended(True)
    await wait_for_condition(
        stage, "FullyApplied", "False", "sum-cronjob", saying="copy in m1 to stop"
    )
    assert await stage.get(CRON_JOBS, "sum", "m2") is None
    await set_active()

    await stage.gone(CRON_JOBS, "sum", "m1")
    assert not (await stage.wait(CRON_JOBS, "sum", "m2"))["spec"]["suspend"]


async def test_a_catalog_kind_with_no_status_on_the_hub_runs_once_and_then_expires(stage):
    workflows = Resource("argoproj.io/v1alpha1", "Workflow", "workflows")
    crd = definition("argoproj.io")
    crd["metadata"]["name"] = str(workflows)
    crd["spec"]["names"] = {"kind": "Workflow", "plural": "workflows"}
    crd["spec"]["versions"][0]["name"] = "v1alpha1"
    for where in ("hub", "m1", "m2"):
        await stage.create(CRDS, crd, where)
        await served(stage, workflows, where)
    await stage.policy("sum", {"apiVersion": workflows.api_version, "kind": "Workflow"})
    await stage.create(workflows, {"metadata": {"name": "sum"}, "spec": {"entrypoint": "main"}})
    await stage.schedule("sum-workflow", m1=1)
    await stage.wait(workflows, "sum", "m1")

    await stage.patch(workflows, "sum", {"status": {"phase": "Succeeded"}}, "m1")
    await stage.delete(workflows, "sum", "m1")
    await stage.entry("m1", lambda entry: entry["status"]["phase"] == "Succeeded", "sum-workflow")
    await stage.patch(workflows, "sum", {"metadata": {"annotations": {PARTS: None}}})
    await stage.schedule("sum-workflow", m2=1)

    await stage.settle()
    assert [await stage.get(workflows, "sum", member) for member in ("m1", "m2")] == [None, None]
    await stage.patch(workflows, "sum", {"spec": {"ttlStrategy": {"secondsAfterSuccess": 0}}})
    await stage.gone(workflows, "sum")
