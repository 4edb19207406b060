"""Find the shares that do not fit in their members, and what Restow would do about each binding."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from restow.capacity.estimate import estimate
from restow.capacity.inventory import Inventory
from restow.capacity.request import EstimateRequest
from restow.descheduling.patch import take_out, without_room
from restow.descheduling.stuck import StuckState, judge
from restow.estimates.snapshot import CapacitySnapshot, limit_of
from restow.estimates.sources import Snapshots
from restow.hub.reservations import Reservations
from restow.hub.workloads import SchedulingInput
from restow.migration.strategies import add
from restow.model.errors import InputError
from restow.model.meta import Key
from restow.model.state import Shares
from restow.model.stuck import StuckReplicas, StuckReport
from restow.planner.what_if import growth, in_turn, outcome
from restow.scheduling import triggers
from restow.scheduling.fleet import Fleet
from restow.scheduling.messages import shares_text
from restow.scheduling.readiness import available_replicas, is_healthy, mixed_revisions, statuses
from restow.scheduling.target import Reason


class Misfit(NamedTuple):
    cluster: str
    share: int
    fits: int
    why: str


class Finding(NamedTuple):
    binding: Key
    shares: Shares
    misfits: list[Misfit]
    """Empty if it is the scheduler that has something to do or to say."""
    target: Shares
    action: str


async def audit(
    cases: Sequence[SchedulingInput], fleet: Fleet, members: Mapping[str, Inventory], now: float
) -> list[Finding]:
    """Each finding uses up the room that it would take."""
    misfitting = {case.binding.key: _misfits(case, members) for case in cases}
    listed = [
        case
        for case in cases
        if misfitting[case.binding.key]
        or triggers.cause(case.binding, fleet, case.info) is not None
    ]
    reservations, findings = Reservations(), []
    snapshot = CapacitySnapshot(fleet, reservations.summaries, Snapshots(members))
    async for case in in_turn(listed, snapshot, always=True):
        binding, misfits = case.binding, misfitting[case.binding.key]
        decision = outcome(case, snapshot, now).decision
        target, action = decision.target, decision.message
        if target != binding.shares:
            action = f"Schedule it as {shares_text(target)} ({decision.cause})."
        elif misfits:
            target, action = _relief(case, misfits, snapshot, now)
        elif decision.reason is Reason.SUCCESS:
            continue
        snapshot.take(case, more := growth(binding, target))
        reservations.put(binding.key, binding, more)
        findings.append(Finding(binding.key, binding.shares, misfits, target, action))
    return findings


def _misfits(case: SchedulingInput, members: Mapping[str, Inventory]) -> list[Misfit]:
    return [one for name in case.binding.shares if (one := _misfit(case, name, members.get(name)))]


def _misfit(case: SchedulingInput, cluster: str, member: Inventory | None) -> Misfit | None:
    """Pods with a node fit, and so do as many of the rest as the member has room for."""
    binding, question = case.binding, case.workload.ask(cluster)
    if member is None or not isinstance(question, EstimateRequest) or question.owner is None:
        return None
    share, status = binding.shares[cluster], statuses(binding).get(cluster)
    member.prepare()
    pods = stuck = 0
    for record, count in member.records_of(question.namespace, question.owner).items():
        waiting = member.waiting.groups.get(record)
        pods, stuck = pods + count, stuck + (waiting.count - waiting.landing if waiting else 0)
    # Some kinds own their pods through objects that the inventory does not follow.
    pods = max(pods, available_replicas(status, case.info.traits) or 0)
    counted_elsewhere = case.info.traits.runs_to_completion or case.info.retains_replicas
    healthy = not pods and status is not None and is_healthy(status)
    missing = 0 if counted_elsewhere or healthy else max(share - pods, 0)
    if not (stuck or missing):
        return None
    try:
        answer = estimate(member, question)
    except InputError as error:
        return Misfit(cluster, share, min(pods - stuck, share), str(error))
    short = min(stuck + max(missing - answer.max_replicas, 0), share)
    return Misfit(cluster, share, share - short, limit_of(answer)) if short else None


def _relief(
    case: SchedulingInput, misfits: list[Misfit], snapshot: CapacitySnapshot, now: float
) -> tuple[Shares, str]:
    """The descheduler's decision, once its threshold has passed."""
    binding, info = case.binding, case.info
    threshold = info.settings.unschedulable_threshold or 0
    verdicts = [
        judge(binding, info, one.cluster, _report(case, one), threshold, now) for one in misfits
    ]
    takeout = None
    if any(found.verdict is StuckState.DUE for found in verdicts):
        room = snapshot.room(case, estimated_only=True)
        takeout = take_out(binding, snapshot.fleet, room, info, verdicts, threshold, now)
    if takeout is None:
        reasons = dict.fromkeys(without_room(binding, found, now).why for found in verdicts)
        return binding.shares, f"Leave them: {'; '.join(reasons)}."
    shares = add(
        add(binding.shares, takeout.destinations), {n: -c for n, c in takeout.taken.items()}
    )
    action = f"Move {shares_text(takeout.taken)} to {shares_text(takeout.destinations)}"
    proviso = ", if they have the highest ordinals" if info.traits.ordered else ""
    return {name: share for name, share in shares.items() if share}, f"{action}{proviso}."


def _report(case: SchedulingInput, misfit: Misfit) -> StuckReport:
    short = misfit.share - misfit.fits
    return StuckReport(
        asked=misfit.share,
        floor=misfit.fits,
        stuck=(StuckReplicas(short, since=0),),
        rolling=misfit.cluster in mixed_revisions(case.binding, case.info.traits),
        ordered=case.info.traits.ordered,
    )
