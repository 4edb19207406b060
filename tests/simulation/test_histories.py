"""The first few hundred histories. `python -m tests.simulation.histories` plays thousands."""

import pytest

from restow.descheduling.stuck import move_or_gap_open
from restow.migration import migrating
from tests.simulation import world
from tests.simulation.histories import play


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_histories_lose_no_ready_replica_and_end_with_nothing_movable_stuck(first):
    assert sum(play(seed).takeouts for seed in range(first, first + 50)) > 10


@pytest.mark.parametrize("seed", [158, 227, 481, 2338, 2340, 2720, 2934])
def test_a_history_that_once_failed_ends_well(seed):
    assert not any(move_or_gap_open(workload.binding) for workload in play(seed).workloads)


def _ignoring(**fields):
    judge = world.judge
    return lambda binding, info, cluster, report, *rest: judge(
        binding, info, cluster, world.replace(report, **fields), *rest
    )


@pytest.mark.parametrize(
    ("owner", "name", "fault", "complaint"),
    [
        (world, "judge", _ignoring(rolling=False, floor=0), "the descheduler"),
        (world, "take_out", lambda *_: None, "stay stuck"),
        (migrating.strategies, "surge", lambda way: way.target, "took ready replicas"),
    ],
    ids=["blind to rollouts and ordinals", "idle descheduler", "hasty scheduler"],
)
def test_the_simulation_notices_a_fault(monkeypatch, owner, name, fault, complaint):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(world.BrokenPromiseError, match=complaint):
        [play(seed) for seed in range(200)]
