"""The first histories. `python -m tests.simulation.hub_histories` plays thousands."""

import pytest

from restow.policy import parts
from restow.scheduling import readiness
from tests.simulation import propagator
from tests.simulation.hub_histories import KINDS, play
from tests.simulation.world import BrokenPromiseError


@pytest.mark.parametrize("first", range(0, 600, 200))
def test_histories_lose_no_available_replica_and_run_work_exactly_once(first):
    worlds = [play(seed) for seed in range(first, first + 200)]
    assert {world.kind for world in worlds if world.was_restored} == KINDS.keys()


def _ready_replicas(member, _traits):
    return (member.status.ready_replicas or 0) if member and member.status else None


@pytest.mark.parametrize(
    ("owner", "name", "fault", "complaint"),
    [
        (readiness, "available_replicas", _ready_replicas, "took available replicas"),
        (propagator, "replicas_to_keep", lambda *_: 0, "took available replicas"),
        (parts, "completions_of", lambda _member, _shares, left: left + 1, "ran twice"),
        (parts, "is_finished", lambda ledger, _work: bool(ledger.parts), "work undone"),
    ],
    ids=["blind to minReadySeconds", "no last check", "parts too large", "hasty Complete"],
)
def test_the_simulation_notices_a_fault(monkeypatch, owner, name, fault, complaint):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(BrokenPromiseError, match=complaint):
        [play(seed) for seed in range(600)]
