"""What all of the estimator's calls have in common: their statuses and their metrics."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar
from urllib.parse import quote

import grpc

from restow.estimator.metrics import CallMeter
from restow.model.errors import RestowError
from restow.model.text import shorten
from restow.rpc.karmada.requests import NO_ANSWER_CAUSE
from restow.rpc.statuses import Context, abort, code_of

S = TypeVar("S")
Q = TypeVar("Q")
A = TypeVar("A")

_Method = Callable[[S, Q, Context], Awaitable[A]]
_Handler = Callable[[S, Q, Context], Coroutine[Any, Any, A]]


def unary(if_unavailable: Any = None) -> Callable[[_Method[S, Q, A]], _Handler[S, Q, A]]:
    """`if_unavailable` is a response to send in place of the status UNAVAILABLE."""

    def decorate(method: _Method[S, Q, A]) -> _Handler[S, Q, A]:
        meter = CallMeter(method.__name__)

        async def handle(servicer: S, request: Q, context: Context) -> A:
            started, succeeded = time.perf_counter(), False
            try:
                response = await method(servicer, request, context)
                succeeded = True
            except RestowError as error:
                if if_unavailable is None or code_of(error) is not grpc.StatusCode.UNAVAILABLE:
                    await abort(context, error)
                cause = quote(shorten(str(error), 300), safe=" ':/,")
                context.set_trailing_metadata([(NO_ANSWER_CAUSE, cause)])
                response = if_unavailable
            finally:
                # The answer leaves first.
                seconds = time.perf_counter() - started
                asyncio.get_running_loop().call_soon(meter.record, seconds, succeeded)
            return response

        return handle

    return decorate
