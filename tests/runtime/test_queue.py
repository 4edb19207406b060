import asyncio

import pytest
from prometheus_client import REGISTRY

from restow.runtime.backoff import Backoff
from restow.runtime.queue import WorkQueue
from restow.runtime.rate import TokenBucket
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
