"""Merge the conditions that members report into one of each type for the hub's object."""

import time
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from restow.interpreter.fields import omit, pick, read
from restow.interpreter.health import (
    LONGEST_MESSAGE,
    generation_in,
    is_bad_when_true,
    is_good_when_true,
    listed,
    status_of,
)
from restow.interpreter.schemas import Schema
from restow.model.binding import Binding
from restow.model.errors import shorten
from restow.model.meta import timestamp
from restow.model.placement import Strategy
from restow.model.view import Tree

NO_REPORT = "it has not reported yet"

_MAX_TYPES = 64
_SHARED = ("phase", "state", "startTime", "completionTime")
"""Progress fields. The hub's object shows one only while all members agree on it."""
_TIMES = ("lastTransitionTime", "lastUpdateTime", "lastHeartbeatTime", "lastProbeTime")


class MemberReport(NamedTuple):
    """One entry of a binding's `aggregatedStatus`."""

    member: str
    status: Tree
    """Empty until the member has reported one."""
    is_healthy: bool
    is_current: bool
    """Whether the member has acted on the hub's latest generation."""


class MemberReports(NamedTuple):
    all: list[MemberReport]
    holders: frozenset[str]
    """The members with a share. Any other member's copy is being removed."""
    copies: int | None
    """How many whole copies must run. None if the replicas are divided."""
    placed: int | None
    """The sum of the shares, if it is known."""
    is_moving: bool

    def lacks_placement(self, replicas: int) -> bool:
        return self.copies is None and self.placed is not None and self.placed < replicas

    @property
    def are_current(self) -> bool:
        return all(each.is_current for each in self.all)


def reports_of(tree: Tree, items: Sequence[Tree], binding: Binding | None) -> MemberReports:
    """Without the binding, every member that has an entry counts as having a share."""
    generation = read(tree, "metadata.generation", 0)
    found = [_report(item, generation) for item in items]
    members = frozenset(each.member for each in found)
    if binding is None:
        return MemberReports(found, members, None, None, is_moving=False)
    shares, move, placement = binding.shares, binding.state.move, binding.spec.placement
    is_moving = move is not None or not members <= shares.keys()
    if binding.has_replicas and placement and placement.strategy is not Strategy.DUPLICATED:
        return MemberReports(found, frozenset(shares), None, sum(shares.values()), is_moving)
    # In a move the shares name both the sources and the destinations.
    copies = min(len(move.origin), len(move.target)) if move else len(shares)
    return MemberReports(found, frozenset(shares), max(copies, 1), None, is_moving)


def _report(item: Tree, generation: int) -> MemberReport:
    status = status_of(item)
    is_applied = item.get("applied") is not False
    own = generation_in(status.get("generation"))
    source = generation_in(status.get("resourceTemplateGeneration"))
    observed = generation_in(status.get("observedGeneration"))
    has_acted = observed is None or own is None or observed >= own
    is_current = bool(status) and has_acted and (source >= generation if source else is_applied)
    return MemberReport(
        read(item, "clusterName", ""), status, item.get("health") == "Healthy", is_current
    )


def standard_status(tree: Tree, reports: MemberReports, schema: Schema, replicas: int) -> Tree:
    """For a custom kind that no script aggregates: its conditions and `observedGeneration`."""
    status = with_folded_conditions(tree, reports, replicas)
    statuses = [each.status for each in reports.all]
    observed = [each["observedGeneration"] for each in statuses if "observedGeneration" in each]
    if observed and generation_in(observed[0]) is not None:
        generation = tree.get("metadata", {}).get("generation", 0)
        # Clients take a status without the field for one of the latest generation.
        if reports.are_current or "observedGeneration" not in status:
            seen = generation if reports.are_current else generation - 1
            status["observedGeneration"] = type(observed[0])(seen)
    for name in _SHARED:
        if statuses and all(name in each and each[name] == statuses[0][name] for each in statuses):
            status[name] = statuses[0][name]
        elif any(name in each for each in statuses):
            status.pop(name, None)
    if not status:
        return status
    declared = schema.properties.get("status", Schema())
    for name in declared.required:  # the API server refuses a status without these
        values = [each[name] for each in statuses if name in each]
        if values and name not in ("conditions", "observedGeneration"):
            is_count = name.lower().endswith("replicas") and all(type(v) is int for v in values)
            status[name] = sum(values) if is_count else values[0]
    inner = declared.properties.get("conditions", Schema()).items
    if inner and inner.properties and not inner.is_open and "conditions" in status:
        # The API server would drop the others, and then the status would never look written.
        status["conditions"] = [
            {name: value for name, value in each.items() if name in inner.properties}
            for each in status["conditions"]
        ]
    return status


def with_folded_conditions(tree: Tree, reports: MemberReports, replicas: int = 0) -> Tree:
    """The object's status with merged conditions. `replicas` is its count, if it is divided."""
    by_type: dict[str, dict[str, Tree]] = {}
    for report in reports.all:
        for condition in listed(report.status):
            if isinstance(type := condition.get("type"), str) and type:
                by_type.setdefault(type, {})[report.member] = condition
    # Members that fall silent must not leave the hub without an answer, or with an old one.
    if not any(each.status for each in reports.all):
        earlier_types = (str(old.get("type")) for old in listed(status_of(tree)))
        by_type = {type: {} for type in earlier_types if is_good_when_true(type)}
    generation = tree.get("metadata", {}).get("generation", 0)
    conditions = []
    for type in sorted(by_type)[:_MAX_TYPES]:
        by_member, old = by_type[type], find_condition(status_of(tree), type)
        condition = ({} if by_member else old) | fold(type, by_member, reports, replicas)
        if any("observedGeneration" in each for each in by_member.values()):
            is_current = reports.are_current and all(
                _is_of_its_generation(by_member.get(each.member, {}), each) for each in reports.all
            )
            earlier = old.get("observedGeneration", generation - 1)
            condition["observedGeneration"] = generation if is_current else earlier
        conditions.append(condition)
    return with_conditions(status_of(tree), conditions)


def no_better_than(status: Tree, folded: Tree) -> Tree:
    """Correct a script's status, which misses members that have not reported, by `folded`."""

    def checked(condition: Tree) -> Tree:
        type = str(condition.get("type"))
        if not (is_good_when_true(type) and (whole := find_condition(folded, type))):
            return condition
        if condition.get("status") == "True" and whole.get("status") != "True":
            return whole
        return condition | pick(whole, "observedGeneration")

    return status | {"conditions": list(map(checked, listed(status)))}


def fold(
    type: str, by_member: Mapping[str, Tree], reports: MemberReports, replicas: int = 0
) -> Tree:
    """Merge one type of condition. `by_member` has each member's condition of that type."""
    true = {member: each for member, each in by_member.items() if each.get("status") == "True"}
    if is_bad_when_true(type):
        return summary(true or _worst(by_member, "Unknown"))
    absent = {"type": type, "status": "Unknown", "reason": "NotReported", "message": NO_REPORT}
    shape = next(iter(by_member.values()), {})
    holders = {name: by_member.get(name) or shape | absent for name in sorted(reports.holders)}
    if not is_good_when_true(type):
        values = {str(each.get("status")) for each in holders.values()}
        differs = {"status": "Unknown", "reason": "MembersDiffer"} if len(values) > 1 else {}
        return summary(holders or by_member) | differs
    if true and _are_enough(true, reports, replicas):
        return summary(true)
    if others := {name: each for name, each in holders.items() if name not in true}:
        return summary(_worst(others, "False"))
    message = unplaced(reports, replicas)
    return shape | absent | {"status": "False", "reason": "NotScheduled", "message": message}


def unplaced(reports: MemberReports, replicas: int) -> str:
    if reports.lacks_placement(replicas):
        return f"only {reports.placed} of {replicas} replicas have a cluster"
    return "it has no cluster"


def _are_enough(true: Mapping[str, Tree], reports: MemberReports, replicas: int) -> bool:
    """Whether enough members are ready. In a move, the source may stand in for the destination."""
    if reports.copies is not None:
        return len(true) >= reports.copies
    if reports.is_moving:
        ready = (_available(each.status) for each in reports.all)
        if sum(ready) >= replicas > 0:
            return True
    return reports.holders <= true.keys() and not reports.lacks_placement(replicas)


def _available(status: Tree) -> int:
    """The available replicas. If the kind has no such count, its Ready condition decides."""
    is_ready = all(
        each.get("status") == "True"
        for each in listed(status)
        if each.get("type") in ("Ready", "Available")
    )
    count = status.get("availableReplicas", status.get("readyReplicas"))
    if count is None and is_ready:
        count = status.get("replicas")
    return count if type(count) is int else 0


def _is_of_its_generation(condition: Tree, report: MemberReport) -> bool:
    observed = generation_in(condition.get("observedGeneration"))
    return observed is None or observed >= (generation_in(report.status.get("generation")) or 0)


def _worst(by_member: Mapping[str, Tree], status: str) -> Mapping[str, Tree]:
    found = {name: each for name, each in by_member.items() if each.get("status") == status}
    return found or by_member


def summary(by_member: Mapping[str, Tree]) -> Tree:
    """The first member's condition, with a message that says which member said what."""
    members: dict[str, list[str]] = {}
    for member, each in sorted(by_member.items()):
        text = each.get("message") or each.get("reason") or each.get("status")
        members.setdefault(str(text), []).append(member)
    message = "; ".join(f"{', '.join(names)}: {text}" for text, names in members.items())
    return by_member[min(by_member)] | {"message": shorten(message, LONGEST_MESSAGE)}


def find_condition(status: Tree, type: str) -> Tree:
    return next((each for each in listed(status) if each.get("type") == type), {})


def with_conditions(status: Tree, conditions: Iterable[Tree]) -> Tree:
    """Set conditions. An unchanged one keeps its times, or each heartbeat would cause a write."""
    now, result = timestamp(time.time()), []
    for condition in conditions:
        old = find_condition(status, condition["type"])
        if omit(old, *_TIMES) == omit(condition, *_TIMES):
            result.append(old)
            continue
        stamped = condition | {name: now for name in _TIMES if name in condition}
        if old.get("status") == condition.get("status") and old.get("lastTransitionTime"):
            stamped["lastTransitionTime"] = old["lastTransitionTime"]
        result.append(stamped)
    others = omit(status, "conditions")
    return others | {"conditions": result} if result else others
