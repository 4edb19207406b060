"""A workload keeps its replicas when a cluster is evicted from or deleted."""

import pytest

from restow.migration.decide import refused
from restow.migration.decision import status_patch
from restow.model.pause import Pause
from restow.scheduling.target import Reason
from tests.scheduling.builders import (
    AGGREGATED,
    DUPLICATED,
    DYNAMIC,
    EQUAL,
    Hub,
    binding,
    binding_tree,
    changed_fleet,
    cluster,
    decided,
    fleet_of,
    groups,
    merged,
    only,
    spread,
)

TWO = spread(cluster=(2, 2))
TAINTED = cluster("b", taints=[{"key": "down", "effect": "NoExecute"}])


def evicted_from_b(placement, replicas=4, share=2, **spec):
    hub = Hub(binding_tree(replicas, placement, {"a": share, "b": share}, **spec), {"a": 9, "b": 9})
    hub.fleet = fleet_of("a", TAINTED)
    task = {"fromCluster": "b", "replicas": share}
    return hub.edit(clusters=[{"name": "a", "replicas": share}], gracefulEvictionTasks=[task])


def is_observed(hub):
    return hub.binding.status.scheduler_observed_generation == hub.binding.metadata.generation


@pytest.mark.parametrize("strategy", [DYNAMIC, EQUAL])
def test_a_workload_keeps_its_replicas_in_an_outage_and_spreads_again_afterwards(strategy):
    hub = evicted_from_b(strategy | TWO)
    assert (hub.settle(), is_observed(hub), hub.events) == ({"a": 4}, True, ["SpreadUnmet"])
    assert hub.report(a=4, b=None).edit(gracefulEvictionTasks=[], replicas=6).settle() == {"a": 6}
    assert "with minGroups 2, is not met" in hub.binding.scheduled.message
    assert hub.binding.state.spread_unmet

    hub.report(a=6).fleet = fleet_of("a", "b")
    assert hub.settle() == {"a": 6, "b": 3}
    assert hub.report(b=3).settle() == {"a": 3, "b": 3}
    assert not hub.binding.state.spread_unmet
    assert hub.binding.scheduled.message == "It is placed as its policy asks."


@pytest.mark.parametrize(("replicas", "kind"), [(None, "ConfigMap"), (2, "Deployment")])
def test_the_eviction_of_a_copy_can_end_and_the_copy_returns(replicas, kind):
    share = replicas or 0
    hub = evicted_from_b(DUPLICATED | TWO, replicas, share, kind=kind)
    assert (hub.settle(), is_observed(hub)) == ({"a": share}, True)
    hub.edit(gracefulEvictionTasks=[]).fleet = fleet_of("a", "b")
    assert (hub.settle(), hub.binding.state.spread_unmet) == ({"a": share, "b": share}, False)


def test_it_spreads_as_far_as_it_can_and_again_when_room_appears():
    three = AGGREGATED | spread(cluster=(3, 0))
    hub = Hub(binding_tree(6, three, {"a": 4, "b": 1, "c": 1}), {"a": 9, "c": 1, "d": 0})
    assert (hub.settle(), hub.decision.waits_for_room) == ({"a": 5, "c": 1}, True)
    hub.report(a=5).capacity["d"] = 1
    assert hub.settle() == {"a": 5, "c": 1, "d": 1}


def test_another_affinity_group_that_keeps_the_spread_comes_first():
    tree = binding_tree(4, DYNAMIC | TWO | groups("a b", "c d"), {"a": 2, "b": 2})
    hub = Hub(tree, dict.fromkeys("acd", 9), "g0")
    assert (hub.settle(), hub.events) == ({"a": 2, "c": 2, "d": 2}, ["MoveStarted"])


def test_an_edit_that_asks_for_too_many_groups_is_no_outage():
    hub = Hub(binding_tree(4, DYNAMIC | TWO, {"a": 2, "b": 2}), {"a": 9, "b": 9})
    hub.edit(placement=DYNAMIC | TWO | only("a"))
    assert (hub.settle(), hub.binding.scheduled.reason) == ({"a": 2, "b": 2}, "NoClusterFit")


@pytest.mark.parametrize("placement", [DYNAMIC, EQUAL, DUPLICATED | spread(cluster=(1, 1))])
def test_replicas_stay_in_a_deleted_cluster_until_their_replacements_are_available(placement):
    hub = Hub(binding_tree(3, placement, {"a": 3}), {"b": 9}, fleet=changed_fleet("ab", "a"))
    assert hub.settle() == {"a": 3, "b": 3}
    for _ in range(20):
        assert hub.report(b=0).wait(600).settle() == {"a": 3, "b": 3}
    assert set(hub.events) == {"MoveStarted", "MoveStalled"}
    assert hub.report(b=3).settle() == {"b": 3}


def test_replacements_that_do_not_start_are_tried_in_another_cluster():
    tree = binding_tree(3, AGGREGATED, {"a": 3})
    hub = Hub(tree, {"b": 9, "c": 5}, fleet=changed_fleet("abc", "a"))
    assert hub.settle() == {"a": 3, "b": 3}
    assert hub.report(b=1).settle() == {"a": 2, "b": 3}
    assert hub.report(a=2).wait(600).settle() == {"a": 2, "b": 1, "c": 2}
    assert hub.report(b=1, c=2).settle() == {"b": 1, "c": 2}


def unjoining_a(tree, room=9):
    return Hub(tree, {"b": room}, fleet=changed_fleet("ab", "a", karmada=True))


@pytest.mark.parametrize("placement", [DYNAMIC, EQUAL, DYNAMIC | TWO])
@pytest.mark.parametrize(
    ("spec", "info"),
    [
        ({}, {}),
        ({"kind": "StatefulSet"}, {"volumes": True}),
        ({}, {"pause": Pause(fleet=True)}),
        ({"suspension": {"dispatching": True}}, {}),
    ],
)
def test_a_karmada_hub_replaces_a_deleted_clusters_replicas_in_one_write(placement, spec, info):
    hub = unjoining_a(binding_tree(6, placement, {"a": 3, "b": 3}, **spec)).know(**info)
    hub.settle()
    assert hub.history == [{"b": 6}]


@pytest.mark.parametrize(
    ("replicas", "placement", "shares", "left"),
    [
        (None, only("a"), {"a": 0}, {}),
        (3, DUPLICATED | only("a"), {"a": 3}, {}),
        (6, DYNAMIC, {"a": 3, "b": 3}, {"b": 3}),
        (6, DYNAMIC | spread(cluster=(3, 1)), {"a": 3, "b": 3}, {"b": 3}),
    ],
    ids=["pinned", "pinned workload", "no room", "invalid"],
)
def test_a_karmada_hub_lets_go_even_if_nothing_can_be_placed(replicas, placement, shares, left):
    hub = unjoining_a(binding_tree(replicas, placement, shares), room=3)
    assert (hub.settle(), hub.binding.scheduled.status) == (left, "False")


@pytest.mark.parametrize(
    ("placement", "share", "history"),
    [(DYNAMIC, 3, [{"b": 6}, {"b": 9}]), (DUPLICATED, 6, [{"b": 6}, {"b": 9}])],
)
def test_growth_that_a_quota_may_refuse_is_a_write_of_its_own(placement, share, history):
    hub = unjoining_a(binding_tree(6, placement, {"a": share, "b": share})).edit(replicas=9)
    hub.decide()
    assert hub.decision.wake_at == hub.now
    hub.settle()
    assert hub.history == history


def test_a_move_that_the_hubs_quota_refuses_goes_on_one_replica_at_a_time():
    hub = Hub(binding_tree(6, EQUAL, {"a": 3, "b": 3}), {"a": 9, "b": 9})
    one = hub.edit(placement=EQUAL | only("b")).binding
    refusal = refused(one, Reason.QUOTA_EXCEEDED, "No.")
    hub.tree = merged(hub.tree, status_patch(one, refusal, hub.now))
    for _ in range(4):
        hub.report(**hub.settle())
    assert (hub.settle(), max(sum(shares.values()) for shares in hub.history)) == ({"b": 6}, 7)


@pytest.mark.parametrize(("strategy", "share"), [(DUPLICATED, 4), (DYNAMIC, 2)])
def test_regions_outrank_clusters(strategy, share):
    fleet = fleet_of(*(cluster(name, region=region) for name, region in ("ax", "bx", "cy")))
    one = binding(4, strategy | spread(cluster=(1, 1), region=(2, 2)))
    assert decided(one, dict.fromkeys("abc", 9), fleet).shares == {"a": share, "c": share}
