"""The shares that a failed move leaves behind."""

from dataclasses import replace

from msgspec.structs import replace as with_fields

from restow.model.state import Cause, Move, Shares, State
from restow.placement import step
from restow.placement.bounds import too_wide
from restow.placement.decision import PLACED, Decision
from restow.placement.messages import bounded
from restow.placement.problem import Problem, is_divided
from restow.placement.readiness import stopping
from restow.placement.step import Way
from restow.placement.ways import shares_after, way_to


def retreat(problem: Problem, state: State, move: Move, goal: Shares) -> tuple[Way, Shares]:
    """Where the move stands, and what to write. What has no origin left goes on to the goal."""
    problem = replace(problem, shares=problem.lasting(problem.shares))
    target = problem.lasting(goal)
    way = way_to(problem, state, target)
    lost = problem.returnable(move.origin) != move.origin
    rest = [way.shares, *([step.add(way.shares, way.rises())] if lost else [])]
    if is_divided(problem.binding):
        total = min(sum(goal.values()), problem.replicas)
        back = step.take_back(way, total, rest)
        if too_wide(problem, back):
            back = step.take_back(way, total)
    else:
        # Copies that the policy adds are wanted even while the move rests.
        rest = rest if lost or move.cause is Cause.PLACEMENT else []
        total = max(len(way.origin), way.total)
        back = _with_serving_copies(problem, way, step.take_back(way, total, rest))
    return way, shares_after(problem, target, way, back)


def withdrawing(
    problem: Problem, decision: Decision, move: Move, back: Shares, why: str
) -> Decision | None:
    """A StatefulSet's new replicas may run, ready or not, so they stop before any returns."""
    fleet, shares, now = problem.fleet, problem.shares, problem.now
    lowered = {name: share for name, share in back.items() if name in shares}
    short = False
    if is_divided(problem.binding):
        lowered = {name: min(share, shares[name]) for name, share in lowered.items()}
        short = sum(back.values()) < problem.replicas  # The next decision would make up for it.
    if not problem.facts.traits.ordered or (lowered == back and not short):
        return None
    falling = [
        name
        for name, share in shares.items()
        if lowered.get(name, 0) < share and fleet.ready[fleet.index[name]]
    ]
    if falling and not move.failure:
        move = with_fields(move, failure=bounded(why), withdrawn=tuple(falling), progress_at=now)
    running = stopping(problem.binding, fleet, decision.state, now).keys() & move.withdrawn
    ends = move.progress_at + problem.facts.options.move_timeout
    if not (falling or running) or now >= ends:
        return None
    text = bounded(f"Its move is taken back once the new replicas have stopped: {why}.")
    return replace(
        decision,
        shares=lowered,
        state=with_fields(decision.state, move=move),
        message=text if decision.message == PLACED else decision.message,
        wake_at=ends,
    )


def _with_serving_copies(problem: Problem, way: Way, back: Shares) -> Shares:
    """A copy with ready replicas goes only if one that it was to replace has as many."""
    ready = {name: problem.ready.get(name, 0) for name in way.shares}
    best = max((ready.get(name, 0) for name in back if name in way.origin), default=0)
    serving = [name for name in way.shares if name not in back and ready[name] > best]
    if problem.facts.traits.ordered:
        # It never runs twice over, so each stands in for a copy that was stopped.
        stopped = sorted(back.keys() - way.shares.keys())[: len(serving)]
        back = {name: 1 for name in back if name not in stopped}
    return back | dict.fromkeys(serving, 1)
