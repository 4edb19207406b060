"""What all of the estimator's calls have in common: their statuses and their metrics.

The estimator's metrics, under Karmada's names where they mean the same.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar
from urllib.parse import quote

import grpc
from prometheus_client import Counter, Gauge, Histogram

from restow.model.errors import RestowError
from restow.model.text import shorten
from restow.rpc.karmada.requests import NO_ANSWER_CAUSE
from restow.rpc.statuses import Context, abort, code_of

_REQUESTS = Counter(
    "karmada_scheduler_estimator_estimating_request",
    "Calls to the estimator.",
    ["result", "type"],
)
_DURATION = Histogram(
    "karmada_scheduler_estimator_estimating_algorithm_duration_seconds",
    "The time from a call's arrival to its answer.",
    ["result", "type", "step"],
    buckets=[0.001 * 2**power for power in range(-3, 10)],
)
_ESTIMATES = Counter("restow_estimates", "Asks answered by Restow's service.", ["outcome"])

EXACT, INEXACT, INVALID = (_ESTIMATES.labels(each) for each in ("exact", "inexact", "invalid"))
IN_STEP = Gauge("restow_estimator_in_step", "1 while the estimator follows its member.")
PODS = Gauge("restow_estimator_pods", "The member's pods that have not finished.")
RESERVATIONS = Gauge("restow_reservations", "Shares that schedulers have told of.")
RESERVED_REPLICAS = Gauge("restow_reserved_replicas", "Replicas that hold room without a pod.")
STUCK_WORKLOADS = Gauge("restow_estimator_stuck_workloads", "Workloads reported as stuck.")
S = TypeVar("S")
Q = TypeVar("Q")
A = TypeVar("A")

_Method = Callable[[S, Q, Context], Awaitable[A]]
_Handler = Callable[[S, Q, Context], Coroutine[Any, Any, A]]


class CallMeter:
    """Counts the calls of one method."""

    def __init__(self, method: str) -> None:
        self._series = [
            (_REQUESTS.labels(result, method), _DURATION.labels(result, method, "Total"))
            for result in ("error", "success")
        ]

    def record(self, seconds: float, succeeded: bool) -> None:
        requests, duration = self._series[succeeded]
        requests.inc()
        duration.observe(seconds)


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
