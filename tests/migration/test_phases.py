"""The table of transitions, against seeded histories and against the manual's diagram."""

import re
from pathlib import Path

import pytest

from restow.migration.decide import decide
from restow.migration.phases import TRANSITIONS, Phase, phase_of
from restow.model.state import Cause, Move, Request, State, TakenBack
from restow.scheduling.binding_info import SchedulerOptions
from tests.migration import test_properties
from tests.scheduling import builders
from tests.simulation import histories, hub_histories, world

MANUAL = Path(__file__).parents[2] / "docs/reference/moves.md"
MOVE = Move(Cause.REBALANCE, {"b": 1}, {"a": 1}, 0, 0)
FAILED = Move(Cause.REBALANCE, {"b": 1}, {"a": 1}, 0, 0, failure="why")


@pytest.mark.parametrize(
    ("state", "phase"),
    [
        (State(), "Stable"),
        (State(request=Request(Cause.STUCK)), "Requested"),
        (State(request=Request(Cause.PLACEMENT)), "Blocked"),
        (State(move=MOVE, taken_back=TakenBack(900)), "Migrating"),
        (State(move=FAILED), "RollingBack"),
        (State(taken_back=TakenBack(900), request=Request(Cause.PLACEMENT)), "BackingOff"),
        (State(taken_back=TakenBack(400)), "Stable"),
        (State(taken_back=TakenBack(400, final=True)), "BackingOff"),
        (State(gaps={"a": 1}), "Refilling"),
    ],
)
def test_the_stored_state_gives_the_phase(state, phase):
    assert phase_of(state, SchedulerOptions(move_timeout=600), 1000) == phase


def explains(before, after, events, silent=1):
    """Whether rows lead to `after` with exactly these events, and at most one row without any."""
    if before is after and not events:
        return True
    return any(
        explains(row.after, after, events[1:], silent)
        if row.event
        else silent and explains(row.after, after, events, 0)
        for row in TRANSITIONS
        if row.before is before and row.event in ("", *events[:1])
    )


def test_a_step_that_is_not_in_the_table_is_noticed():
    assert explains(Phase.STABLE, Phase.STABLE, ("MoveStarted", "MoveFinished"))
    assert not explains(Phase.STABLE, Phase.MIGRATING, ())
    assert not explains(Phase.MIGRATING, Phase.BACKING_OFF, ("MoveFinished",))


def test_every_step_of_the_seeded_histories_is_in_the_table(monkeypatch):
    steps = set()

    def record(old, new, options, now, events=()):
        before = phase_of(old, options, now)
        # These two warnings can come in any phase, and do not change it.
        ignored = {"SpreadUnmet"} | (set() if before is Phase.REQUESTED else {"MoveRefused"})
        reasons = tuple(event.reason for event in events if event.reason not in ignored)
        steps.add((before, phase_of(new, options, now), reasons))

    def scheduler(binding, fleet, room, info, now):
        decision = decide(binding, fleet, room, info, now)
        record(binding.state, decision.state, info.options, now, decision.events)
        return decision

    def descheduler(binding, fleet, room, info, findings, threshold, now, real=world.take_out):
        if patch := real(binding, fleet, room, info, findings, threshold, now):
            record(binding.state, patch.state, info.options, now)
        return patch

    for module in (world, hub_histories, builders):
        monkeypatch.setattr(module, "decide", scheduler)
    monkeypatch.setattr(world, "take_out", descheduler)
    for seed in range(40):
        histories.play(seed)
        hub_histories.play(seed)
        for kind in ("Deployment", "StatefulSet"):
            test_properties.play(kind, seed)

    assert [step for step in steps if not explains(*step)] == []
    assert {before for before, _, _ in steps} == set(Phase)


def test_the_manual_draws_the_table():
    drawn = re.findall(r"^ +(\w+) --> (\w+): (.*?)(?: \((\w+)\))?$", MANUAL.read_text(), re.M)
    assert drawn == TRANSITIONS
