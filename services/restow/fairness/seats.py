"""Seats and queues as an API server's metrics give them, and seats as shares imply them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from prometheus_client.parser import text_string_to_metric_families

from restow.kube.api import Api
from restow.model.view import Tree

USUAL_SEATS = 600
"""--max-requests-inflight plus --max-mutating-requests-inflight, at their defaults."""

_PREFIX = "apiserver_flowcontrol_"


@dataclass(frozen=True, slots=True)
class SeatUsage:
    """Seats are by level, and requests by schema."""

    nominal_seats: Counter[str] = field(default_factory=Counter)
    current_seats: Counter[str] = field(default_factory=Counter)
    executing: Counter[str] = field(default_factory=Counter)
    queued: Counter[str] = field(default_factory=Counter)
    rejected: Counter[str] = field(default_factory=Counter)


async def read_seat_usage(api: Api) -> SeatUsage:
    load = SeatUsage()
    wanted = {
        f"{_PREFIX}nominal_limit_seats": (load.nominal_seats, "priority_level"),
        f"{_PREFIX}current_limit_seats": (load.current_seats, "priority_level"),
        f"{_PREFIX}current_executing_requests": (load.executing, "flow_schema"),
        f"{_PREFIX}current_inqueue_requests": (load.queued, "flow_schema"),
        f"{_PREFIX}rejected_requests_total": (load.rejected, "flow_schema"),
    }
    text = (await api.request("GET", "/metrics", accept="text/plain")).decode()
    # The page has megabytes of histograms, which the parser would take seconds over.
    lines = (line for line in text.split("\n") if line.partition("{")[0] in wanted)
    for family in text_string_to_metric_families("\n".join(lines)):
        for sample in family.samples:
            counts, label = wanted[sample.name]
            counts[sample.labels[label]] += int(sample.value)
    return load


def shares_of(level_spec: Tree) -> int:
    settings = level_spec.get("limited") or level_spec.get("exempt") or {}
    return int(settings.get("nominalConcurrencyShares", 0))


def seats_of(shares: Mapping[str, int], total_seats: int) -> dict[str, int]:
    """Each level's part of the server's seats, rounded up as the server does."""
    total = sum(shares.values()) or 1
    return {name: -(-total_seats * count // total) for name, count in shares.items()}


def total_seats(shares: Mapping[str, int], seats: Mapping[str, int]) -> int:
    """The server does not publish its limit. This is the highest that gives these seats."""
    total = sum(shares.values())
    bounds = (
        seats[name] * total // count for name, count in shares.items() if count and name in seats
    )
    return min(bounds, default=USUAL_SEATS)
