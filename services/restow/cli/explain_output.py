"""Show why a workload is where it is."""

from collections.abc import Iterator

from google.protobuf.json_format import MessageToDict

from restow.cli.output import Output, print_json, say, table
from restow.cli.stuck_output import age, stuck_lines
from restow.descheduler.grpc_service import StuckList
from restow.model.binding import Binding
from restow.model.duration import format_duration
from restow.model.view import Tree
from restow.rpc.v1 import scheduler_pb2 as pb
from restow.scheduler.explain import Found
from restow.scheduling.messages import shares_text

_RULED_OUT_SHOWN = 20


def show(
    found: Found,
    decisions: list[pb.Decision],
    stuck: StuckList,
    output: Output,
    *,
    asked: bool,
    recorded: bool,
) -> None:
    """Print it all. `asked`: --scheduler was given. `recorded`: the decisions came from it."""
    if output == "json":
        print_json(_document(found, decisions, recorded) | {"stuck": stuck})
        return
    lines = [f"{found.resource.kind} {found.key}", *_policy(found), *_binding(found.binding)]
    lines += (f"Problem:    {problem}" for problem in found.problems)
    if decisions and not recorded:
        why = "The scheduler remembers no decision" if asked else "No --scheduler was given"
        lines += "", f"{why}, so this is worked out from the hub as it is now."
    for decision in decisions:
        lines += "", *_decision(decision, recorded)
    if stuck_told := stuck_lines(stuck, len(stuck.entries)):
        lines += "", *stuck_told
    for line in lines:
        say(line)


def _policy(found: Found) -> Iterator[str]:
    ownership = found.ownership
    if ownership is None:
        yield f"Policy:     {(found.binding and found.binding.policy) or 'unknown'}"
        return
    pending = " (not claimed yet)" if ownership.changes and ownership.owner else ""
    yield f"Policy:     {ownership.owner or 'none selects it'}{pending}"
    for policy, reason in ownership.rivals:
        yield f"            not {policy}: {reason}"


def _binding(binding: Binding | None) -> Iterator[str]:
    if binding is None:
        yield "Binding:    none"
        return
    yield f"Binding:    {binding.key}"
    yield f"Shares:     {shares_text(binding.shares)}"
    if binding.spec.placement is None:
        yield "Scheduled:  it follows the workloads that depend on it"
    elif binding.spec.suspension.scheduling:
        yield "Scheduled:  suspended"
    elif condition := binding.scheduled:
        yield f"Scheduled:  {condition.reason}. {condition.message}"
    else:
        yield "Scheduled:  not yet"
    if move := binding.state.move:
        yield f"Moving:     to {shares_text(move.target)}, for {age(move.started_at)}"
    if back := binding.state.taken_back:
        yield f"Taken back: {age(back.at)} ago, because {back.message}"


def _decision(decision: pb.Decision, recorded: bool) -> Iterator[str]:
    when = f"{age(decision.time)} ago" if recorded else "Now"
    group = f" in affinity group {decision.affinity_group}" if decision.affinity_group else ""
    if decision.cause:
        yield f"{when}, {decision.cause}: {decision.reason}{group}. {decision.message}"
    else:
        yield f"{when}: nothing calls for a new decision{group}."
    yield from decision.events
    if decision.template_problem:
        yield f"Estimated without the pod template: {decision.template_problem}"
    out = [one for one in decision.clusters if one.verdict != "eligible" and not _holds(one)]
    hidden = {one.name for one in out[_RULED_OUT_SHOWN:]}
    header = ["cluster", "verdict", "room", "by", "age", "reserved", "share", "note"]
    rows = (_row(one) for one in decision.clusters if one.name not in hidden)
    yield from table(header, rows).split("\n")
    if hidden:
        yield f"... and {len(hidden)} more that are ruled out; -o json has them all"


def _holds(cluster: pb.ClusterVerdict) -> bool:
    return cluster.HasField("before") or cluster.HasField("share") or cluster.HasField("target")


def _row(one: pb.ClusterVerdict) -> tuple[object, ...]:
    shares = str(one.share) if one.before == one.share else f"{one.before} -> {one.share}"
    if one.target != one.share:
        shares += f" (target {one.target})"
    room = f"{one.room} (+{one.pool_room})" if one.pool_room else one.room
    return (
        one.name,
        one.verdict or "-",
        room if one.HasField("room") else "-",
        one.source or "-",
        format_duration(one.age) if one.HasField("age") else "-",
        one.reserved,
        shares if _holds(one) else "-",
        one.note,
    )


def _document(found: Found, decisions: list[pb.Decision], recorded: bool) -> Tree:
    ownership, binding = found.ownership, found.binding
    return {
        "workload": {"kind": found.resource.kind, **found.key._asdict()},
        "policy": str(ownership.owner) if ownership and ownership.owner else None,
        "rivals": [{"policy": str(p), "reason": why} for p, why in ownership.rivals]
        if ownership
        else [],
        "binding": binding.metadata.name if binding else None,
        "shares": binding.shares if binding else {},
        "scheduled": binding.scheduled if binding else None,
        "problems": found.problems,
        "source": "scheduler" if recorded else "hub",
        "decisions": [
            MessageToDict(one, always_print_fields_with_no_presence=True) for one in decisions
        ],
    }
