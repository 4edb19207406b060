from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from restow.fairness.commands import seats_of, total_seats
from restow.fairness.objects import divide
from restow.fairness.tenants import Tenant

BUILT_IN = {"catch-all": 5, "exempt": 0, "a": 20, "b": 10, "c": 40, "d": 30, "e": 40, "f": 100}


def tenants(weights):
    return [Tenant(f"t{age}", weight=weight, created=age) for age, weight in enumerate(weights)]


@pytest.mark.parametrize(
    ("weights", "budget", "shares"),
    [
        ([], 100, []),
        ([1], 100, [100]),
        ([1, 1, 1], 100, [34, 33, 33]),
        ([1, 3], 100, [25, 75]),
        ([0.5, 1, 1], 10, [2, 4, 4]),
        ([1000, 1, 1], 100, [98, 1, 1]),
        ([9, 1, 1], 3, [1, 1, 1]),
    ],
)
def test_tenants_divide_the_budget_by_weight(weights, budget, shares):
    assert list(divide(tenants(weights), budget).shares.values()) == shares


@given(
    st.lists(st.sampled_from([0.1, 1, 1, 2, 7, 1000]), min_size=1, max_size=40), st.integers(1, 30)
)
def test_the_budget_is_spent_exactly_and_everyone_has_a_level(weights, budget):
    everyone = tenants(weights)

    shares, hosts = divide(everyone, budget)

    assert sum(shares.values()) == budget
    assert min(shares.values()) >= 1
    assert hosts.keys() == {tenant.name for tenant in everyone}
    assert set(hosts.values()) == shares.keys()
    assert divide(everyone[::-1], budget) == (shares, hosts)


def test_past_the_budget_a_new_tenant_moves_nobody():
    for count in (100, 101, 499):
        before, after = (divide(tenants([1] * n), 100) for n in (count, count + 1))

        assert after.shares == before.shares
        assert before.hosts.items() <= after.hosts.items()


def test_when_a_host_leaves_few_tenants_move():
    everyone = tenants([1] * 500)

    before, after = divide(everyone, 100).hosts, divide(everyone[1:], 100).hosts

    assert all(
        before[name] == "t0" or after[name] == "t100" for name, _ in after.items() - before.items()
    )
    assert max(Counter(before.values()).values()) <= 12


def test_in_a_crowd_a_heavy_tenant_keeps_a_level_to_itself():
    shares, hosts = divide(tenants([1] * 400 + [100]), 100)

    assert shares["t400"] == 20
    assert [name for name, host in hosts.items() if host == "t400"] == ["t400"]


@pytest.mark.parametrize("limit", [30, 600, 3000])
def test_the_servers_limit_is_found_from_its_levels_seats(limit):
    seats = seats_of(BUILT_IN, limit)

    assert limit <= total_seats(BUILT_IN, seats) <= limit + 1
