import pytest

from tests.scheduling.builders import (
    AGGREGATED,
    DUPLICATED,
    DYNAMIC,
    binding,
    cluster,
    decided,
    fleet_of,
    spread,
    static,
)


def member(name, group):
    return cluster(name, region=group, zones=[group], provider=group, labels={"rack": group})


FLEET = fleet_of(member("a", "x"), member("b", "x"), member("c", "y"), member("d", "y"))
ROOM = {"a": 400, "b": 390, "c": 20, "d": 19}


@pytest.mark.parametrize("by", ["region", "zone", "provider", "rack"])
@pytest.mark.parametrize("strategy", [DYNAMIC, AGGREGATED, static(a=99, b=98, c=2, d=1)])
def test_every_counted_group_gets_a_replica(by, strategy):
    one = binding(4, strategy | spread(**{by: (2, 2)}, cluster=(2, 2)))
    assert decided(one, ROOM, FLEET).shares == {"a": 3, "c": 1}


@pytest.mark.parametrize(
    ("placement", "replicas", "shares", "target"),
    [
        (AGGREGATED | spread(cluster=(3, 0)), 9, {}, {"a": 7, "b": 1, "c": 1}),
        (AGGREGATED | spread(region=(2, 0)), 9, {}, {"a": 8, "c": 1}),
        (AGGREGATED | spread(cluster=(3, 0)), 2, {}, {"a": 1, "b": 1}),
        (AGGREGATED | spread(region=(2, 0)), 2, {"a": 8, "d": 1}, {"a": 1, "d": 1}),
        (DYNAMIC | spread(cluster=(1, 1)), 9, {"d": 1}, {"d": 9}),
        (DYNAMIC | spread(cluster=(1, 1)), 30, {"d": 1}, {"a": 30}),
        (DYNAMIC | spread(region=(1, 1)), 40, {"d": 1}, {"c": 20, "d": 20}),
        (AGGREGATED | spread(region=(1, 1)), 41, {"d": 1}, {"a": 41}),
        (DYNAMIC | spread(region=(1, 2)), 829, {}, ROOM),
        (DUPLICATED | spread(region=(2, 2), cluster=(2, 3)), 5, {}, {"a": 5, "b": 5, "c": 5}),
        (DUPLICATED | spread(region=(1, 2), cluster=(1, 4)), 5, {}, {"a": 5, "b": 5}),
    ],
)
def test_constraints_choose_the_clusters(placement, replicas, shares, target):
    assert decided(binding(replicas, placement, shares), ROOM, FLEET).target == target


def test_one_region_of_many_small_clusters_is_found():
    fleet = fleet_of(member("big", "x"), member("b", "y"), member("c", "y"))
    one = binding(12, DYNAMIC | spread(region=(1, 1)))
    assert decided(one, {"big": 10, "b": 6, "c": 6}, fleet).shares == {"b": 6, "c": 6}


def test_constraints_that_cross_are_met_by_giving_up_the_best_cluster():
    fleet = fleet_of(
        cluster("a", region="x", provider="p"),
        cluster("b", region="x", provider="q"),
        cluster("c", region="y", provider="p"),
    )
    one = binding(2, DYNAMIC | spread(region=(2, 2), provider=(2, 2), cluster=(2, 2)))
    assert decided(one, {"a": 99, "b": 5, "c": 5}, fleet).shares == {"b": 1, "c": 1}


def test_a_cluster_counts_for_each_of_its_zones():
    fleet = fleet_of(cluster("a", zones=["x", "y"]), cluster("b", zones=["z"]))
    one = binding(4, AGGREGATED | spread(zone=(2, 0)))
    assert decided(one, {"a": 9, "b": 5}, fleet).shares == {"a": 4}


@pytest.mark.parametrize(
    ("bounds", "room", "reason", "words"),
    [
        ({"region": (3, 0)}, ROOM, "NoClusterFit", "region, with minGroups 3, finds only 2"),
        ({"region": (2, 0)}, {"a": 9}, "Unschedulable", "finds too few groups with room"),
        ({"region": (1, 1), "cluster": (4, 0)}, ROOM, "NoClusterFit", "meets all the spread"),
        (
            {"cluster": (1, 1)},
            {"a": 3, "b": 3},
            "Unschedulable",
            "1 of 4 replicas do not fit within maxGroups 1 by cluster",
        ),
    ],
)
def test_a_spread_that_cannot_hold_says_why(bounds, room, reason, words):
    decision = decided(binding(4, DYNAMIC | spread(**bounds)), room, FLEET)
    assert (decision.reason, decision.shares) == (reason, {})
    assert words in decision.message


@pytest.mark.parametrize(("strategy", "chosen"), [(DUPLICATED, "a"), (static(b=1, c=3), "c")])
def test_what_pods_need_is_kept_together_and_goes_by_their_weights(strategy, chosen):
    placement = strategy | spread(cluster=(1, 1))
    assert decided(binding(2, placement), ROOM, FLEET).shares == {chosen: 2}
    for name in "tuvwxyz":
        one = binding(None, placement, kind="ConfigMap", name=name)
        assert decided(one, {}, FLEET).shares == {chosen: 0}


@pytest.mark.parametrize("by", ["cluster", "region"])
@pytest.mark.parametrize("strategy", [DYNAMIC, AGGREGATED, static(a=3, b=2, c=1)])
@pytest.mark.parametrize(("replicas", "target"), [(3, {"a": 3}), (6, {"b": 6})])
def test_only_growth_leaves_a_chosen_cluster_that_is_not_ready(by, strategy, replicas, target):
    fleet = fleet_of(cluster("a", region="x", ready=False), member("b", "y"), member("c", "z"))
    one = binding(replicas, strategy | spread(**{by: (1, 1)}), {"a": 4})
    decision = decided(one, {"a": 9, "b": 9, "c": 8}, fleet)
    assert (decision.reason, decision.target) == ("Success", target)
