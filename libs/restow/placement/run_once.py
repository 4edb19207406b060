"""The shares of work that runs to completion, once it has been given out.

Each cluster with a share has a part of the work, and a part cannot be resized. So a part that may
have started stays where it is, and one that has not moves only whole.
"""

from dataclasses import replace

import numpy as np
from msgspec.structs import replace as with_fields

from restow.model.binding import Binding
from restow.model.placement import Strategy
from restow.model.state import Cause, Run, Shares
from restow.model.traits import Progress
from restow.placement.decision import PLACED, Decision, Event
from restow.placement.facts import Facts
from restow.placement.filters import candidates, placement_of
from restow.placement.groups import as_applied, is_adopted
from restow.placement.holds import Hold, temporary_hold
from restow.placement.messages import bounded, failure_message, listed
from restow.placement.needs import is_resumed
from restow.placement.problem import Problem
from restow.placement.readiness import statuses
from restow.placement.step import take
from restow.placement.target import Reason, Target, target
from restow.placement.webster import webster

FINISHED = "It has finished, and is not placed again."

_BEGUN = (Progress.STARTED, Progress.FINISHED)


def observed(binding: Binding, facts: Facts) -> Run | None:
    """The record, with what the members report now. None while nothing has been given out."""
    old, shares, uid = binding.state.run, binding.shares, binding.spec.resource.uid
    if old and old.uid != uid:  # the record and the reports are those of an earlier resource
        old, facts = None, replace(facts, progress=None)
    if old is None:
        if not facts.traits.runs_to_completion:
            return None
        # Another scheduler placed it, and Karmada may have evicted a part since.
        short = not shares or sum(shares.values()) < binding.spec.replicas
        tasks = binding.spec.graceful_eviction_tasks if short else ()
        evicted = {task.from_cluster: task.replicas for task in tasks}
        if not (shares or evicted or facts.finished):
            return None
        old = Run(evicted, divided=_divides(as_applied(binding) or binding))
    parts = shares if is_adopted(binding) else shares | old.parts
    progress = old.progress
    if facts.progress is not None:
        progress = {name: known for name, known in progress.items() if known in _BEGUN}
        for name, member in statuses(binding).items():
            report = facts.progress.get(name)
            # Karmada drops the status of a running copy whose update fails. So a failure means
            # "not started" only for a part that was watched from its beginning.
            if report is None and member.failed_to_apply and binding.state.run:
                report = Progress.NOT_STARTED
            if report and name in parts and (report in _BEGUN or name not in progress):
                progress[name] = report
    done = bool(parts) and all(progress.get(name) is Progress.FINISHED for name in parts)
    finished = old.finished or facts.finished or (done and not old.divided)
    return Run(parts, progress, old.divided, finished, facts.traits.suspended, uid)


def given_out(problem: Problem, decision: Decision) -> Decision:
    """Begin the record with the first placement."""
    if not decision.shares:
        return decision
    shares = _with_work(decision.shares)
    state = with_fields(decision.state, run=_new_run(problem, shares))
    return replace(decision, shares=shares, target=shares, state=state)


def has_open_parts(binding: Binding) -> bool:
    """Whether its members' reports can still change the record."""
    if (run := binding.state.run) is None or run.finished:
        return False
    return any(run.progress.get(name) is not Progress.FINISHED for name in binding.shares)


def continued(problem: Problem, kept: Decision, run: Run, group: int) -> Decision:
    """`kept` is the decision that changes nothing, and `group` the present affinity group."""
    binding, fleet = problem.binding, problem.fleet
    allowed = set(fleet.names_of(np.flatnonzero(candidates(binding, fleet, problem.facts))))
    present = {
        name
        for name in problem.shares
        if not (name in problem.deleting and (run.finished or run.progress.get(name) in _BEGUN))
    }
    present |= _rejoined(problem, run)
    misplaced = sorted(present - allowed)
    hold = temporary_hold(binding, problem.facts, misplaced) if misplaced else None
    moving = [
        name
        for name in sorted(run.parts.keys() - (present & allowed))
        if _may_move(problem, run, name) and not (hold and name in problem.lasting(problem.shares))
    ]
    decision, found = replace(kept, applied=True), None
    cramped = [] if misplaced else _resumed_without_room(problem, run)
    if not run.finished and (moving or cramped or not run.divided):
        before, staying = run.parts, (present & allowed).difference(cramped)
        run, found = _reassigned(problem, run, moving + cramped, staying, group)
        present = {name for name in run.parts if name in present or name not in before}
        moving = [name for name in moving if name in run.parts and name in before]
        if found.reason is Reason.SUCCESS and run.parts != before:
            decision = replace(decision, group=found.group)
    shares = _scaled(problem, run, present)
    state = with_fields(decision.state, run=run, move=None, request=None, gaps={}, aim={})
    decision = replace(decision, shares=shares, target=shares, state=state)
    if moving and found:
        return _waiting(problem, decision, found, moving)
    return _explained(decision, run, [name for name in misplaced if name in present], hold)


def _new_run(problem: Problem, parts: Shares) -> Run:
    binding, suspended = problem.binding, problem.facts.traits.suspended
    return Run(parts, divided=_divides(binding), suspended=suspended, uid=binding.spec.resource.uid)


def _divides(binding: Binding) -> bool:
    return placement_of(binding).strategy is not Strategy.DUPLICATED


def _with_work(shares: Shares) -> Shares:
    """Without the clusters that `--enable-empty-workload-propagation` adds."""
    return {name: share for name, share in shares.items() if share} or shares


def _rejoined(problem: Problem, run: Run) -> set[str]:
    """The clusters that are back with an unfinished part, whose copy the propagator has kept."""
    fleet = problem.fleet
    away = problem.lasting(run.parts).keys() - problem.shares.keys()
    if run.finished or not away or fleet.run_by_karmada:
        return set()
    return {name for name in away if run.progress.get(name) is not Progress.FINISHED}


def _may_move(problem: Problem, run: Run, name: str) -> bool:
    fleet, progress = problem.fleet, run.progress.get(name)
    if run.finished or progress is Progress.FINISHED:
        return False
    row = fleet.index.get(name)
    if progress is Progress.NOT_STARTED and row is not None and fleet.ready[row]:
        return True
    member = statuses(problem.binding).get(name)
    if row is None and progress is None and member and not (member.applied or member.status):
        return True  # its cluster has gone before the copy arrived
    # Karmada deletes the copy in a cluster that has left the binding, once no eviction holds it.
    evicting = any(
        task.from_cluster == name for task in problem.binding.spec.graceful_eviction_tasks
    )
    return name not in problem.shares and not evicting and fleet.run_by_karmada


def _resumed_without_room(problem: Problem, run: Run) -> list[str]:
    """A suspended gang counts no pods, so it was placed without regard to its size."""
    binding, fleet, room = problem.binding, problem.fleet, problem.room.total
    if not (problem.whole and binding.spec.components and is_resumed(binding.state, problem.facts)):
        return []
    full = [name for name in problem.shares if room[fleet.index[name]] < max(problem.replicas, 1)]
    may_go = not temporary_hold(binding, problem.facts, full)
    return [name for name in full if may_go and _may_move(problem, run, name)]


def _reassigned(
    problem: Problem, run: Run, moving: list[str], staying: set[str], group: int
) -> tuple[Run, Target]:
    """The parts after as many of the `moving` ones as possible have found a cluster."""
    rest = {name: part for name, part in run.parts.items() if name not in moving}
    used = rest.keys() | {name for name in run.progress if name not in moving}
    if run.divided and rest and problem.binding.has_replicas and not problem.whole:
        parts, found = _each_whole(problem, run, moving, staying, used, group)
    else:
        found = target(
            replace(problem, shares={n: problem.shares.get(n, 0) for n in staying}), group
        )
        new = [(name, n) for name, n in _with_work(found.shares).items() if name not in used]
        if rest:
            # A copy that stays outside the policy takes the place of one that would be new.
            duplicated = not (run.divided or _divides(problem.binding))
            wanted = len(found.shares) if duplicated else min(len(found.shares), len(run.parts))
            new = new[: max(wanted - len(used), 0)]
        placed = found.reason is Reason.SUCCESS and (rest or new)
        parts = rest | dict(new) if placed else run.parts
        if placed and not rest:
            return _new_run(problem, parts), found
    progress = {
        name: known for name, known in run.progress.items() if name in used or name in parts
    }
    return with_fields(run, parts=parts, progress=progress), found


def _each_whole(
    problem: Problem, run: Run, moving: list[str], staying: set[str], used: set[str], group: int
) -> tuple[Shares, Target]:
    """Hand each part to one cluster that has had none."""
    parts, sizes = dict(run.parts), _proportional(problem.replicas, run.parts)
    facts = replace(problem.facts, traits=with_fields(problem.facts.traits, indivisible=True))
    results = []
    for name in moving:
        closed = dict.fromkeys(used | parts.keys() - {name}, 0)
        one = replace(problem, facts=facts, replicas=max(sizes[name], 1), shares={}, limits=closed)
        found = target(one, group)
        if heir := next((each for each in found.shares if each not in closed), None):
            parts[heir] = parts.pop(name)
        elif staying and not problem.fleet.run_by_karmada:
            # Restow's propagator runs it there after that cluster's own part. Karmada would not.
            parts[min(staying)] += parts.pop(name)
        results.append(found)
    return parts, next((one for one in results if one.reason is not Reason.SUCCESS), results[0])


def _proportional(replicas: int, parts: Shares) -> Shares:
    names = sorted(parts)
    weights = np.array([parts[name] for name in names], np.int64)
    column = webster(replicas, weights if weights.any() else weights + 1, np.arange(len(names)))
    return dict(zip(names, column.tolist(), strict=True))


def _scaled(problem: Problem, run: Run, present: set[str]) -> Shares:
    """A scale keeps the parts' proportions, by which Karmada divides the completions."""
    replicas = problem.replicas if problem.binding.has_replicas else 0
    if run.finished:
        return {name: problem.shares[name] for name in sorted(present)}
    if not run.divided:
        return dict.fromkeys(sorted(present), replicas)
    shares = _proportional(replicas, run.parts)
    working = {name for name in present if run.progress.get(name) is not Progress.FINISHED}
    # A part with a share of 0 would never end. It takes one from a part that can spare it.
    waiting = sorted(name for name in working if not shares[name])
    spare = {name: share for name, share in shares.items() if name not in working}
    if replicas != sum(run.parts.values()):
        spare |= {name: share - 1 for name, share in shares.items() if name in working}
    given = take(spare, len(waiting))
    shares = {name: share - given.get(name, 0) for name, share in shares.items()}
    shares |= dict.fromkeys(waiting[: sum(given.values())], 1)
    return {name: shares[name] for name in sorted(present)}


def _waiting(problem: Problem, decision: Decision, found: Target, moving: list[str]) -> Decision:
    text = f"Its part from {listed(moving)} waits for a cluster that has no part of it yet."
    if found.reason is not Reason.SUCCESS:
        text += f" {failure_message(problem.binding, problem.fleet, problem.room, found)}"
    reason = Reason.UNSCHEDULABLE if found.reason is Reason.SUCCESS else found.reason
    return replace(
        decision,
        reason=reason,
        message=bounded(text),
        eligibility=found.eligibility,
        waits_for_room=True,
    )


def _explained(decision: Decision, run: Run, misplaced: list[str], hold: Hold | None) -> Decision:
    if run.finished:
        return replace(decision, message=FINISHED)
    texts = []
    if misplaced or decision.cause in (Cause.REBALANCE, Cause.FAILBACK):
        hold = hold or Hold.JOB
        where = listed(misplaced or decision.shares)
        texts.append(f"It stays in {where}, because {hold.message}.")
        if not misplaced:
            decision = decision.telling(Event("MoveRefused", bounded(texts[0]), warning=True))
    gone = sorted(run.parts.keys() - decision.shares.keys())
    if left := [name for name in gone if run.progress.get(name) is not Progress.FINISHED]:
        texts.append(f"Its part in {listed(left)} may have started, and is not placed again.")
    return replace(decision, message=bounded(" ".join(texts)) or PLACED, hold=hold)
