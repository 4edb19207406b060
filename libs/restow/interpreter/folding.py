"""Give the hub's object one condition of each type, from those that the members report."""

import time
from collections.abc import Iterable, Mapping

from restow.interpreter.conditions import (
    LONGEST_MESSAGE,
    is_bad_when_true,
    is_good_when_true,
    listed,
)
from restow.interpreter.fields import pick
from restow.interpreter.health import generation_in, status_of
from restow.interpreter.reports import Report, Reports
from restow.interpreter.schemas import Schema
from restow.model.meta import timestamp
from restow.model.text import shorten
from restow.model.view import Tree

NO_REPORT = "it has not reported yet"

_MAX_TYPES = 64
_SHARED = ("phase", "state", "startTime", "completionTime")
"""What tells how far work has come. The hub shows it while all members say the same."""
_TIMES = ("lastTransitionTime", "lastUpdateTime", "lastHeartbeatTime", "lastProbeTime")


def with_folded_conditions(tree: Tree, reports: Reports, replicas: int = 0) -> Tree:
    """The object's status. `replicas` is its count, if it has one that may be divided."""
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
        said, old = by_type[type], find_condition(status_of(tree), type)
        condition = ({} if said else old) | fold(type, said, reports, replicas)
        if any("observedGeneration" in each for each in said.values()):
            is_current = reports.are_current and all(
                _is_of_its_generation(said.get(each.member, {}), each) for each in reports.all
            )
            earlier = old.get("observedGeneration", generation - 1)
            condition["observedGeneration"] = generation if is_current else earlier
        conditions.append(condition)
    return with_conditions(status_of(tree), conditions)


def no_better_than(status: Tree, folded: Tree) -> Tree:
    """A script's status. It sees only the members that report, and their own generations."""

    def checked(condition: Tree) -> Tree:
        type = str(condition.get("type"))
        if not (is_good_when_true(type) and (whole := find_condition(folded, type))):
            return condition
        if condition.get("status") == "True" and whole.get("status") != "True":
            return whole
        return condition | pick(whole, "observedGeneration")

    return status | {"conditions": list(map(checked, listed(status)))}


def fold(type: str, said: Mapping[str, Tree], reports: Reports, replicas: int = 0) -> Tree:
    """`said` is the condition of this type by member."""
    true = {member: each for member, each in said.items() if each.get("status") == "True"}
    if is_bad_when_true(type):
        return summary(true or _worst(said, "Unknown"))
    absent = {"type": type, "status": "Unknown", "reason": "NotReported", "message": NO_REPORT}
    shape = next(iter(said.values()), {})
    holders = {name: said.get(name) or shape | absent for name in sorted(reports.holders)}
    if not is_good_when_true(type):
        values = {str(each.get("status")) for each in holders.values()}
        differs = {"status": "Unknown", "reason": "MembersDiffer"} if len(values) > 1 else {}
        return summary(holders or said) | differs
    if true and _are_enough(true, reports, replicas):
        return summary(true)
    if others := {name: each for name, each in holders.items() if name not in true}:
        return summary(_worst(others, "False"))
    return (
        shape
        | absent
        | {"status": "False", "reason": "NotScheduled", "message": unplaced(reports, replicas)}
    )


def unplaced(reports: Reports, replicas: int) -> str:
    if reports.lacks_placement(replicas):
        return f"only {reports.placed} of {replicas} replicas have a cluster"
    return "it has no cluster"


def _are_enough(true: Mapping[str, Tree], reports: Reports, replicas: int) -> bool:
    """A move's destination need not be ready while its source still stands in for it."""
    if reports.copies is not None:
        return len(true) >= reports.copies
    if reports.is_moving:
        ready = (_available(each.status) for each in reports.all)
        if sum(ready) >= replicas > 0:
            return True
    return reports.holders <= true.keys() and not reports.lacks_placement(replicas)


def _available(status: Tree) -> int:
    """Without a count of its own for that, a kind's replicas are as ready as its condition says."""
    is_ready = all(
        each.get("status") == "True"
        for each in listed(status)
        if each.get("type") in ("Ready", "Available")
    )
    count = status.get("availableReplicas", status.get("readyReplicas"))
    if count is None and is_ready:
        count = status.get("replicas")
    return count if type(count) is int else 0


def _is_of_its_generation(condition: Tree, report: Report) -> bool:
    observed = generation_in(condition.get("observedGeneration"))
    return observed is None or observed >= (generation_in(report.status.get("generation")) or 0)


def _worst(said: Mapping[str, Tree], status: str) -> Mapping[str, Tree]:
    return {name: each for name, each in said.items() if each.get("status") == status} or said


def summary(said: Mapping[str, Tree]) -> Tree:
    """The first member's condition, with a message that says which member said what."""
    members: dict[str, list[str]] = {}
    for member, each in sorted(said.items()):
        text = each.get("message") or each.get("reason") or each.get("status")
        members.setdefault(str(text), []).append(member)
    message = "; ".join(f"{', '.join(names)}: {text}" for text, names in members.items())
    return said[min(said)] | {"message": shorten(message, LONGEST_MESSAGE)}


def find_condition(status: Tree, type: str) -> Tree:
    return next((each for each in listed(status) if each.get("type") == type), {})


def with_conditions(status: Tree, conditions: Iterable[Tree]) -> Tree:
    """Times change only with what a condition says, or each heartbeat would be a write."""
    now, result = timestamp(time.time()), []
    for condition in conditions:
        old = find_condition(status, condition["type"])
        if _without_times(old) == _without_times(condition):
            result.append(old)
            continue
        stamped = condition | {name: now for name in _TIMES if name in condition}
        if old.get("status") == condition.get("status") and old.get("lastTransitionTime"):
            stamped["lastTransitionTime"] = old["lastTransitionTime"]
        result.append(stamped)
    others = {name: value for name, value in status.items() if name != "conditions"}
    return others | {"conditions": result} if result else others


def _without_times(condition: Tree) -> Tree:
    return {name: value for name, value in condition.items() if name not in _TIMES}


def standard_status(tree: Tree, reports: Reports, schema: Schema, replicas: int) -> Tree:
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
