"""Clocks, which are passed in so that tests and simulations can set the time."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, TypeAlias

PassiveClock: TypeAlias = Callable[[], float]
"""Returns the time in seconds. It is enough for code that sets no timers."""


class Clock:
    """The real time, and timers on the running event loop. Call it for seconds since the epoch."""

    __call__ = staticmethod(time.time)
    monotonic = staticmethod(time.monotonic)
    sleep = staticmethod(asyncio.sleep)

    def call_later(self, delay: float, call: Callable[..., object], *args: Any) -> asyncio.Handle:
        return asyncio.get_running_loop().call_later(delay, call, *args)


wall_clock = Clock()
