import asyncio
import time

from restow.estimates.client import EstimatorClient
from restow.sandbox.processes import until


def slow_surveys(stage, monkeypatch, *cpus):
    """When each began. They are as slow as a distant estimator, while m1 grows to these `cpus`."""
    began, snapshot, sizes = [], EstimatorClient.snapshot, list(cpus)

    async def slow(estimator_client, cases):
        began.append(time.monotonic())
        found = await snapshot(estimator_client, cases)
        if sizes:
            await stage.summary("m1", sizes.pop(0))
        await asyncio.sleep(0.2)
        return found

    monkeypatch.setattr(EstimatorClient, "snapshot", slow)
    return began


async def test_room_that_appears_during_a_decision_is_used(stage, monkeypatch):
    slow_surveys(stage, monkeypatch, 2, 3)
    await stage.cluster("m1", 1)
    async with stage.scheduler():
        await stage.bind("web", 3)
        assert await stage.placed("web") == {"m1": 3}


async def test_a_binding_that_still_does_not_fit_comes_to_rest(stage, monkeypatch):
    began = slow_surveys(stage, monkeypatch, 1.1, 1.2)
    await stage.cluster("m1", 1)
    async with stage.scheduler():
        await stage.bind("web", 2)
        await stage.refused("web", "Unschedulable")
        await until(lambda: time.monotonic() - began[-1] > 0.8, "the asking to end", 20)
