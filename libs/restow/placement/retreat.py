"""The shares that a failed move leaves behind."""

from dataclasses import replace

from restow.model.state import Cause, Move, Shares, State
from restow.placement import step
from restow.placement.bounds import too_wide
from restow.placement.holds import is_stateful
from restow.placement.problem import Problem, is_divided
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


def _with_serving_copies(problem: Problem, way: Way, back: Shares) -> Shares:
    """A copy with ready replicas goes only if one that it was to replace has as many."""
    ready = {name: problem.ready.get(name, 0) for name in way.shares}
    best = max((ready.get(name, 0) for name in back if name in way.origin), default=0)
    serving = [name for name in way.shares if name not in back and ready[name] > best]
    if is_stateful(problem.binding):
        # It never runs twice over, so each stands in for a copy that was stopped.
        stopped = sorted(back.keys() - way.shares.keys())[: len(serving)]
        back = {name: 1 for name in back if name not in stopped}
    return back | dict.fromkeys(serving, 1)
