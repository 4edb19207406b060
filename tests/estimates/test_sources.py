import asyncio

import pytest

from restow.capacity.request import Estimate
from restow.estimates.sources import LiveEstimators
from restow.rpc.client import Dialect
from restow.rpc.limits import CallError


class Link:
    """It answers once `released` is set."""

    cluster, dialect = "m1", Dialect.RESTOW

    def __init__(self):
        self.released, self.calls = asyncio.Event(), 0

    async def estimate(self, asks, reasons, assumed):
        self.calls += 1
        await self.released.wait()
        return [Estimate(7)]


async def test_an_estimator_that_drags_is_not_waited_for_until_it_is_quick_again():
    link, now = Link(), [0.0]
    estimators = LiveEstimators({"m1": link}, clock=lambda: now[0])

    async def release_after(seconds):
        await asyncio.sleep(0)
        now[0] += seconds
        link.released.set()
        for _ in range(5):
            await asyncio.sleep(0)
        link.released.clear()

    async def answer_after(seconds):
        asked = estimators.estimate("m1", [()], ())
        return (await asyncio.gather(asked, release_after(seconds)))[0]

    assert [await answer_after(2), await answer_after(2)] == [[Estimate(7)]] * 2
    for _ in range(3):
        with pytest.raises(CallError, match="slow"):
            await estimators.estimate("m1", [()], ())
    assert (link.calls, estimators.absence("m1")) == (3, "its estimator is slow")
    await release_after(0.1)
    assert (estimators.absence("m1"), await answer_after(2)) == ("", [Estimate(7)])
