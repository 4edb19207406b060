"""An estimator that is behind its member gives no number."""

import asyncio
import time

import pytest

from restow.estimator.state import State
from restow.runtime.tasks import running
from restow.sandbox.processes import until
from tests.estimator.builders import question
from tests.kube.proxy import is_watch, proxying, refuse

BOUND = 9


@pytest.fixture(scope="module")
async def member(sandbox):
    plane = await sandbox.start("m1")
    await plane.add_node("only", 16)
    return plane


def room(state):
    return state.answer(question()).max_replicas if state.in_step() else None


async def test_one_watch_that_is_throttled_or_hangs_stops_all_answers_in_time(member):
    def throttle_watches(proxy):
        proxy.fault = lambda request: is_watch(request) and refuse(429, "16")

    def hang(plural):
        def start(proxy):
            proxy.hangs = lambda request: is_watch(request, plural)

        return start

    async def last_answer_after(fault):
        async with proxying(member) as proxy:
            state = State(proxy.api, "m1")
            async with running(state.run()):
                await until(lambda: room(state) == 16)
                fault(proxy)
                started = last = time.monotonic()
                while (now := time.monotonic()) and state.in_step():
                    last = now
                    await asyncio.sleep(0.05)
                return last - started

    async with asyncio.timeout(60):
        faults = throttle_watches, hang("pods"), hang("resourcequotas")
        assert max(await asyncio.gather(*map(last_answer_after, faults))) <= BOUND
