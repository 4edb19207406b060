"""The propagator's metrics. Those without the prefix have Karmada's name and meaning."""

from prometheus_client import Counter, Gauge

PREEMPTIONS = Counter("policy_preemption", "Resources taken from another policy.", ["result"])
CLUSTER_READY = Gauge("cluster_ready_state", "1 while the member is ready.", ["member_cluster"])
MEMBER_WRITES = Counter(
    "restow_member_writes",
    "Copies that were created, updated, repaired, deleted or released.",
    ["member_cluster", "action"],
)
EVICTIONS = Counter("restow_evictions", "Shares taken out for a taint.", ["member_cluster"])
EVICTIONS_SUSPENDED = Gauge(
    "restow_evictions_suspended", "1 while nothing is evicted because most members look down."
)

PREEMPTIONS.labels("success")


def forget_member(name: str) -> None:
    for metric in (CLUSTER_READY, MEMBER_WRITES, EVICTIONS):
        metric.remove_by_labels({"member_cluster": name})
