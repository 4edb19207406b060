"""A workload with volumes grows back to where its data is."""

from random import Random

import pytest

from restow.model.settings import Settings
from tests.scheduling.builders import (
    AGGREGATED,
    DUPLICATED,
    DYNAMIC,
    EQUAL,
    Hub,
    binding_tree,
    cluster,
    fleet_of,
    groups,
    only,
    spread,
)

ONE = spread(cluster=(1, 1))


def scaled(placement, shares, down=0, kind="StatefulSet", group="", **info):
    tree = binding_tree(sum(shares.values()), placement, shares, kind)
    hub = Hub(tree, {"a": 9, "b": 9, "c": 900}, group).know(**{"volumes": True} | info)
    assert sum(hub.edit(replicas=down).settle().values()) == down
    return hub.report(**dict.fromkeys(shares) | hub.shares).wait(60)


@pytest.mark.parametrize("kind", ["StatefulSet", "Deployment"])
@pytest.mark.parametrize("down", [0, 1])
@pytest.mark.parametrize(
    ("placement", "shares"),
    [
        (DYNAMIC, {"a": 3, "b": 1}),
        (AGGREGATED, {"a": 3, "b": 1}),
        (EQUAL, {"a": 3, "b": 1}),
        (DYNAMIC | ONE, {"a": 4}),
        (DUPLICATED | ONE, {"a": 4}),
    ],
)
def test_it_returns_to_the_shares_that_it_had(placement, shares, down, kind):
    hub = scaled(placement, shares, down, kind)
    assert (hub.edit(replicas=4).settle(), hub.decision.reason) == (shares, "Success")
    assert not any("c" in written for written in hub.history)
    assert (hub.binding.state.homes, hub.events) == ({}, [])


def test_it_returns_in_steps_and_only_further_growth_goes_elsewhere():
    hub = scaled(DYNAMIC, {"a": 3, "b": 1}, down=2)
    assert hub.edit(replicas=0).settle() == {}
    assert hub.binding.state.homes == {"a": 3, "b": 1}
    assert hub.edit(replicas=2).settle() == {"a": 1, "b": 1}
    assert hub.edit(replicas=6).settle() == {"a": 3, "b": 1, "c": 2}


def test_it_returns_to_its_affinity_group_after_a_rebalance_at_zero():
    hub = scaled(DYNAMIC | groups("c", "a"), {"a": 4}, group="g1")
    hub.rebalance().settle()
    assert hub.edit(replicas=4).settle() == {"a": 4}
    assert hub.binding.status.affinity_name == "g1"


@pytest.mark.parametrize(
    ("fields", "room"),
    [({"ready": False}, 9), ({"taints": [{"key": "x", "effect": "NoSchedule"}]}, 9), ({}, 0)],
)
def test_replicas_wait_for_a_home_that_cannot_take_them_yet(fields, room):
    hub = scaled(DYNAMIC, {"a": 3, "b": 1})
    hub.fleet, hub.capacity["a"] = fleet_of(cluster("a", **fields), "b", "c"), room
    assert (hub.edit(replicas=4).settle(), hub.decision.reason) == ({"b": 1}, "Unschedulable")
    assert "hold their volumes (a" in hub.decision.message
    hub.fleet, hub.capacity["a"] = fleet_of("a", "b", "c"), 9
    assert (hub.settle(), hub.decision.reason) == ({"a": 3, "b": 1}, "Success")


@pytest.mark.parametrize(
    ("fields", "placement"),
    [
        ({"deleting": True}, DYNAMIC),
        ({"taints": [{"key": "x", "effect": "NoExecute"}]}, DYNAMIC),
        ({}, DYNAMIC | only("b", "c")),
    ],
)
def test_a_home_that_is_lost_is_forgotten(fields, placement):
    hub = scaled(DYNAMIC, {"a": 3, "b": 1})
    hub.fleet = fleet_of(cluster("a", **fields), "b", "c")
    assert hub.edit(replicas=4, placement=placement).settle() == {"b": 1, "c": 3}
    assert hub.binding.state.homes == {}


@pytest.mark.parametrize("mistake", [only("typo"), spread(cluster=(3, 1))])
def test_a_wrong_policy_forgets_no_home(mistake):
    hub = Hub(binding_tree(4, DYNAMIC, {"a": 4}), {"a": 9, "c": 900}).know(volumes=True)
    assert hub.edit(replicas=0, placement=DYNAMIC | mistake).settle() == {}
    assert hub.edit(replicas=4).settle() == {}
    assert hub.edit(placement=DYNAMIC).settle() == {"a": 4}


@pytest.mark.parametrize(
    "info", [{"volumes": False}, {"settings": Settings(move_with_volumes=True)}]
)
def test_what_may_move_has_no_homes(info):
    hub = scaled(DYNAMIC, {"a": 3, "b": 1}, **info)
    assert "homes" not in str(hub.tree)
    assert hub.edit(replicas=4).settle() == {"c": 4}


@pytest.mark.parametrize("placement", [DYNAMIC, DUPLICATED | ONE])
def test_it_returns_though_without_requests_it_passes_for_no_workload_at_zero(placement):
    tree = binding_tree(1, placement, {"a": 1}, replicaRequirements=None)
    hub = Hub(tree, {"a": 9, "c": 0}).know(volumes=True)
    assert hub.edit(replicas=2).settle() == {"a": 2}
    assert hub.edit(replicas=4).settle() == {"a": 4}
    assert not any(hub.edit(replicas=0).settle().values())
    assert not any(hub.know(volumes=False).settle().values())
    hub.capacity["c"] = 900
    assert hub.know(volumes=True).edit(replicas=4).settle() == {"a": 4}


def in_two_regions(**c):
    return fleet_of(
        cluster("a", region="x"), cluster("b", region="x"), cluster("c", region="y", **c)
    )


def spread_and_scaled(strategy, down):
    tree = binding_tree(6, strategy | spread(region=(2, 0)), {"a": 3, "b": 2, "c": 1})
    hub = Hub(tree, dict.fromkeys("abc", 9), fleet=in_two_regions()).know(volumes=True)
    return hub.report(**dict.fromkeys("abc") | hub.edit(replicas=down).settle()).wait(60)


@pytest.mark.parametrize("down", [0, 1])
@pytest.mark.parametrize("strategy", [DYNAMIC, AGGREGATED, EQUAL])
def test_it_returns_first_to_the_homes_that_the_spread_needs(strategy, down):
    hub = spread_and_scaled(strategy, down)
    assert (hub.edit(replicas=2).settle(), hub.decision.reason) == ({"a": 1, "c": 1}, "Success")


def test_a_replica_waits_for_the_only_home_that_meets_the_spread():
    hub = spread_and_scaled(DYNAMIC, down=0)
    hub.fleet = in_two_regions(ready=False)
    hub.edit(replicas=3).decide()
    assert "hold their volumes (c 1)" in hub.decision.message
    assert (hub.settle(), hub.decision.reason) == ({"a": 1, "b": 1}, "Unschedulable")
    hub.fleet = in_two_regions()
    assert (hub.settle(), hub.decision.reason) == ({"a": 1, "b": 1, "c": 1}, "Success")


@pytest.mark.parametrize("seed", range(100))
def test_the_spread_holds_however_it_is_scaled(seed):
    draw = Random(seed)
    regions = dict(zip("abcdef", ["x", "y", "z", *draw.choices("xyz", k=3)], strict=True))
    fleet = fleet_of(*(cluster(name, region=region) for name, region in regions.items()))
    least = draw.randint(2, 3)
    placement = draw.choice([DYNAMIC, AGGREGATED, EQUAL]) | spread(region=(least, 0))
    room = {name: draw.randint(9, 20) for name in regions}
    hub = Hub(binding_tree(0, placement), room, fleet=fleet).know(volumes=True)
    for replicas in (9, *draw.choices(range(6), k=5)):
        shares = hub.edit(replicas=replicas).settle()
        assert sum(shares.values()) == replicas
        assert len({regions[name] for name in shares}) >= min(least, replicas)
        hub.report(**dict.fromkeys(regions) | shares).wait(60)
