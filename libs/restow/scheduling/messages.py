"""Put a decision's reasons into words, in a length that does not grow with the fleet."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

import numpy as np

from restow.model.binding import Binding
from restow.model.cluster import Cluster
from restow.model.errors import InputError
from restow.model.text import printable, shorten
from restow.scheduling.filters import (
    Eligibility,
    FilterResult,
    groups_of,
    placement_of,
    repelling_taint,
)
from restow.scheduling.fleet import Fleet
from restow.scheduling.room import Room
from restow.scheduling.summaries import scarcest
from restow.scheduling.target import Reason, Target

MAX_MESSAGE = 1024
"""What an event's note may hold."""

_NAMED = 4
_VERDICTS = {
    FilterResult.ELIGIBLE: "eligible",
    FilterResult.DELETING: "being deleted",
    FilterResult.AFFINITY: "outside the cluster affinity",
    FilterResult.EVICTING: "being evicted from",
    FilterResult.NOT_READY: "not ready",
    FilterResult.AWAY_FROM_PEERS: "without the workloads of its affinity group",
    FilterResult.BESIDE_RIVAL: "with a workload of its anti-affinity group",
}


def bounded(text: str) -> str:
    data = printable(text).encode()
    if len(data) <= MAX_MESSAGE:
        return data.decode()
    return data[: MAX_MESSAGE - 3].decode(errors="ignore") + "…"


def listed(items: Iterable[str], count: int | None = None) -> str:
    """The first few. Give `count` if `items` are only the first few already."""
    items = list(items)
    more = (len(items) if count is None else count) - _NAMED
    text = ", ".join(shorten(item, 120) for item in items[:_NAMED])
    return f"{text} and {more} more" if more > 0 else text


def shares_text(shares: Mapping[str, int]) -> str:
    largest = sorted(shares.items(), key=lambda entry: (-entry[1], entry[0]))[:_NAMED]
    return listed((f"{name} {n}" if n else name for name, n in largest), len(shares)) or "none"


def verdict_text(binding: Binding, cluster: Cluster, verdict: int) -> str:
    placement, resource = placement_of(binding), binding.spec.resource
    match verdict:
        case FilterResult.TAINT:
            taint = repelling_taint(cluster, placement)
            return f"tainted {shorten(str(taint), 80)}"
        case FilterResult.API:
            return f"without the API {resource.api_version} {resource.kind}"
        case FilterResult.NO_GROUP:
            lacking = (one for one in placement.spread_constraints if not groups_of(cluster, one))
            return f"without a {next(lacking)} to spread by"
    return _VERDICTS[FilterResult(verdict)]


def verdicts(binding: Binding, fleet: Fleet, filtered: Eligibility) -> dict[str, str]:
    """For every cluster, as `explain` shows them."""
    return {
        cluster.name: verdict_text(binding, cluster, verdict)
        for cluster, verdict in zip(fleet.clusters, filtered.verdicts.tolist(), strict=True)
    }


def failure_message(binding: Binding, fleet: Fleet, room: Room, target: Target) -> str:
    group = f"In affinity group {shorten(target.group, 64)}: " if target.group else ""
    parts = [group + _headline(binding, fleet, target)]
    if target.reason is Reason.UNSCHEDULABLE:
        parts.append(_room(binding, fleet, room, target))
    if ruled_out := _ruled_out(binding, fleet, target.eligibility):
        parts.append(f"Ruled out: {ruled_out}")
    if (others := len(placement_of(binding).cluster_affinities) - 1) > 0:
        parts.append(f"None of the other affinity groups ({others}) takes it either")
    return bounded(". ".join(parts) + ".")


def _headline(binding: Binding, fleet: Fleet, target: Target) -> str:
    eligible, rule = target.eligibility.eligible, target.spread
    if not eligible.any():
        return f"0 of {len(fleet)} clusters are eligible"
    if rule and not target.shares:
        spread = f"The spread by {rule.constraint}, with minGroups {rule.least},"
        if target.reason is Reason.UNSCHEDULABLE:
            return f"{spread} finds too few groups with room"
        found = rule.covered(np.flatnonzero(eligible).tolist()).bit_count()
        if found < rule.least:
            return f"{spread} finds only {found} among the eligible clusters"
        return "No set of eligible clusters meets all the spread constraints"
    if not binding.has_replicas:
        return "0 sets of its components fit in any eligible cluster"
    if target.whole:
        return f"{target.shortfall} replicas cannot be divided, and fit in no single cluster"
    limit = f" within maxGroups {rule.most} by {rule.constraint}" if rule else ""
    return f"{target.shortfall} of {binding.spec.replicas} replicas do not fit{limit}"


def _room(binding: Binding, fleet: Fleet, room: Room, target: Target) -> str:
    rows = np.flatnonzero(target.eligibility.eligible)
    free = room.total * fleet.ready
    entries = []
    for row in rows[np.argsort(-free[rows], kind="stable")[:_NAMED]].tolist():
        note = _limit(binding, fleet.clusters[row], room)
        entries.append(f"{fleet.names[row]} {free[row]}" + (f" ({note})" if note else ""))
    return f"Room for more: {listed(entries, len(rows))}"


def _limit(binding: Binding, cluster: Cluster, room: Room) -> str:
    if not cluster.ready:
        return "not ready"
    if cluster.name in room.notes:
        return room.notes[cluster.name]
    if cluster.status.resource_summary is None:
        return "no summary"
    with suppress(InputError):
        return f"{scarcest(cluster, binding)}, by summary"
    return ""


def _ruled_out(binding: Binding, fleet: Fleet, filtered: Eligibility) -> str:
    placement = placement_of(binding)
    by_text: dict[str, list[str]] = {}
    for verdict in np.unique(filtered.verdicts[filtered.verdicts > 0]).tolist():
        rows = np.flatnonzero(filtered.verdicts == verdict)
        if verdict in (FilterResult.TAINT, FilterResult.NO_GROUP):
            key = (verdict, placement.cluster_tolerations, placement.spread_constraints)
            texts: dict[int, str] = fleet.remember(("verdict texts", key), dict)
            for row in rows.tolist():
                if row not in texts:
                    texts[row] = verdict_text(binding, fleet.clusters[row], verdict)
                by_text.setdefault(texts[row], []).append(fleet.names[row])
        else:
            by_text[verdict_text(binding, fleet.clusters[rows[0]], verdict)] = fleet.names_of(rows)
    largest = sorted(by_text.items(), key=lambda entry: -len(entry[1]))
    return "; ".join(f"{listed(names)} ({text})" for text, names in largest[:16])
