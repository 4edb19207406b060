"""What all of the estimator's calls have in common: their statuses and their metrics."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from restow.estimator.metrics import CallMeter
from restow.model.errors import RestowError
from restow.rpc.statuses import Context, abort

S = TypeVar("S")
Q = TypeVar("Q")
A = TypeVar("A")


def unary(
    method: Callable[[S, Q], Awaitable[A]],
) -> Callable[[S, Q, Context], Coroutine[Any, Any, A]]:
    meter = CallMeter(method.__name__)

    async def handle(servicer: S, request: Q, context: Context) -> A:
        started, succeeded = time.perf_counter(), False
        try:
            response = await method(servicer, request)
            succeeded = True
        except RestowError as error:
            await abort(context, error)
        finally:
            # The answer leaves first.
            seconds = time.perf_counter() - started
            asyncio.get_running_loop().call_soon(meter.record, seconds, succeeded)
        return response

    return handle
