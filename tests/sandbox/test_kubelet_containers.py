import math

import pytest

from restow.sandbox.kubelet import Containers, RunState, Times, advance


def history(times, restart_policy, changes=5):
    """(second, state) at the first few changes."""
    containers, now, seen = Containers(RunState.STARTING, 0), times.start, []
    while now < math.inf and len(seen) < changes:
        containers, left = advance(containers, times, restart_policy, now)
        seen.append((now, containers.state.name))
        now += left
    return seen


CRASH_LOOP = [
    (0, "RUNNING"),
    (4, "BACKING_OFF"),
    (14, "RUNNING"),
    (18, "BACKING_OFF"),
    (38, "RUNNING"),
]


@pytest.mark.parametrize(
    ("times", "restart_policy", "expected"),
    [
        (Times(start=1), "Never", [(1, "RUNNING")]),
        (Times(start=1, finish=2), "OnFailure", [(1, "RUNNING"), (3, "SUCCEEDED")]),
        (Times(finish=0), "Never", [(0, "SUCCEEDED")]),
        (Times(finish=2), "Always", [(0, "RUNNING")]),
        (Times(crash=0), "Never", [(0, "FAILED")]),
        (Times(crash=4, finish=5), "Never", [(0, "RUNNING"), (4, "FAILED")]),
        (Times(crash=4, finish=3), "Never", [(0, "RUNNING"), (3, "SUCCEEDED")]),
        (Times(crash=4), "Always", CRASH_LOOP),
        (Times(crash=4), "OnFailure", CRASH_LOOP),
    ],
)
def test_containers_end_and_restart_as_their_policy_says(times, restart_policy, expected):
    assert history(times, restart_policy) == expected


def test_a_crash_loop_that_is_given_no_time_still_pauses():
    states = [state for _, state in history(Times(crash=0, restart=0), "Always", 2)]
    assert states == ["BACKING_OFF"] * 2
