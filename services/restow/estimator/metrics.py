"""The estimator's metrics, under Karmada's names where they mean the same."""

from prometheus_client import Counter, Gauge, Histogram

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
