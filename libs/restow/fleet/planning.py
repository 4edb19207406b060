"""What would happen to some bindings, one after another. It changes nothing."""

from collections.abc import AsyncGenerator, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from restow.fleet.estimators import Estimators
from restow.fleet.ledger import Ledger
from restow.fleet.survey import Survey
from restow.fleet.workloads import Case
from restow.model.binding import Binding
from restow.model.errors import InputError
from restow.model.state import Shares
from restow.placement.decide import decide, refused
from restow.placement.decision import Decision
from restow.placement.fleet import Fleet
from restow.placement.readiness import counted, occupied
from restow.placement.reservations import able_to_start
from restow.placement.room import Room
from restow.placement.target import Reason
from restow.placement.writes import applied

_BATCH = 32
_EXACT_FOR = 64
"""Asking again costs more with each input placed, so later ones go by the scheduler's own rule."""


class Outcome(NamedTuple):
    case: Case
    decision: Decision
    room: Room | None
    """None if the binding's requests cannot be read."""
    survey: Survey


def outcome(case: Case, survey: Survey, now: float) -> Outcome:
    try:
        room = survey.room(case)
    except InputError as error:
        decision = refused(case.binding, Reason.SCHEDULER_ERROR, f"spec.{error}")
        return Outcome(case, decision, None, survey)
    return Outcome(case, decide(case.binding, survey.fleet, room, case.facts, now), room, survey)


def growth(binding: Binding, shares: Shares) -> Shares:
    """The replicas, or sets, that these shares add in each cluster."""
    before = occupied(binding)
    return {
        name: share - before.get(name, 0)
        for name, share in counted(binding, shares).items()
        if share > before.get(name, 0) and binding.is_workload
    }


def by_priority(bindings: Iterable[Binding]) -> list[Binding]:
    return sorted(bindings, key=lambda one: (-one.spec.schedule_priority.priority, one.key))


async def in_turn(
    cases: Sequence[Case], survey: Survey, *, always: bool = False
) -> AsyncGenerator[Case, None]:
    """Each case, once the survey has answers for it that count what was taken before."""
    for number, case in enumerate(cases):
        if number % _BATCH == 0:
            await survey.refresh(cases[number : number + _BATCH], always=always)
        if survey.outdated(case, exact=number < _EXACT_FOR):
            await survey.refresh([case], always=always)
        yield case


async def plan(
    cases: Sequence[Case],
    fleet: Fleet,
    ledger: Ledger,
    estimators: Estimators,
    now: float,
    *,
    independent: bool = False,
) -> AsyncGenerator[Outcome, None]:
    """Each case uses up the room of its target, unless they are `independent`."""
    ledger = ledger.fork()
    survey = Survey(fleet, ledger.summaries, estimators)
    async for given in in_turn(cases, survey):
        binding = given.binding
        case = given._replace(facts=ledger.with_peers(binding, given.facts))
        yield (found := outcome(case, survey, now))
        if not independent:
            more = growth(binding, target := found.decision.target)
            more = dict(able_to_start(binding, found.decision.state, more))
            survey.take(case, more)
            held = ledger.reserved(binding.key)
            for name, count in held[1].items() if held else ():
                more[name] = more.get(name, 0) + count
            placed = applied(binding, replace(found.decision, shares=target), now)
            ledger.put(binding.key, placed, more)
