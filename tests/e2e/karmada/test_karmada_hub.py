import json

import pytest

from restow.kube.resources import CLUSTERS, DEPLOYMENTS, LEASES, POLICIES
from restow.model.meta import Key
from restow.sandbox import story
from restow.sandbox.kubelet import START_AFTER
from restow.sandbox.processes import RESTOW, until
from restow.sandbox.story import observing
from tests.e2e.karmada.trio import start_deciders, start_estimators, start_restow


@pytest.mark.parametrize(
    ("estimators", "deciders"), [("restow", "restow"), ("restow", "karmada"), ("karmada", "restow")]
)
async def test_each_mix_passes_the_main_story(fleet, karmada, estimators, deciders):
    await story.add_nodes(fleet)
    await start_estimators(fleet, karmada, estimators)
    await start_deciders(fleet, karmada, deciders)
    outcome = await story.play(fleet)
    assert (outcome.shares, outcome.fewest_ready) == ([(6, 3), (4, 3), (4, 5)], 7)


async def deploy(fleet, replicas, policy):
    workload = json.loads(json.dumps(story.DEPLOYMENT))
    workload["spec"]["replicas"] = replicas
    workload["spec"]["template"]["metadata"]["annotations"] = {START_AFTER: "3s"}
    await fleet.hub.api.create(POLICIES, policy)
    await fleet.hub.api.create(DEPLOYMENTS, workload)


def settles(frames, shares):
    return until(lambda: frames[-1].shares == frames[-1].ready == shares, story.spell(shares))


async def test_a_workload_fails_over_and_comes_back_with_every_replica_ready(fleet, karmada):
    await start_restow(fleet, karmada)
    groups = [{"affinityName": name, "clusterNames": [name]} for name in fleet.members]
    policy = json.loads(json.dumps(story.POLICY))
    policy["metadata"]["annotations"] = {"restow.dev/failback-after": "2s"}
    policy["spec"]["placement"]["clusterAffinities"] = groups

    async def taint(*taints):
        await fleet.hub.api.patch(CLUSTERS, Key("", "m1"), {"spec": {"taints": taints}})

    async with observing(fleet, story.WORKLOAD, print) as frames:
        await deploy(fleet, 4, policy)
        await settles(frames, (4, 0))
        whole = len(frames)
        await taint({"key": "outage", "effect": "NoExecute"})
        await settles(frames, (0, 4))
        await taint()
        await settles(frames, (4, 0))
    assert min(sum(frame.ready) for frame in frames[whole:]) == 4


async def test_a_swap_to_restow_and_back_moves_nothing(fleet, karmada):
    await fleet.members["m1"].add_node("m1-node", cpu=12)
    await fleet.members["m2"].add_node("m2-node", cpu=6)

    async def run(maker):
        estimators = await start_estimators(fleet, karmada, maker)
        return [*await start_deciders(fleet, karmada, maker), *estimators]

    async def holder():
        lease = await fleet.hub.api.get(LEASES, Key("karmada-system", "karmada-scheduler"))
        return json.loads(lease)["spec"].get("holderIdentity")

    async def swap(programs, maker):
        before = await holder()
        for program in programs:
            await fleet.sandbox.end(program)
        started = await run(maker)

        async def taken_over():
            return await holder() not in (before, "", None)

        await until(taken_over, f"{maker} to lead")
        return started

    async def scale(replicas, shares):
        await fleet.hub.api.patch(DEPLOYMENTS, story.WORKLOAD, {"spec": {"replicas": replicas}})
        await settles(frames, shares)

    programs = await run("karmada")
    async with observing(fleet, story.WORKLOAD, print) as frames:
        await deploy(fleet, 6, story.POLICY)
        await settles(frames, (4, 2))
        whole = len(frames)
        programs = await swap(programs, "restow")
        await scale(9, (6, 3))
        await fleet.sandbox.restow("pause", "--settle", f"--kubeconfig={fleet.hub.kubeconfig}")
        await swap(programs, "karmada")
        await scale(12, (8, 4))
    after = frames[whole - 1 :]
    assert list(dict.fromkeys(frame.shares for frame in after)) == [(4, 2), (6, 3), (8, 4)]
    for member in (0, 1):
        ready = [frame.ready[member] for frame in after]
        assert ready == sorted(ready)


async def test_audit_finds_what_karmada_left_where_it_does_not_fit(fleet, karmada):
    await story.add_nodes(fleet)
    await start_estimators(fleet, karmada, "karmada")
    _, descheduler = await start_deciders(fleet, karmada, "karmada")
    await fleet.sandbox.end(descheduler)
    async with observing(fleet, story.WORKLOAD, print) as frames:
        await deploy(fleet, 9, story.POLICY)
        await settles(frames, (6, 3))
        await fleet.members["m2"].add_node("m2-node2", cpu=3)
        await fleet.members["m1"].break_node("m1-node3")
        await until(lambda: frames[-1].members["m1"].unschedulable == 2, "two stuck pods")
        command = [*RESTOW, "audit", f"--kubeconfig={fleet.hub.kubeconfig}"]
        audit = fleet.sandbox.spawn("audit", command)
        assert await audit.wait() == 1
    assert "Move m1 2 to m2 2." in audit.output()
    assert frames[-1].shares == (6, 3)
