"""The descheduler's stories, with every service real and pods that are slow to start.

They share one fleet, and each has a namespace and nodes of its own. Shares are (m1, m2).
"""

import itertools

import pytest

from restow.kube.resources import CRDS, DEPLOYMENTS, PODS, RESOURCE_QUOTAS, STATEFUL_SETS
from restow.model.settings import FAILBACK_AFTER, UNSCHEDULABLE_THRESHOLD
from restow.runtime.tasks import running
from restow.sandbox.fleet import start_fleet
from tests.descheduler.builders import DYNAMIC, groups, overflow
from tests.descheduler.cloneset import control_clone_sets
from tests.descheduler.manifests import CLONE_SETS, crd, quota
from tests.descheduler.stage import open_stage

THRESHOLD = 2

_numbers = itertools.count()


@pytest.fixture(scope="module")
async def fleet(sandbox):
    fleet = await start_fleet(sandbox, ["m1", "m2"])
    for plane in (fleet.hub, *fleet.members.values()):
        await plane.api.create(CRDS, crd(CLONE_SETS))
    await fleet.install()
    await fleet.run_restow(f"--unschedulable-threshold={THRESHOLD}s")
    async with running(*(control_clone_sets(member.api) for member in fleet.members.values())):
        yield fleet


@pytest.fixture
async def stage(fleet):
    async with open_stage(fleet, f"story-{next(_numbers)}") as stage:
        yield stage


async def _six_and_three(stage, resource, pod=None, **policy):
    """Gives the last of m1's three nodes. m2 ends up with room for three more."""
    await stage.nodes("m1", 2, 2, labels={"tier": "first"}, start_after="100ms")
    [last] = await stage.nodes("m1", 2, start_after="100ms")
    await stage.nodes("m2", 3, start_after="100ms")
    await stage.deploy(resource, 9, pod, **policy)
    await stage.reaches((6, 3))
    await stage.nodes("m2", 3)
    stage.begin()
    return last


@pytest.mark.parametrize("resource", [DEPLOYMENTS, CLONE_SETS], ids=lambda each: each.kind)
async def test_the_replicas_of_a_lost_node_move_in_one_step(stage, resource):
    await stage.fleet.members["m1"].break_node(await _six_and_three(stage, resource))
    await stage.reaches((4, 5))

    assert stage.history == [(6, 3), (4, 3), (4, 5)]
    assert stage.fewest_ready == 7
    message = await stage.told("DescheduleBindingSucceed", "2 stuck replicas in m1")
    assert "nodes are available" in message


async def _lose_ordinals(stage, tier_operator):
    """The last node gets the two highest ordinals if the others are preferred, else the lowest."""
    term = {"matchExpressions": [{"key": "tier", "operator": tier_operator}]}
    preferred = [{"weight": 100, "preference": term}]
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
    node = await _six_and_three(stage, STATEFUL_SETS, stage.pod(affinity=affinity))
    lost = sorted(pod.metadata.key for pod in stage.pods["m1"] if pod.spec.node_name == node)
    member = stage.fleet.members["m1"]
    await member.break_node(node)
    await stage.reaches((6, 3), ready=(4, 3))
    for key in reversed(lost):  # a StatefulSet replaces no pod until somebody says that it is gone
        await member.api.delete(PODS, key, grace=0)
    return [key.name for key in lost]


async def test_the_highest_ordinals_of_a_stateful_set_move(stage):
    assert await _lose_ordinals(stage, "Exists") == ["web-4", "web-5"]
    await stage.reaches((4, 5))

    assert stage.history == [(6, 3), (4, 3), (4, 5)]
    assert stage.fewest_ready == 7


async def test_stuck_ordinals_below_a_running_one_stay(stage):
    assert await _lose_ordinals(stage, "DoesNotExist") == ["web-0", "web-1"]
    await stage.told("DescheduleSkipped", "higher ordinal")

    assert stage.history == [(6, 3)]
    assert stage.fewest_ready == 7


async def test_replicas_that_a_quota_refuses_move(stage):
    node = await _six_and_three(stage, DEPLOYMENTS)
    member = stage.fleet.members["m1"].api
    await member.create(RESOURCE_QUOTAS, quota(stage.key.namespace, pods=4))
    await stage.quota_counts("m1", pods=6)
    for key in [pod.metadata.key for pod in stage.pods["m1"] if pod.spec.node_name == node]:
        await member.delete(PODS, key)
    await stage.reaches((4, 5))

    assert stage.history == [(6, 3), (4, 3), (4, 5)]
    assert stage.fewest_ready == 7
    assert "exceeded quota" in await stage.told("DescheduleBindingSucceed", "in m1")


async def _roll_out(stage, cpu, more_in_m2):
    await stage.nodes("m1", 4, 4)
    await stage.nodes("m2", 4)
    await stage.deploy(DEPLOYMENTS, 12)
    await stage.reaches((8, 4))
    await stage.nodes("m2", *more_in_m2)
    stage.begin()
    await stage.fleet.hub.api.patch(DEPLOYMENTS, stage.key, {"spec": {"template": stage.pod(cpu)}})


async def test_a_rollout_that_fits_nowhere_moves_nothing(stage):
    await _roll_out(stage, cpu=100, more_in_m2=[4])
    await stage.told("DescheduleSkipped", "in m1, because a rollout is under way")
    await stage.told("DescheduleSkipped", "in m2, because a rollout is under way")
    await stage.reaches((8, 4), ready=(6, 3))

    assert stage.history == [(8, 4)]
    assert stage.fewest_ready == 9


async def test_a_rollout_that_fits_only_elsewhere_moves_whole(stage):
    await _roll_out(stage, cpu=5, more_in_m2=[32, 32, 32])
    await stage.reaches((0, 12))

    assert stage.history == [(8, 4), (8, 12), (0, 12)]
    assert stage.fewest_ready >= 9


@pytest.mark.parametrize(
    ("where", "away"),
    [(groups("m1", "m2"), (0, 4)), (overflow("m1", "m2"), (1, 3))],
    ids=["next group", "overflow"],
)
async def test_replicas_fail_back_once_the_first_group_has_room(stage, where, away):
    await stage.nodes("m1", 1)
    await stage.nodes("m2", 8)
    await stage.deploy(DEPLOYMENTS, 4, placement=DYNAMIC | where, settings={FAILBACK_AFTER: "2s"})
    await stage.reaches(away)
    stage.begin()
    await stage.nodes("m1", 8)
    await stage.reaches((4, 0))

    assert stage.fewest_ready == 4


async def test_a_threshold_of_never_moves_nothing(stage):
    node = await _six_and_three(stage, DEPLOYMENTS, settings={UNSCHEDULABLE_THRESHOLD: "never"})
    await stage.fleet.members["m1"].break_node(node)
    await stage.told("DescheduleSkipped", "is never")

    assert stage.history == [(6, 3)]


async def test_a_pause_holds_moves_but_not_scaling_and_a_rebalance_keeps_all_ready(stage):
    hub, where = f"--kubeconfig={stage.fleet.hub.kubeconfig}", f"--namespace={stage.key.namespace}"
    restow = stage.fleet.sandbox.restow
    node = await _six_and_three(stage, DEPLOYMENTS)
    await restow("pause", hub, where)
    await stage.fleet.members["m1"].break_node(node)
    await stage.told("DescheduleSkipped", "moves are paused")
    await stage.fleet.hub.api.patch(DEPLOYMENTS, stage.key, {"spec": {"replicas": 10}})
    await stage.reaches((6, 4), ready=(4, 4))
    await restow("resume", hub, where)
    await stage.reaches((4, 6))
    assert stage.history == [(6, 3), (6, 4), (4, 4), (4, 6)]

    stage.begin()
    await stage.nodes("m2", 100)
    await restow("rebalance", "deploy/web", hub, where)
    await stage.reaches((0, 10))
    assert stage.fewest_ready == 10
