"""A recorded decision, cluster by cluster, as `restow explain` shows it."""

from restow.placement.filters import Eligibility
from restow.placement.messages import verdicts
from restow.placement.room import MAX_ROOM, needs_room
from restow.rpc.v1 import scheduler_pb2 as pb
from restow.scheduler.history import Record


def explained(record: Record, eligibility: Eligibility | None = None) -> pb.Decision:
    """`eligibility` is for a decision that had no cause to filter the clusters itself."""
    binding, decision = record.binding, record.decision
    filtered = decision.eligibility or eligibility
    said = verdicts(binding, record.fleet, filtered) if filtered else {}
    before, clusters = binding.shares, []
    for name in sorted({*record.fleet.names, *before}):
        cluster = pb.ClusterVerdict(
            name=name,
            verdict=said.get(name, "") if name in record.fleet.index else "gone",
            reserved=min(record.reserved.get(name, 0), MAX_ROOM),
            before=before.get(name),
            share=decision.shares.get(name),
            target=decision.target.get(name),
        )
        if name in record.fleet.index:
            _add_room(cluster, record)
        clusters.append(cluster)
    return pb.Decision(
        time=record.at,
        cause=decision.cause or "",
        reason=decision.reason,
        message=decision.message,
        replicas=binding.spec.replicas,
        affinity_group=decision.group,
        events=[event.message for event in decision.events],
        template_problem=record.template_problem,
        clusters=clusters,
    )


def _add_room(cluster: pb.ClusterVerdict, record: Record) -> None:
    name, room, answers = cluster.name, record.room, record.answers
    estimate = answers.estimates.get(name) if answers else None
    if room is None or not (estimate or cluster.verdict == "eligible"):
        return
    if not (answers or needs_room(record.binding, record.traits)):
        return
    row = record.fleet.index[name]
    cluster.room = min(int(room.now[row]), MAX_ROOM)
    cluster.pool_room = 0 if room.later is None else min(int(room.later[row]), MAX_ROOM)
    notes = [room.notes.get(name, "")]
    if answers and estimate:
        cluster.source, cluster.exact = "estimator", estimate.exact
        cluster.age = record.at - answers.asked_at
        notes += (doubt.message for doubt in estimate.doubts)
    else:
        cluster.source = "summary"
        notes += record.absent.get(name, ""), answers.failures.get(name, "") if answers else ""
    cluster.note = "; ".join(filter(None, notes))
