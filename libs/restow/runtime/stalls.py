"""Copes with stalls of the event loop: fewer GC pauses, and a separate thread for vital work."""

import asyncio
import gc
import threading
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any

from restow.runtime.tasks import forever, running

HANGS_AFTER = 60.0
"""An event loop that has run no timer for this many seconds counts as hung."""

_BEAT_EVERY = 1.0
_SHORTEST_GC_INTERVAL = 10.0
_GC_INTERVAL_PER_SECOND_OF_WORK = 1000


async def collect_garbage_on_a_timer() -> None:
    """Run the garbage collector on a timer, and seldom by the count of new objects.

    Caches hold many long-lived objects and few cycles, so frequent scans only add latency. The
    timer frees the cycles of failed calls, which are few objects but hold large buffers.
    """
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    interval = _SHORTEST_GC_INTERVAL
    while True:
        await asyncio.sleep(interval)
        started = time.process_time()
        gc.collect()
        worked = time.process_time() - started
        interval = max(_SHORTEST_GC_INTERVAL, _GC_INTERVAL_PER_SECOND_OF_WORK * worked)


@asynccontextmanager
async def in_own_thread(
    work: Callable[[Callable[[], bool]], AbstractAsyncContextManager[object]],
) -> AsyncIterator[None]:
    """Enter `work` on an event loop in another thread, and stay in it for the block.

    `work` gets a function that says whether this loop hangs. If it fails, so does the block.
    """
    loop, entered = asyncio.get_running_loop(), asyncio.Event()
    last_beat = time.monotonic()

    async def beat() -> None:
        nonlocal last_beat
        while True:
            await asyncio.sleep(_BEAT_EVERY)
            last_beat = time.monotonic()

    async def stay() -> None:
        async with work(lambda: time.monotonic() - last_beat > HANGS_AFTER):
            loop.call_soon_threadsafe(entered.set)
            await forever()

    async with running(beat(), _run_in_thread(stay)):
        await entered.wait()
        yield


async def _run_in_thread(main: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """A cancellation is passed on, and waits for the clean-up."""
    loop, ended = asyncio.SelectorEventLoop(), Future[None]()
    task = loop.create_task(main())

    def run() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop), suppress(asyncio.CancelledError):
                loop.run_until_complete(task)
        except BaseException as error:
            ended.set_exception(error)
        else:
            ended.set_result(None)

    ended.set_running_or_notify_cancel()
    threading.Thread(target=run, daemon=True).start()
    try:
        await asyncio.wrap_future(ended)
    except asyncio.CancelledError:
        with suppress(RuntimeError):  # its loop has just closed
            loop.call_soon_threadsafe(task.cancel)
        await asyncio.wrap_future(ended)
        raise
