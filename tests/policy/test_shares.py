import pytest
from hypothesis import given
from hypothesis import strategies as st

from restow.policy.shares import is_replaced, replicas_to_keep


@pytest.mark.parametrize(
    ("needed", "shares", "available", "kept"),
    [
        (4, {"m2": 4}, {"m1": 4}, 4),
        (4, {"m2": 4}, {"m1": 4, "m2": 3}, 1),
        (4, {"m2": 4}, {"m1": 4, "m2": 4}, 0),
        (4, {"m2": 4}, {"m1": 1}, 1),  # what is not available may go
        (4, {"m1": 2, "m2": 2}, {"m1": 4, "m2": 4}, 2),  # a scale-down
        (4, {"m1": 1, "m2": 2, "m3": 1}, {"m1": 4, "m2": 4}, 2),  # m2's surplus is about to go
        (4, {"m1": 3, "m2": 1}, {}, 3),
        (0, {}, {"m1": 4}, 0),
    ],
)
def test_a_divided_copy_keeps_what_the_others_have_not_replaced(needed, shares, available, kept):
    assert replicas_to_keep(needed, "m1", shares, available) == kept


@pytest.mark.parametrize(
    ("shares", "available", "replaced"),
    [
        ({"m2": 4}, {"m1": 4, "m2": 3}, False),
        ({"m2": 4, "m3": 4}, {"m1": 4, "m3": 4}, True),
        ({"m2": 4}, {"m1": 2, "m2": 2}, False),  # as when a divided workload becomes duplicated
        ({"m2": 4}, {"m1": 0}, True),
        ({"m2": 4}, {"m1": 4, "m3": 4}, False),  # m3 is leaving too
        ({}, {"m1": 4}, True),
    ],
)
def test_a_whole_copy_goes_once_the_others_serve_in_full(shares, available, replaced):
    assert is_replaced(4, "m1", shares, available) is replaced


COUNTS = st.dictionaries(st.sampled_from("abcd"), st.integers(0, 6))


@given(st.integers(0, 12), COUNTS, COUNTS)
def test_copies_that_all_shrink_at_once_lose_no_replica_that_is_needed(needed, shares, available):
    left = sum(
        min(count, replicas_to_keep(needed, name, shares, available))
        for name, count in available.items()
    )
    assert left >= min(needed, sum(available.values()))
