"""The scheduler asks with the workload's template from the hub. The hub stands in for m1 too."""

import asyncio

import pytest

from restow.interpreter.interpreter import Interpreter
from restow.kube.resources import DEPLOYMENTS, OVERRIDE_POLICIES
from restow.model.meta import Key
from restow.rpc.pool import PoolSettings
from tests.estimator.builders import estimator
from tests.scheduler.stage import AGGREGATED, apart


@pytest.fixture
async def here(stage):
    """The node selector for two nodes of 4 CPUs. The summary claims 100."""
    labels = {"test": stage.namespace}
    for number in range(2):
        await stage.plane.add_node(f"{stage.namespace}-{number}", 4, labels)
    async with estimator(stage.api) as address:
        await stage.cluster("m1", 100, estimator=address)
        async with stage.scheduler(estimators=PoolSettings()):
            yield labels


async def test_a_waiting_binding_is_decided_again_when_its_template_changes(stage, here):
    await stage.deploy("web", 3, nodeSelector=here, **apart("web"))
    await stage.bind("web", 3)
    assert "m1 2 (" in (await stage.refused("web", "Unschedulable")).scheduled.message
    patch = {"spec": {"template": {"spec": {"affinity": None}}}}
    await stage.api.patch(DEPLOYMENTS, Key(stage.namespace, "web"), patch)
    assert await stage.placed("web") == {"m1": 3}


async def test_a_waiting_binding_is_decided_again_when_an_override_shrinks_its_pods(stage, here):
    await stage.deploy("web", 4, "3", nodeSelector=here)
    await stage.bind("web", 4, cpu="3")
    await stage.refused("web", "Unschedulable")
    path = "/spec/template/spec/containers/0/resources/requests/cpu"
    rule = {"overriders": {"plaintext": [{"path": path, "operator": "replace", "value": "2"}]}}
    metadata = {"namespace": stage.namespace, "name": "small"}
    await stage.api.create(
        OVERRIDE_POLICIES, {"metadata": metadata, "spec": {"overrideRules": [rule]}}
    )
    assert await stage.placed("web") == {"m1": 4}


async def test_without_a_workload_it_asks_with_the_bindings_requirements(stage, here):
    needs = {"resourceRequest": {"cpu": "3"}, "nodeClaim": {"nodeSelector": here}}
    await stage.bind("first", 2, replicaRequirements=needs)
    assert await stage.placed("first") == {"m1": 2}
    await stage.bind("second", 1, replicaRequirements=needs)
    await stage.refused("second", "Unschedulable")


async def test_components_go_where_a_whole_set_fits_and_reserve_it(stage, here):
    def part(name, replicas, cpu):
        needs = {"resourceRequest": {"cpu": cpu}, "nodeClaim": {"nodeSelector": here}}
        return {"name": name, "replicas": replicas, "replicaRequirements": needs}

    one = {"spreadConstraints": [{"spreadByField": "cluster", "minGroups": 1, "maxGroups": 1}]}
    spec = {
        "replicaRequirements": None,
        "components": [part("head", 1, "1"), part("worker", 2, "3")],
    }
    await stage.bind("first", 0, AGGREGATED | one, **spec)
    assert await stage.placed("first") == {"m1": 0}
    await stage.bind("second", 0, AGGREGATED | one, **spec)
    await stage.refused("second", "Unschedulable")


async def test_a_slow_interpreter_holds_up_only_its_own_workload(stage, here, monkeypatch):
    released, interpret = asyncio.Event(), Interpreter.replicas

    async def slowly(self, tree):
        if tree["metadata"]["name"] == "slow":
            await released.wait()
        return await interpret(self, tree)

    monkeypatch.setattr(Interpreter, "replicas", slowly)
    for name in ("slow", "quick"):
        await stage.deploy(name, 1, nodeSelector=here)
        await stage.bind(name, 1)
    assert await stage.placed("quick") == {"m1": 1}
    assert (await stage.get("slow")).scheduled is None
    released.set()
    assert await stage.placed("slow") == {"m1": 1}


async def test_volumes_are_remembered_when_the_first_decision_is_a_scale_to_zero(stage):
    await stage.cluster("m1", 4)
    await stage.cluster("m2", 400)
    claim = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    await stage.deploy("db", 0, volumes=[claim])
    await stage.bind("db", 0, replicaRequirements=None, clusters=[{"name": "m1", "replicas": 2}])
    async with stage.scheduler():
        assert not any((await stage.placed("db")).values())
        await stage.edit("db", replicas=2)
        assert await stage.placed("db") == {"m1": 2}
