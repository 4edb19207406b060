import pytest

from restow.model.meta import timestamp
from restow.model.pause import Pause
from tests.scheduling.builders import (
    AGGREGATED,
    DUPLICATED,
    DYNAMIC,
    EQUAL,
    NOW,
    Hub,
    binding_tree,
    cluster,
    fleet_of,
    groups,
    only,
    spread,
    static,
)

ROOM = {"a": 1, "b": 50, "c": 50}
PROD = {"clusterAffinity": {"labelSelector": {"matchLabels": {"env": "prod"}}}}


@pytest.mark.parametrize(
    ("tree", "group"),
    [
        (binding_tree(9, DYNAMIC, {"a": 9}), ""),
        (binding_tree(9, AGGREGATED, {"a": 3, "b": 3, "c": 3}), ""),
        (binding_tree(1, EQUAL, {"a": 1}), ""),
        (binding_tree(9, static(a=1, b=1), {"a": 9}), ""),
        (binding_tree(9, DYNAMIC | only("b"), {"a": 9}), ""),
        (binding_tree(4, DYNAMIC | spread(cluster=(2, 2)), {"a": 4}), ""),
        (binding_tree(4, DYNAMIC | groups("b", "a"), {"a": 4}), "g1"),
        (binding_tree(4, DUPLICATED, {"a": 4, "b": 4, "c": 4}), ""),
        (binding_tree(4, DUPLICATED | spread(cluster=(1, 1)), {"a": 4}), ""),
        (binding_tree(4, DUPLICATED | spread(rack=(2, 2)), {"a": 4, "b": 4, "c": 4}), ""),
        (binding_tree(None, EQUAL | spread(cluster=(1, 1)), {"a": 0, "b": 0, "c": 0}), ""),
        (binding_tree(0, DYNAMIC), ""),
        (binding_tree(9, DYNAMIC, {"a": 9}, rescheduleTriggeredAt=timestamp(NOW - 60)), ""),
        (binding_tree(9, DYNAMIC, {"a": 1}, suspension={"scheduling": True}), ""),
    ],
)
def test_a_binding_that_karmada_has_scheduled_gets_no_write(tree, group):
    hub = Hub(tree, ROOM, group)
    hub.settle()
    assert (hub.decision.cause, hub.writes) == (None, 0)


def test_an_edit_that_needs_no_decision_is_only_acknowledged():
    hub = Hub(binding_tree(4, DYNAMIC | groups("a", "b"), {"a": 4}), ROOM, "g0")
    hub.edit(placement=DYNAMIC | groups("a", "c")).settle()
    assert (hub.writes, hub.binding.status.scheduler_observed_generation) == (1, 2)


def test_a_first_placement_takes_two_writes():
    hub = Hub(binding_tree(4), ROOM)
    hub.tree["metadata"]["annotations"], hub.tree["status"] = {}, {}
    assert (hub.settle(), hub.writes) == ({"b": 2, "c": 2}, 2)
    status = hub.binding.status
    assert (status.scheduler_observed_generation, status.last_scheduled_time.timestamp()) == (
        2,
        NOW,
    )


def test_copies_follow_a_cluster_that_joins():
    hub = Hub(binding_tree(2, DUPLICATED, {"a": 2}), {"a": 0, "b": 0})
    assert hub.settle() == {"a": 2, "b": 2}


@pytest.mark.parametrize(
    ("region", "shares", "observed"), [("z", {"b": 2, "c": 2}, 3), ("", {"b": 2}, 2)]
)
def test_an_evicted_copy_is_confirmed_as_replaced_whether_or_not_the_spread_holds(
    region, shares, observed
):
    fleet = fleet_of(
        cluster("a", region="x"), cluster("b", region="y"), cluster("c", region=region)
    )
    placement = DUPLICATED | spread(region=(2, 2), cluster=(2, 2))
    hub = Hub(binding_tree(2, placement, {"a": 2, "b": 2}), {}, fleet=fleet)
    hub.edit(clusters=[{"name": "b", "replicas": 2}], gracefulEvictionTasks=[{"fromCluster": "a"}])
    assert (hub.settle(), hub.binding.status.scheduler_observed_generation) == (shares, observed)


def test_replicas_of_a_cluster_that_is_gone_are_placed_again():
    hub = Hub(binding_tree(4, DYNAMIC, {"gone": 3, "b": 1}), {"b": 9})
    assert (hub.settle(), hub.history) == ({"b": 4}, [{"b": 4}])


@pytest.mark.parametrize("seen", ["live", "after a decision of ours"])
def test_replicas_leave_a_cluster_that_loses_its_label(seen):
    prod = {"env": "prod"}
    hub = Hub(binding_tree(4, DYNAMIC | PROD, {"a": 4}), {"a": 9, "b": 9})
    if seen == "live":
        hub.know(relabelled=True)
    else:
        hub.fleet = fleet_of(cluster("a", labels=prod))
        hub.rebalance().settle()
    hub.fleet = fleet_of("a", cluster("b", labels=prod))
    assert hub.settle() == {"a": 4, "b": 4}
    assert hub.report(b=4).settle() == {"b": 4}


def test_a_rebalance_in_the_second_of_the_last_decision_is_not_lost():
    hub = Hub(binding_tree(2, DYNAMIC, {"a": 2}), {"a": 4, "b": 0})
    hub.edit(replicas=4).settle()
    hub.report(a=4).capacity["b"] = 4
    hub.edit(rescheduleTriggeredAt=timestamp(hub.now)).settle()
    assert hub.decision.target == {"a": 2, "b": 2}


def test_a_trigger_from_a_clock_that_is_ahead_counts_once():
    hub = Hub(binding_tree(2, DYNAMIC, {"a": 2}), {"a": 4})
    hub.edit(rescheduleTriggeredAt=timestamp(NOW + 3600)).settle()
    assert hub.decision.cause is None


def test_the_group_is_found_again_if_the_status_was_never_written():
    hub = Hub(binding_tree(4, DYNAMIC | groups("a", "b")), {"a": 1, "b": 9})
    assert hub.settle() == {"b": 4}
    hub.tree["status"], hub.capacity["a"] = {}, 9
    assert (hub.settle(), hub.binding.status.affinity_name) == ({"b": 4}, "g1")


def in_regions(**regions):
    return fleet_of(*(cluster(name, region=region) for name, region in regions.items()))


@pytest.mark.parametrize(
    ("bounds", "before", "after", "shares"),
    [((2, 0), "y", "x", {"a": 2, "b": 1, "c": 1}), ((1, 1), "x", "y", {"a": 4})],
)
def test_divided_shares_move_when_a_new_region_breaks_their_spread(bounds, before, after, shares):
    tree = binding_tree(5, DYNAMIC | spread(region=bounds), {"a": 3, "b": 2})
    hub = Hub(tree, {"a": 9, "b": 2, "c": 1}, fleet=in_regions(a="x", b=before, c="z"))
    assert hub.edit(replicas=4).settle() == {"a": 2, "b": 2}
    hub.fleet = in_regions(a="x", b=after, c="z")
    assert hub.report(**hub.settle()).wait(30).settle() == shares
    assert hub.decision.cause is None


def test_a_spread_that_a_paused_scale_down_broke_is_mended_after_the_pause():
    tree = binding_tree(4, DYNAMIC | spread(cluster=(2, 0)), {"a": 3, "b": 1})
    hub = Hub(tree, {"a": 9, "b": 9}).report(b=0).know(pause=Pause(fleet=True))
    assert hub.edit(replicas=3).settle() == {"a": 3}
    assert hub.know(pause=Pause()).settle() == {"a": 3, "b": 1}
    assert hub.report(b=1).wait(30).settle() == {"a": 2, "b": 1}


def test_a_copy_leaves_when_its_new_region_is_one_too_many():
    tree = binding_tree(3, DUPLICATED | spread(region=(1, 1)), {"a": 3, "b": 3})
    hub = Hub(tree, {"a": 9, "b": 5}, fleet=in_regions(a="x", b="x"))
    assert hub.edit(replicas=2).settle() == {"a": 2, "b": 2}
    hub.fleet = in_regions(a="x", b="y")
    assert hub.settle() == {"a": 2}
