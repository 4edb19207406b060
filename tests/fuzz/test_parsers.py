"""What is well formed has its value, by arithmetic of the test's own. The rest is bad input."""

import math
import random
from contextlib import suppress
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from restow.cli.flags import parse_gates
from restow.model.duration import parse_duration
from restow.model.errors import InputError
from restow.model.quantity import MAX_AMOUNT, amount
from restow.model.selectors import LabelSelector
from restow.model.view import convert
from restow.runtime.address import parse_address
from tests.fuzz.inputs import ROUNDS, WORDS, damaged

NUMBERS = st.from_regex(r"[0-9]{1,12}(\.[0-9]{0,9})?|\.[0-9]{1,9}", fullmatch=True)
SUFFIXES = {"": 1, "n": Fraction(1, 10**9), "m": Fraction(1, 1000), "k": 1000, "G": 10**9}
SUFFIXES |= {
    "E": 10**18,
    "Ki": 2**10,
    "Gi": 2**30,
    "Ei": 2**60,
    "e3": 1000,
    "E-2": Fraction(1, 100),
}
UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}


@given(NUMBERS, st.sampled_from(list(SUFFIXES)), st.sampled_from([("cpu", 1000), ("memory", 1)]))
def test_a_quantity_is_its_number_times_its_suffix_rounded_up(number, suffix, counted):
    resource, scale = counted
    exact = Fraction(number) * SUFFIXES[suffix] * scale
    assert amount(resource, number + suffix) == min(math.ceil(exact), MAX_AMOUNT)


@given(st.lists(st.tuples(NUMBERS, st.sampled_from(list(UNITS))), min_size=1, max_size=5))
def test_a_duration_is_the_sum_of_its_parts(parts):
    expected = sum(float(number) * UNITS[unit] for number, unit in parts)
    assert parse_duration("".join(map("".join, parts))) == pytest.approx(expected)


def test_a_damaged_selector_is_refused_or_agrees_with_its_requirements():
    terms = [{"key": "a", "operator": operator, "values": ["1"]} for operator in ("In", "Gt")]
    whole, chance, read = (
        {"matchLabels": {"a": "1"}, "matchExpressions": terms},
        random.Random(1),
        0,
    )
    for _ in range(10 * ROUNDS):
        with suppress(InputError):
            selector = convert(damaged(whole, chance), LabelSelector)
            labels, read = {"a": chance.choice(WORDS)}, read + 1
            assert selector.matches(labels) == all(r.matches(labels) for r in selector.requirements)
    assert ROUNDS < read < 10 * ROUNDS


@given(st.text("0123456789.:[]a²") | st.text())
def test_any_text_is_an_address_with_a_port_or_bad_input(text):
    with suppress(InputError):
        assert 0 <= parse_address(text).port < 65536


@given(st.lists(st.text("AB=,tf10 ") | st.text(), max_size=3))
def test_any_text_is_gates_or_bad_input(values):
    with suppress(InputError):
        assert set(parse_gates(values).values()) <= {True, False}
