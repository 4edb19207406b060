"""Moves that are not made: those that are held, and those that are taken back."""

import math
from dataclasses import replace

from msgspec.structs import replace as with_fields

from restow.model.state import Cause, Move, Request, Shares, State, TakenBack
from restow.placement import step
from restow.placement.bounds import breaks_spread
from restow.placement.decision import Decision, Event
from restow.placement.facts import Options
from restow.placement.holds import Hold, hold_on_move
from restow.placement.messages import bounded, listed, shares_text
from restow.placement.problem import Problem, is_divided
from restow.placement.readiness import is_healthy, statuses
from restow.placement.retreat import retreat, withdrawing
from restow.placement.shrink import scaled_down
from restow.placement.target import Reason
from restow.placement.ways import shares_after, way_to

_MAX_DOUBLINGS = 5
_NO_RETRY = "To try again, edit the policy or rebalance it"
_ASKED_FOR = (Cause.PLACEMENT, Cause.REBALANCE)


def retry_at(state: State, options: Options) -> float:
    """The rest after a move that was taken back doubles with each failure in a row."""
    if (last := state.taken_back) is None:
        return 0
    if last.final:
        return math.inf
    return last.at + options.move_timeout * (1 << min(max(last.times - 1, 0), _MAX_DOUBLINGS))


def hold_of(problem: Problem, state: State, cause: Cause, target: Shares) -> Hold | None:
    """Nothing holds replicas in a cluster that is being deleted."""
    shares = problem.shares
    if cause is Cause.CLUSTER_DELETED:
        if all(target.get(name, -1) >= n for name, n in problem.lasting(shares).items()):
            return None
        cause = Cause.FLEET
    touched = [name for name in shares | target if shares.get(name) != target.get(name)]
    resting = problem.now < retry_at(state, problem.facts.options) and not state.move
    found = hold_on_move(problem.binding, problem.facts, cause, touched)
    return found or (Hold.TAKEN_BACK if resting else None)


def for_later(cause: Cause, fresh: bool) -> Request | None:
    """What a user asked for is kept. Any other cause is found again if it lasts."""
    return Request(cause, fresh=fresh) if cause in _ASKED_FOR else None


def deferred(state: State, request: Request) -> Request:
    """The loss of a cluster goes first, but must not make a hold forget what a user asked for."""
    if request.cause is not Cause.CLUSTER_DELETED:
        return request
    if state.request and state.request.cause is Cause.PLACEMENT:
        return Request(Cause.PLACEMENT, fresh=request.fresh)
    return Request(Cause.REBALANCE, fresh=True) if request.fresh else request


def held(problem: Problem, decision: Decision, request: Request, hold: Hold) -> Decision:
    """Scale toward the target, and move nothing."""
    state = decision.state
    way = way_to(problem, state, decision.target)
    removes_copies = not is_divided(problem.binding) and way.total < len(way.shares)
    stepped = way.shares if removes_copies else step.scale(way)
    shares = shares_after(problem, decision.target, way, stepped)
    why, reason, wake_at = hold.message, decision.reason, None
    if hold is Hold.TAKEN_BACK and state.taken_back:
        why, wake_at = f"{why}: {state.taken_back.message}", retry_at(state, problem.facts.options)
        if state.taken_back.final:
            why, wake_at = f"{why}. {_NO_RETRY}", None
        reason = Reason.UNSCHEDULABLE if request.cause is Cause.PLACEMENT else reason
    message = bounded(f"Its replicas do not move, because {why}.")
    # An edit meets a hold that never passes only while it waits behind the loss of a cluster.
    waits = hold.passes or request.cause is Cause.PLACEMENT
    later = for_later(request.cause, request.fresh) if waits else None
    if not later and request.cause in (Cause.REBALANCE, Cause.FAILBACK, Cause.STUCK):
        decision = decision.telling(Event("MoveRefused", message, warning=True))
    return replace(
        decision,
        shares=shares,
        target=shares,
        state=with_fields(state, request=later),
        reason=reason,
        message=message if decision.reason is Reason.SUCCESS else decision.message,
        hold=hold,
        wake_at=wake_at,
    )


def volume_kept(problem: Problem, decision: Decision) -> Decision:
    """Its workload may be held where it is, or come back. So it is copied, and never moved."""
    left = problem.lasting(problem.shares).keys() - decision.target.keys()
    shares = dict.fromkeys(sorted(left), 0) | decision.target
    if not left:
        return replace(decision, shares=shares)
    where = shares_text(dict.fromkeys(left, 0))
    message = bounded(f"It also stays in {where}, because leaving would delete its data.")
    return replace(decision, shares=shares, target=shares, message=message, hold=Hold.VOLUMES)


def anchored(problem: Problem, decision: Decision) -> Decision | None:
    """Keep what has no replicas in the clusters that it is leaving, while it is needed there.

    Pods move in steps, and need their Service or Secret until the last one has left.
    """
    left = problem.lasting(problem.shares).keys() - decision.target.keys()
    serving, awaited = _unreplaced(problem, left, decision.target)
    staying = dict.fromkeys(sorted(serving | (left & problem.facts.anchors)), 0)
    if not staying:
        return None
    until = f"it is healthy in {listed(awaited)}" if serving else "its policy's workloads have left"
    return replace(
        decision,
        shares=staying | decision.target,
        state=with_fields(decision.state, request=Request(Cause.PLACEMENT)),
        message=bounded(f"It also stays in {shares_text(staying)}, until {until}."),
        waits_for_room=True,
        waits_for_status=bool(serving),
    )


def _unreplaced(problem: Problem, left: set[str], target: Shares) -> tuple[set[str], list[str]]:
    """The healthy copies among `left` that must stay, and the clusters that they wait for.

    Restow's propagator keeps such a copy by itself, as of a DaemonSet. Karmada does not.
    """
    binding, fleet, traits = problem.binding, problem.fleet, problem.facts.traits
    if binding.is_workload or traits.starts_jobs or traits.ordered or not fleet.run_by_karmada:
        return set(), []
    reports = {name: one for name, one in statuses(binding).items() if one.status}
    serving = {
        name
        for name in left & reports.keys()
        if fleet.ready[fleet.index[name]] and is_healthy(reports[name])
    }
    sources = [reports[name] for name in serving]
    awaited = [
        name
        for name in sorted(target)
        if fleet.ready[fleet.index[name]]
        and not (name in reports and is_healthy(reports[name], like=sources))
    ]
    return serving if awaited else set(), awaited


def ended(decision: Decision, shares: Shares, reason: str, text: str) -> Decision:
    state = with_fields(decision.state, move=None, taken_back=None)
    decision = decision.telling(Event(reason, bounded(text)))
    return replace(decision, shares=shares, target=shares, state=state)


def depends_on_deleted(problem: Problem) -> bool:
    """Whether it would be short of available replicas without those in deleted clusters."""
    leaving = sum(problem.ready.get(name, 0) for name in problem.deleting)
    needed = problem.replicas if problem.binding.has_replicas else 1
    return bool(leaving) and sum(problem.ready.values()) - leaving < needed


def lingering(problem: Problem, decision: Decision, move: Move) -> Decision:
    """Taking a move back would drop what still serves in a deleted cluster, so it waits."""
    if problem.replicas < sum(move.target.values()) or not is_divided(problem.binding):
        return scaled_down(problem, decision)
    return decision


def taken_back(problem: Problem, decision: Decision, move: Move, why: str) -> Decision:
    now, state, divided = problem.now, decision.state, is_divided(problem.binding)
    way, shares = retreat(problem, state, move, decision.target)
    if not divided and shares == decision.target and decision.reason is Reason.SUCCESS:
        text = f"Moved to {shares_text(shares)}, with nothing better to return to, though {why}."
        return ended(decision, shares, "MoveFinished", text)
    if waiting := withdrawing(problem, decision, move, shares, why):
        return waiting

    failed = [*way.awaited, *move.withdrawn]
    times = state.taken_back.times + 1 if state.taken_back else 1
    demanded = move.cause is Cause.PLACEMENT or breaks_spread(problem, shares, decision.target)
    again = Request(Cause.PLACEMENT) if demanded else None
    record = TakenBack(now, bounded(why), times)
    wake_at = retry_at(with_fields(state, taken_back=record), problem.facts.options)
    final = problem.facts.traits.ordered and bool(failed or way.stopping)
    record = with_fields(record, final=final)
    asked = state.request and for_later(state.request.cause, state.request.fresh)
    state = with_fields(state, move=None, request=again or asked, taken_back=record)
    # The cool-down outlasts the rest, so that the next attempt tries other clusters first.
    cooldowns = state.cooldowns | dict.fromkeys(failed, 2 * wake_at - now)
    text = bounded(f"Took the move back, to {shares_text(shares)}: {why}.")
    short = divided and sum(shares.values()) < problem.replicas
    if decision.reason is Reason.SUCCESS:
        reason = Reason.UNSCHEDULABLE if again or short else Reason.SUCCESS
        decision = replace(decision, reason=reason, message=text)
    return replace(
        decision.telling(Event("MoveTakenBack", text, warning=True)),
        shares=shares,
        target=shares,
        state=with_fields(state, cooldowns=cooldowns),
        group=move.origin_group,
        wake_at=wake_at,
        waits_for_room=decision.waits_for_room or short,
    )
