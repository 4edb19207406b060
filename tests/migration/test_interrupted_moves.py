"""What happens in the middle of a move or a hold: a new target, or a cluster that is lost."""

import pytest

from restow.model.pause import NO_PAUSE, Pause
from restow.model.settings import Settings
from tests.scheduling.builders import (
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

PAUSED = Pause(fleet=True)
WITHOUT_A = fleet_of(cluster("a", deleting=True), "b", "c")


def statefulset_on_its_way(replicas, arrived, strategy=DYNAMIC):
    """From a to b. The last replica that arrived is not ready yet."""
    tree = binding_tree(replicas, strategy | only("a"), {"a": replicas}, "StatefulSet")
    hub = Hub(tree, dict.fromkeys("abc", 9)).edit(placement=strategy | only("b"))
    for _ in range(arrived):
        hub.report(**hub.shares).settle()
        hub.report(**hub.shares).settle()
    assert hub.shares == {"a": replicas - arrived, "b": arrived}
    return hub


@pytest.mark.parametrize("to", ["a", "c"])
def test_a_statefulset_that_turns_round_waits_for_its_pod_at_the_first_destination(to):
    hub = statefulset_on_its_way(3, arrived=1).edit(placement=DYNAMIC | only(to))
    assert hub.settle() == {"a": 2}
    assert hub.report(b=None).wait(29).settle() == {"a": 2}
    assert hub.wait(1).settle() == {"a": {"a": 3}, "c": {"a": 2, "c": 1}}[to]


def test_a_statefulset_waits_for_a_pod_that_is_slow_to_stop_wherever_it_is():
    hub = statefulset_on_its_way(3, arrived=2).report(b=1).edit(placement=DYNAMIC | only("a"))
    assert hub.settle() == {"a": 1, "b": 1}
    assert hub.wait(400).settle() == {"a": 1, "b": 1}
    assert hub.report(b=1).settle() == {"a": 2, "b": 1}


def statefulset_that_fails():
    """Its second replica in b runs and never becomes ready."""
    hub = statefulset_on_its_way(3, arrived=2).report(b=1)
    assert hub.wait(600).settle() == {"a": 1, "b": 1}
    return hub


def test_a_statefulsets_replica_returns_only_when_its_successor_has_stopped():
    hub = statefulset_that_fails()
    assert (hub.wait(100).settle(), hub.events) == ({"a": 1, "b": 1}, ["MoveStarted"])
    assert "once the new replicas have stopped" in hub.binding.scheduled.message

    assert hub.report(b=1).settle() == {"a": 2, "b": 1}
    state = hub.binding.state
    assert (state.move, state.taken_back.final, list(state.cooldowns)) == (None, True, ["b"])
    assert state.taken_back.message == "new replicas were not ready after 10m (b 1)"


def test_a_successor_that_never_stops_holds_up_the_return_for_one_timeout():
    hub = statefulset_that_fails()
    assert (hub.wait(599).settle(), hub.decision.wake_at) == ({"a": 1, "b": 1}, hub.now + 1)
    assert hub.wait(1).settle() == {"a": 2, "b": 1}


@pytest.mark.parametrize(
    ("edit", "waiting", "then"),
    [
        ({"replicas": 1}, {"a": 1}, {"a": 1}),
        ({"replicas": 5}, {"a": 1, "b": 1}, {"a": 3, "b": 2}),
        ({"placement": DYNAMIC | only("c")}, {"a": 1, "b": 1}, {"a": 1, "b": 1, "c": 1}),
        ({"placement": DYNAMIC | only("typo")}, {"a": 1, "b": 1}, {"a": 2, "b": 1}),
    ],
)
def test_a_statefulset_that_is_being_taken_back_follows_an_edit(edit, waiting, then):
    hub = statefulset_that_fails().edit(**edit)
    assert hub.settle() == waiting
    assert hub.report(**waiting).wait(30).settle() == then


def test_a_replica_with_nowhere_to_return_to_is_replaced_only_when_it_has_stopped():
    tree = binding_tree(4, EQUAL, {"a": 3, "b": 1}, "StatefulSet")
    hub = Hub(tree, dict.fromkeys("abcd", 9)).edit(placement=EQUAL | groups("c", "c d"))
    for _ in range(3):
        hub.report(**hub.shares).settle()
    assert hub.shares == {"a": 1, "b": 1, "c": 1}
    hub.fleet = fleet_of(cluster("a", deleting=True), "b", cluster("c", ready=False), "d")
    assert hub.report(a=1).wait(600).settle() == {"a": 1, "b": 1, "c": 1}
    assert hub.report(a=0).wait(600).settle() == {"b": 1, "c": 1}
    assert hub.report(a=None).wait(30).settle() == {"b": 1, "c": 1, "d": 2}


def test_a_statefulsets_copy_returns_only_when_the_new_one_is_gone():
    tree = binding_tree(2, DUPLICATED | only("a"), {"a": 2}, "StatefulSet")
    hub = Hub(tree, {"a": 9, "b": 9}).edit(placement=DUPLICATED | only("b"))
    hub.settle()
    assert hub.report(a=None).wait(30).settle() == {"b": 2}
    assert hub.report(b=0).wait(600).settle() == {}
    assert hub.report(b=None).wait(30).settle() == {"a": 2}


@pytest.mark.parametrize("strategy", [DYNAMIC, EQUAL])
def test_a_move_gives_no_more_to_a_destination_that_is_no_longer_ready(strategy):
    hub = statefulset_on_its_way(3, arrived=1, strategy=strategy)
    assert hub.report(b=1).settle() == {"a": 1, "b": 1}
    hub.fleet = fleet_of("a", cluster("b", ready=False))
    assert hub.report(a=1).settle() == {"a": 1, "b": 1}
    hub.fleet = fleet_of("a", "b")
    assert hub.settle() == {"a": 1, "b": 2}


@pytest.mark.parametrize("strategy", [DYNAMIC, DUPLICATED])
def test_a_move_that_loses_its_target_stays_in_a_deleted_cluster(strategy):
    tree = binding_tree(4, strategy | only("a", "b"), {"a": 4})
    hub = Hub(tree, {"b": 8}, fleet=WITHOUT_A)
    assert hub.settle() == {"a": 4, "b": 4}
    hub.fleet = fleet_of(cluster("a", deleting=True), "c")
    assert hub.wait(100).settle()["a"] == 4
    assert hub.edit(replicas=3).settle() == {"a": 3}
    assert hub.wait(50_000).settle() == {"a": 3}


@pytest.mark.parametrize("edited", [False, True])
def test_what_is_paused_leaves_a_deleted_cluster_as_its_replacements_become_ready(edited):
    tree = binding_tree(4, DYNAMIC | groups("a b", "c"), {"a": 3, "b": 1})
    hub = Hub(tree, {"b": 1, "c": 8}, "g0", WITHOUT_A).know(pause=PAUSED)
    if edited:
        hub.edit(placement=DYNAMIC | only("c"))
    assert hub.settle() == {"a": 3, "b": 1, "c": 3}
    assert hub.report(c=2).settle() == {"a": 1, "b": 1, "c": 3}
    assert hub.report(c=3).settle() == {"b": 1, "c": 3}
    assert hub.know(pause=NO_PAUSE).settle() == {"b": 1, "c": 4}


def test_volumes_outside_a_deleted_cluster_stay_while_it_is_left_in_steps():
    tree = binding_tree(4, EQUAL, {"a": 1, "b": 3})
    hub = Hub(tree, {"b": 9, "c": 9}, fleet=WITHOUT_A).know(volumes=True)
    assert hub.settle() == {"a": 1, "b": 3, "c": 1}
    assert hub.report(c=1).settle() == {"b": 3, "c": 1}
    assert hub.binding.state.settled


@pytest.mark.parametrize("lost", [WITHOUT_A, fleet_of("b", "c")])
def test_an_edit_that_waits_for_a_pause_outlasts_the_loss_of_a_cluster(lost):
    hub = Hub(binding_tree(2, DUPLICATED, dict.fromkeys("abc", 2)), dict.fromkeys("abc", 9))
    hub.know(pause=PAUSED).edit(placement=DUPLICATED | spread(cluster=(1, 1))).settle()
    hub.fleet = lost
    assert hub.settle() == {"b": 2, "c": 2}
    assert hub.know(pause=NO_PAUSE).settle() == {"b": 2}


def test_a_statefulset_follows_an_edit_that_waited_while_a_cluster_was_lost():
    tree = binding_tree(3, DYNAMIC, {"a": 1, "b": 2}, "StatefulSet")
    hub = Hub(tree, dict.fromkeys("abc", 9)).know(pause=PAUSED)
    hub.edit(placement=DYNAMIC | only("c")).settle()
    hub.fleet = fleet_of("b", "c")
    hub.report(**hub.settle()).know(pause=NO_PAUSE).settle()
    assert hub.decision.target == {"c": 3}


def test_a_rebalance_that_waits_for_a_pause_outlasts_the_loss_of_a_cluster():
    hub = Hub(binding_tree(8, DYNAMIC, {"a": 1, "b": 7}), {"a": 1, "b": 8, "c": 24})
    hub.know(pause=PAUSED).rebalance().settle()
    hub.fleet = fleet_of("b", "c")
    assert hub.settle() == {"b": 7, "c": 1}
    hub.report(c=1).know(pause=NO_PAUSE).settle()
    assert hub.decision.target == {"b": 2, "c": 6}


def test_a_move_is_not_taken_back_into_a_cluster_that_is_not_ready():
    hub = statefulset_on_its_way(3, arrived=1)
    hub.fleet = fleet_of(cluster("a", ready=False), "b")
    assert hub.report(b=0).wait(600).settle() == {"a": 2, "b": 1}
    assert hub.events == ["MoveStarted", "MoveTakenBack"]


@pytest.mark.parametrize(
    ("edit", "kind"), [(spread(cluster=(1, 1)), "Deployment"), (only("a"), "StatefulSet")]
)
def test_the_rest_of_an_edit_that_fitted_in_part_follows_when_room_appears(edit, kind):
    hub = Hub(binding_tree(4, DYNAMIC, {"a": 2, "b": 2}, kind), {"a": 3, "b": 2})
    hub.know(settings=Settings(partial=True)).edit(placement=DYNAMIC | edit)

    def played():
        for _ in range(5):
            hub.report(**dict.fromkeys("ab") | hub.wait(30).settle())
        return hub.shares, hub.binding.scheduled.reason

    assert played() == ({"a": 3, "b": 1}, "Unschedulable")
    hub.capacity["a"] = 4
    assert played() == ({"a": 4}, "Success")


def test_volumes_that_are_spared_by_an_edit_that_fits_in_part_come_to_rest():
    two = DYNAMIC | spread(cluster=(2, 0))
    hub = Hub(binding_tree(4, DYNAMIC, {"a": 3, "b": 1}), {"a": 9, "b": 9, "c": 1, "d": 2})
    hub.know(settings=Settings(partial=True), volumes=True)
    hub.edit(placement=two | groups("a", "c d"))
    assert hub.settle() == {"a": 3, "b": 1, "c": 1}
    hub.report(c=1).settle()
    assert hub.history == [{"a": 3, "b": 1, "c": 1}, {"a": 3, "c": 1}]


def test_held_replicas_that_find_no_new_place_stay_in_a_cluster_that_is_being_deleted():
    tree = binding_tree(4, DYNAMIC | groups("a b", "c"), {"a": 3, "b": 1})
    hub = Hub(tree, {"b": 2, "c": 8}, "g0", WITHOUT_A)
    hub.know(settings=Settings(partial=True), volumes=True)
    assert hub.settle() == {"a": 3, "b": 2}
    assert hub.report(b=2).settle() == {"a": 2, "b": 2}
    assert hub.events == ["MoveStarted", "MoveFinished"]
    assert hub.binding.scheduled.reason == "Unschedulable"
