import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from restow.fairness.objects import object_name
from restow.fairness.settings import FairnessSettings
from restow.fairness.tenants import Fallback, Tenant, TenantOwner, fallback_tenants
from restow.model.errors import InputError

ALICE, TEAM = TenantOwner("User", "alice"), TenantOwner("Group", "team")


@pytest.mark.parametrize(
    ("owner", "owned", "total", "home"),
    [
        (ALICE, 1, 1, Fallback("t0")),
        (ALICE, 2, 2, Fallback("t0")),
        (ALICE, 3, 4, Fallback("t0")),
        (ALICE, 3, 3, None),
        (TEAM, 1, 1, Fallback("t0")),
        (TEAM, 2, 3, Fallback("t0", wide=True)),
        (TEAM, 2, 2, None),
        (TEAM, 499, 500, None),
    ],
)
def test_an_owner_lives_in_its_first_tenant_unless_nearly_all_share_it(owner, owned, total, home):
    tenants = [
        Tenant(f"t{n}", owners=(TenantOwner("User", f"u{n}"), *[owner] * (n < owned)))
        for n in range(total)
    ]

    assert fallback_tenants(tenants).get(owner) == home


def test_an_administrator_or_an_owner_of_an_unselected_tenant_has_no_home():
    tenants = [Tenant("a", owners=(ALICE, TEAM)), Tenant("b", owners=(ALICE,), selected=False)]

    assert fallback_tenants(tenants) == {TEAM: Fallback("a")}
    assert fallback_tenants(tenants, administrators=[TEAM]) == {}


@given(st.lists(st.text(min_size=1, max_size=300), min_size=2, max_size=2, unique=True))
def test_any_two_tenants_get_two_valid_names(names):
    first, second = map(object_name, names)

    assert first != second
    assert re.fullmatch("[a-z][-a-z0-9]{0,200}[a-z0-9]", first)


def test_names_are_stored_so_they_never_change_and_they_sort_as_the_tenants_do():
    assert object_name("Team_A") == "restow-tenant-team-a--e61a548267"
    assert object_name("a") < object_name("a-b") < object_name("a0") < object_name("ab")


@pytest.mark.parametrize("field", ["budget", "lendable_percent", "borrowing_limit_percent"])
def test_a_setting_out_of_range_names_its_flag(field):
    with pytest.raises(InputError, match=f"--{field.replace('_', '-')} must be from"):
        FairnessSettings(**{field: -1})
