"""Collect reference cycles by the clock, and not by the count of new objects."""

import asyncio
import gc
import time

_SHORTEST_REST = 10.0
_REST_PER_WORK = 1000


async def collecting() -> None:
    """Caches hold many long-lived objects and few cycles, so frequent scans only add latency.

    But a failed call leaves a cycle with its buffers, which a count of objects does not weigh.
    """
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    rest = _SHORTEST_REST
    while True:
        await asyncio.sleep(rest)
        started = time.process_time()
        gc.collect()
        rest = max(_SHORTEST_REST, _REST_PER_WORK * (time.process_time() - started))
