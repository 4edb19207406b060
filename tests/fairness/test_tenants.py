import pytest

from restow.fairness.tenants import CapsuleTenant, Named, TenantOwner, find_tenants, owner_of
from restow.model.meta import Meta
from restow.model.view import convert
from tests.fairness.builders import named, tenant


def capsule(*arguments, **metadata):
    return convert(tenant(*arguments, **metadata), CapsuleTenant)


def labelled(namespace, tenant, **labels):
    return Meta(name=namespace, uid=namespace, labels={"restow.dev/tenant": tenant} | labels)


@pytest.mark.parametrize(
    ("kind", "name", "expected"),
    [
        ("User", "alice", TenantOwner("User", "alice")),
        ("Group", "oidc:devs", TenantOwner("Group", "oidc:devs")),
        (
            "ServiceAccount",
            "system:serviceaccount:ci:bot",
            TenantOwner("User", "system:serviceaccount:ci:bot"),
        ),
        ("ServiceAccount", "ci:bot", TenantOwner("User", "system:serviceaccount:ci:bot")),
        (
            "User",
            "system:serviceaccount:ci:bot",
            TenantOwner("User", "system:serviceaccount:ci:bot"),
        ),
        ("ServiceAccount", "system:serviceaccount:kube-system:job-controller", None),
        ("ServiceAccount", "bot", None),
        ("Group", "system:authenticated", None),
        ("Group", "system:serviceaccounts:ci", None),
        ("User", "system:kube-proxy", None),
        ("User", "*", None),
        ("Group", "*", None),
        ("User", "", None),
        ("Robot", "r2", None),
    ],
)
def test_only_a_name_that_is_one_tenants_counts_as_an_owner(kind, name, expected):
    assert owner_of(Named(kind, name)) == expected


def test_the_status_of_a_newer_capsule_outranks_the_older_fields():
    older = {
        "metadata": {"name": "a"},
        "spec": {"owners": named("User old")},
        "status": {"namespaces": ["old"]},
    }
    newer = older | {"status": older["status"] | tenant("a", ["new"], ["User new"])["status"]}

    found = [find_tenants([convert(tree, CapsuleTenant)], [])[0] for tree in (older, newer)]

    assert [(each.namespaces, each.owners) for each in found] == [
        (("old",), (TenantOwner("User", "old"),)),
        (("new",), (TenantOwner("User", "new"),)),
    ]


def test_a_label_cannot_take_a_namespace_from_capsule():
    unlisted = labelled("just-born", "b", **{"capsule.clastix.io/tenant": "a"})
    namespaces = [labelled("one", "b"), labelled("two", "b"), labelled("three", "a"), unlisted]

    found = find_tenants([capsule("a", ["one", "*", "Not valid"])], namespaces)

    assert {each.name: each.namespaces for each in found} == {"a": ("one", "three"), "b": ("two",)}


@pytest.mark.parametrize(("given", "weight"), [("3", 3), ("0.5", 0.5), ("1000", 1000)])
def test_a_weight_is_a_label_or_an_annotation(given, weight):
    for place in ("labels", "annotations"):
        [found] = find_tenants([capsule("a", **{place: {"restow.dev/api-weight": given}})], [])
        assert (found.weight, found.notes) == (weight, ())


@pytest.mark.parametrize("given", ["0", "-1", "1001", "nan", "heavy", ""])
def test_a_bad_weight_is_named_and_counts_as_one(given):
    [found] = find_tenants([capsule("a", annotations={"restow.dev/api-weight": given})], [])

    assert found.weight == 1
    assert found.notes == (
        f"a: restow.dev/api-weight: {given!r} is not a number above 0 and up to 1000",
    )


def test_namespaces_give_their_tenant_the_highest_weight_and_are_selected_together():
    heavy = labelled("one", "a", **{"restow.dev/api-weight": "4"})

    a, b = find_tenants([], [heavy, labelled("two", "a"), labelled("three", "b")], {"two"})

    assert (a.weight, a.namespaces, a.selected, b.selected) == (4, ("one", "two"), True, False)
