import asyncio
import time

import pytest
from prometheus_client import REGISTRY

from restow.model.meta import Key
from restow.runtime.backoff import Backoff, TokenBucket
from restow.runtime.queue import WorkQueue
from restow.runtime.tasks import cancel, forever, running


async def test_keys_come_by_priority_then_arrival_and_only_once():
    queue = WorkQueue("test")
    for key, priority in [("a", 0), ("b", 0), ("urgent", 5), ("a", 0)]:
        queue.add(key, priority)
    assert await queue.take(10) == ["urgent", "a", "b"]


async def test_a_waiting_key_overtakes_when_it_comes_again_with_a_higher_priority():
    queue = WorkQueue("test")
    for key, priority in [("a", 0), ("b", 0), ("b", 5), ("b", -5)]:
        queue.add(key, priority)
    assert await queue.take(10) == ["b", "a"]


async def test_namespaces_take_turns_among_keys_of_one_priority():
    queue = WorkQueue("test")
    for name in "abc":
        queue.add(Key("flood", name))
    for key, priority in [(Key("shop", "x"), 0), (Key("shop", "y"), 0), (Key("flood", "c"), 1)]:
        queue.add(key, priority)
    assert [key.name for key in await queue.take(10)] == ["c", "x", "a", "y", "b"]


async def test_a_namespace_whose_keys_occupy_every_worker_holds_up_no_other():
    queue, started, served = WorkQueue("test"), [], asyncio.Queue()

    async def reconcile(key):
        if key.namespace == "slow":
            started.append(key)
            await forever()
        served.put_nowait(key.name)

    for number in range(100):
        queue.add(Key("slow", str(number)))
    async with asyncio.timeout(30), running(queue.run(reconcile, workers=4)):
        for name in "ab":
            queue.add(Key("shop", name))
            assert await served.get() == name
    assert len(started) == 4


async def test_a_namespace_that_holds_up_the_loop_rests_in_every_queue_and_then_goes_on():
    first, second, order = WorkQueue("first"), WorkQueue("second"), asyncio.Queue()

    async def reconcile(key):
        if key.name == "heavy":
            time.sleep(0.5)
            second.add(Key("hog", "next"))
            second.add(Key("shop", "web"))
        order.put_nowait(key.name)

    first.add(Key("hog", "heavy"))
    async with asyncio.timeout(30), running(first.run(reconcile), second.run(reconcile)):
        assert [await order.get() for _ in range(3)] == ["heavy", "web", "next"]


async def test_a_key_that_changes_during_its_work_comes_back_afterwards():
    queue = WorkQueue("test")
    queue.add("a")
    await queue.take()
    queue.add("a")
    assert len(queue) == 0
    queue.done("a")
    assert await queue.take() == ["a"]


async def test_the_shortest_of_several_delays_counts():
    queue = WorkQueue("test")
    for delay in (3600, 0, 3600):
        queue.add_after("a", delay)
    assert await queue.take() == ["a"]


async def test_a_failing_key_is_tried_again_and_holds_up_no_other():
    queue, seen, finished = WorkQueue("test", Backoff(first=0)), [], asyncio.Event()

    async def reconcile(key):
        seen.append(key)
        if len(seen) == 1:
            raise KeyError(key)
        if len(seen) == 3:
            finished.set()

    queue.add("bad")
    queue.add("good")
    async with running(queue.run(reconcile)):
        await finished.wait()
    assert seen == ["bad", "good", "bad"]


async def test_a_background_task_that_dies_ends_the_block_with_its_error():
    async def dies():
        raise KeyError("seen")

    with pytest.raises(KeyError, match="seen"):
        async with running(dies(), forever()):
            await forever()


async def test_a_task_ends_even_if_an_error_took_the_place_of_its_cancellation():
    failing = asyncio.Event()

    async def slow_to_stop():
        try:
            await forever()
        finally:
            failing.set()
            await asyncio.sleep(0.01)

    async def outlives_errors():
        while True:
            try:
                async with running(slow_to_stop()):
                    await (forever() if failing.is_set() else asyncio.sleep(0))
                    raise KeyError("the member's Secret is gone")
            except KeyError:
                continue

    task = asyncio.create_task(outlives_errors())
    await failing.wait()
    cancel(task, patience=0.05)
    await asyncio.wait([task], timeout=30)
    assert task.cancelled()


def test_a_bucket_allows_its_burst_and_then_its_rate():
    bucket = TokenBucket(per_second=2, burst=3)
    assert [bucket.take(now=100) for _ in range(5)] == [0, 0, 0, 0.5, 1]
    assert bucket.wait(now=110) == 0


async def test_a_queue_that_has_ended_leaves_no_series_but_its_successors():
    def depth():
        return REGISTRY.get_sample_value("restow_queue_depth", {"queue": "member"})

    async with running(WorkQueue("member").run(asyncio.sleep)):
        await asyncio.sleep(0)
        successor = WorkQueue("member")
    assert depth() == 0
    async with running(successor.run(asyncio.sleep)):
        await asyncio.sleep(0)
    assert depth() is None
