import pytest
from hypothesis import given
from hypothesis import strategies as st

from restow.policy.shares import partitions_of


def partitions(shares, replicas, partition, current=None):
    own = partitions_of(shares, replicas, partition, current or {})
    return [own.get(member) for member in shares]


@pytest.mark.parametrize(
    ("shares", "replicas", "partition", "expected"),
    [
        ({"m1": 2, "m2": 2}, 4, 3, [2, 1]),
        ({"m1": 2, "m2": 2}, 4, 1, [1, 0]),
        ({"m1": 2, "m2": 2}, 4, 9, [2, 2]),
        ({"m1": 2, "m2": 2}, 4, "75%", [2, 1]),
        ({"m1": 2, "m2": 2}, 4, "99%", [2, 1]),
        ({"m1": 2, "m2": 2}, 4, "100%", [2, 2]),
        ({"m1": 3, "m2": 2}, 4, 3, [3, 1]),  # a move has added a replica
        ({"m1": 2, "m2": 1}, 4, 3, [2, 1]),  # a replica is between two members
        *(({"m1": 2, "m2": 2}, 4, it, [None, None]) for it in (0, None, "3", "x%", "²%", True)),
    ],
)
def test_a_partition_counts_across_the_members(shares, replicas, partition, expected):
    assert partitions(shares, replicas, partition) == expected


@pytest.mark.parametrize(
    ("shares", "partition", "expected"),
    [
        ({"m1": 3, "m2": 3}, 3, [2, 1]),
        ({"m1": 2, "m2": 6}, 3, [2, 1]),
        ({"m1": 1, "m2": 2}, 3, [1, 2]),
        ({"m1": 3, "m2": 3}, 2, [2, 0]),
        ({"m1": 3, "m2": 3}, 4, [3, 1]),
    ],
)
def test_scaling_during_a_canary_updates_no_running_pod(shares, partition, expected):
    current = {"m1": 2, "m2": 1}
    assert partitions(shares, sum(shares.values()), partition, current) == expected


@given(st.dictionaries(st.sampled_from("abcde"), st.integers(0, 9)), st.integers(2, 50))
def test_as_many_are_held_back_as_in_one_cluster_and_lowering_it_undoes_no_update(shares, held):
    replicas = sum(shares.values())
    now, lowered = partitions(shares, replicas, held), partitions(shares, replicas, held - 1)

    assert sum(now) == min(held, replicas)
    assert all(after <= before for before, after in zip(now, lowered, strict=True))
