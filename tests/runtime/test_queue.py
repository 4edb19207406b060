import asyncio

from prometheus_client import REGISTRY

from restow.model.meta import Key
from restow.runtime.backoff import Backoff
from restow.runtime.queue import WorkQueue
from restow.runtime.tasks import forever, running
from tests.runtime.fake_clock import FakeClock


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


async def test_a_namespace_that_holds_up_the_loop_is_throttled_in_every_queue_and_then_goes_on():
    clock, order = FakeClock(), []
    first, second = WorkQueue("first", clock=clock), WorkQueue("second", clock=clock)

    async def reconcile(key):
        if key.name == "heavy":
            clock.now += 0.5
            second.add(Key("hog", "next"))
            second.add(Key("shop", "web"))
        order.append(key.name)

    first.add(Key("hog", "heavy"))
    async with running(first.run(reconcile), second.run(reconcile)):
        await clock.advance()
        await clock.advance(0.4)
        assert order == ["heavy", "web"]
        await clock.advance(0.2)
        assert order == ["heavy", "web", "next"]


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
