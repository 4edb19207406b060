"""What would happen to some bindings, one after another. It changes nothing."""

from collections.abc import AsyncGenerator, Iterable, Sequence
from dataclasses import replace

from restow.estimates.snapshot import CapacitySnapshot, Outcome, outcome
from restow.estimates.sources import Estimators
from restow.hub.reservations import Reservations, able_to_start, growth
from restow.hub.workloads import SchedulingInput
from restow.migration.patches import applied
from restow.model.binding import Binding
from restow.scheduling.fleet import Fleet

__all__ = ["Outcome", "growth", "outcome"]

_BATCH = 32
_EXACT_FOR = 64
"""Asking again costs more with each input placed, so later ones go by the scheduler's own rule."""


def by_priority(bindings: Iterable[Binding]) -> list[Binding]:
    return sorted(bindings, key=lambda one: (-one.spec.schedule_priority.priority, one.key))


async def in_turn(
    cases: Sequence[SchedulingInput], snapshot: CapacitySnapshot, *, always: bool = False
) -> AsyncGenerator[SchedulingInput, None]:
    """Each case, once the survey has answers for it that count what was taken before."""
    for number, case in enumerate(cases):
        if number % _BATCH == 0:
            await snapshot.refresh(cases[number : number + _BATCH], always=always)
        if snapshot.outdated(case, exact=number < _EXACT_FOR):
            await snapshot.refresh([case], always=always)
        yield case


async def plan(
    cases: Sequence[SchedulingInput],
    fleet: Fleet,
    reservations: Reservations,
    estimators: Estimators,
    now: float,
    *,
    independent: bool = False,
) -> AsyncGenerator[Outcome, None]:
    """Each case uses up the room of its target, unless they are `independent`."""
    reservations = reservations.fork()
    snapshot = CapacitySnapshot(fleet, reservations.summaries, estimators)
    async for given in in_turn(cases, snapshot):
        binding = given.binding
        case = given._replace(info=reservations.with_peers(binding, given.info))
        yield (found := outcome(case, snapshot, now))
        if not independent:
            more = growth(binding, target := found.decision.target)
            more = dict(able_to_start(binding, found.decision.state, more))
            snapshot.take(case, more)
            held = reservations.reserved(binding.key)
            for name, count in held[1].items() if held else ():
                more[name] = more.get(name, 0) + count
            placed = applied(binding, replace(found.decision, shares=target), now)
            reservations.put(binding.key, placed, more)
