from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from restow.scheduling.shares import webster


def divide(count, weights, held=None):
    return webster(count, np.array(weights), np.arange(len(weights)), held).tolist()


@pytest.mark.parametrize(
    ("count", "weights", "shares"),
    [
        (9, [1, 2], [3, 6]),
        (7, [53, 24, 23], [3, 2, 2]),
        (2, [3, 1], [1, 1]),
        (0, [1, 1], [0, 0]),
        (5, [0, 7, 0], [0, 5, 0]),
        (2**31 - 1, [2**63 - 1, 1], [2**31 - 1, 0]),
        (2**31 - 2, [5, 5], [2**30 - 1, 2**30 - 1]),
    ],
)
def test_replicas_divide_by_websters_method(count, weights, shares):
    assert divide(count, weights) == shares


def test_a_tie_leaves_a_replica_where_it_is():
    assert divide(2, [1, 1, 1], held=np.array([0, 0, 1])) == [1, 0, 1]


@given(st.integers(0, 80), st.lists(st.integers(0, 40), min_size=1, max_size=12).filter(any))
def test_the_result_is_that_of_handing_out_one_replica_at_a_time(count, weights):
    shares = [0] * len(weights)
    for _ in range(count):
        claims = [(-Fraction(w, 2 * s + 1), s) for w, s in zip(weights, shares, strict=True)]
        shares[claims.index(min(claims))] += 1
    assert divide(count, weights) == shares
