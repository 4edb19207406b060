"""Collect reference cycles by the clock, and not by the count of new objects."""

import asyncio
import gc
import time

_SHORTEST_INTERVAL = 10.0
_INTERVAL_PER_SECOND_OF_WORK = 1000


async def collecting() -> None:
    """Run the garbage collector on a timer, and seldom by the count of new objects.

    Caches hold many long-lived objects and few cycles, so frequent scans only add latency. The
    timer frees the cycles of failed calls, which are few objects but hold large buffers.
    """
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    interval = _SHORTEST_INTERVAL
    while True:
        await asyncio.sleep(interval)
        started = time.process_time()
        gc.collect()
        interval = max(
            _SHORTEST_INTERVAL, _INTERVAL_PER_SECOND_OF_WORK * (time.process_time() - started)
        )
