import pytest

from restow.model.pause import NO_PAUSE, Pause
from restow.model.settings import Settings
from tests.scheduling.builders import (
    DUPLICATED,
    DYNAMIC,
    Hub,
    binding_tree,
    cluster,
    fleet_of,
    only,
    spread,
    static,
)

PAUSED = Pause(fleet=True)


def moving(replicas=4, strategy=DYNAMIC, **fields):
    """Everything runs in a, and the policy has just been edited to say b."""
    tree = binding_tree(replicas, strategy | only("a"), {"a": replicas or 0}, **fields)
    return Hub(tree, {"a": 8, "b": 8, "c": 8}).edit(placement=strategy | only("b"))


def test_ready_replicas_go_only_as_their_replacements_become_ready():
    hub = moving()
    assert hub.settle() == {"a": 4, "b": 4}
    assert hub.report(b=1).settle() == {"a": 3, "b": 4}
    assert hub.report(b=4).settle() == {"b": 4}
    assert hub.events == ["MoveStarted", "MoveFinished"]
    assert hub.binding.state.settled


def test_a_member_that_reports_nothing_has_nothing_ready():
    hub = moving().report(a=None)
    hub.settle()
    assert hub.wait(500).settle() == {"a": 4, "b": 4}


def test_a_status_from_an_earlier_share_is_not_believed():
    hub = moving().report(b={"status": {"replicas": 4, "availableReplicas": 4}})
    assert hub.settle() == {"a": 4, "b": 4}
    assert hub.decision.wake_at == hub.now + 30
    assert hub.wait(30).settle() == {"b": 4}


def test_a_move_whose_pods_do_not_become_ready_is_taken_back_and_tried_again_later():
    hub = moving()
    hub.settle()
    assert hub.report(b=0).wait(599).settle() == {"a": 4, "b": 4}
    assert hub.wait(1).settle() == {"a": 4}
    assert hub.events == ["MoveStarted", "MoveTakenBack"]
    assert hub.binding.scheduled.reason == "Unschedulable"
    assert "new replicas were not ready after 10m (b 4)" in hub.binding.scheduled.message
    assert hub.decision.wake_at == hub.now + 600
    assert hub.wait(600).settle() == {"a": 4, "b": 4}
    assert (hub.wait(600).settle(), hub.decision.wake_at) == ({"a": 4}, hub.now + 1200)


def test_taking_back_keeps_the_new_replicas_that_are_ready():
    hub = moving()
    hub.settle()
    hub.report(b=1).settle()
    assert hub.wait(600).settle() == {"a": 3, "b": 1}


def test_a_new_edit_need_not_wait_after_a_move_was_taken_back():
    hub = moving()
    hub.settle()
    hub.wait(600).settle()
    assert hub.edit(placement=DYNAMIC | only("c")).settle() == {"a": 4, "c": 4}


@pytest.mark.parametrize(
    ("change", "then", "end"),
    [
        ({"replicas": 6}, {"a": 4, "b": 6}, {"b": 6}),
        ({"replicas": 2}, {"a": 2, "b": 2}, {"b": 2}),
        ({"replicas": 0}, {}, {}),
        ({"replicas": 99}, {"a": 4, "b": 4}, {"b": 4}),
        ({"placement": DYNAMIC | only("a")}, {"a": 4}, {"a": 4}),
        ({"placement": DYNAMIC | only("c")}, {"a": 4, "c": 4}, {"c": 4}),
        ({"placement": DYNAMIC | only("typo")}, {"a": 4, "b": 4}, {"b": 4}),
        ({"placement": DUPLICATED | only("typo")}, {"a": 4, "b": 4}, {"b": 4}),
    ],
)
def test_a_move_survives_an_edit(change, then, end):
    hub = moving()
    hub.settle()
    assert hub.edit(**change).settle() == then
    assert hub.report(**then).settle() == end


def test_replicas_that_return_to_their_source_are_new_there():
    hub = moving()
    hub.settle()
    hub.report(b=3).settle()
    assert hub.report(a=None).edit(placement=DYNAMIC | only("a")).settle() == {"a": 4, "b": 3}


def test_a_rebalance_divides_afresh_through_a_move():
    hub = Hub(binding_tree(8, DYNAMIC, {"a": 8}), {"a": 10, "b": 30}).rebalance()
    assert hub.settle() == {"a": 8, "b": 6}
    assert hub.report(b=6).settle() == {"a": 2, "b": 6}
    assert hub.decision.cause is None


def test_a_rebalance_that_finds_nothing_better_says_so_once():
    hub = Hub(binding_tree(8, DYNAMIC, {"a": 8}), {"a": 6, "b": 1}).report(a=6).rebalance()
    assert (hub.settle(), hub.events) == ({"a": 8}, ["MoveRefused"])


def test_a_source_in_a_rollout_is_lowered_only_at_the_end():
    hub = moving().report(a={"status": {"replicas": 5, "availableReplicas": 3}})
    hub.settle()
    assert hub.report(b=3).settle() == {"a": 4, "b": 4}
    assert hub.report(b=4).settle() == {"b": 4}


def test_a_statefulset_moves_one_replica_at_a_time_and_never_runs_twice():
    hub = moving(2, kind="StatefulSet")
    assert hub.settle() == {"a": 1}
    assert hub.report(a=1).settle() == {"a": 1, "b": 1}
    assert hub.report(b=0).wait(60).settle() == {"a": 1, "b": 1}
    assert hub.report(b=1).settle() == {"b": 1}
    assert hub.report(a=None).settle() == {"b": 1}
    assert hub.wait(30).settle() == {"b": 2}
    hub.report(b=2).settle()
    assert hub.events == ["MoveStarted", "MoveFinished"]


def test_a_statefulsets_replica_that_does_not_start_returns():
    hub = moving(2, kind="StatefulSet")
    hub.settle()
    hub.report(a=1).settle()
    assert hub.wait(600).settle() == {"a": 1}
    assert hub.wait(30).settle() == {"a": 2}


def test_a_statefulset_waits_for_room_before_it_stops_a_replica():
    hub = moving(2, kind="StatefulSet")
    hub.settle()
    hub.report(a=1).settle()
    hub.capacity["b"] = 1
    assert hub.report(b=1).settle() == {"a": 1, "b": 1}


def test_a_copy_leaves_when_its_replacement_is_whole():
    hub = moving(strategy=DUPLICATED)
    hub.settle()
    assert hub.report(b=3).settle() == {"a": 4, "b": 4}
    assert hub.edit(replicas=5).settle() == {"a": 5, "b": 5}
    assert hub.report(b=5).settle() == {"b": 5}


def test_the_last_ready_copy_stays_until_another_is_ready():
    hub = Hub(binding_tree(2, DUPLICATED, {"a": 2, "b": 2}), {"a": 0, "b": 0}).report(b=0)
    assert hub.edit(placement=DUPLICATED | only("b")).settle() == {"a": 2, "b": 2}
    assert hub.report(b=2).settle() == {"b": 2}


def test_components_move_by_their_health():
    parts = [{"name": "head", "replicas": 1}, {"name": "workers", "replicas": 3}]
    hub = moving(None, DYNAMIC | spread(cluster=(1, 1)), kind="Flow", components=parts)
    assert hub.report(a={"health": "Healthy"}).settle() == {"a": 0, "b": 0}
    assert hub.report(b={"health": "Healthy"}).wait(30).settle() == {"b": 0}


def test_what_has_nothing_to_become_ready_follows_its_policy_at_once():
    hub = moving(None, kind="ConfigMap")
    hub.settle()
    assert hub.history == [{"b": 0}]


def test_a_pause_puts_a_move_off_and_scaling_still_works():
    hub = moving().know(pause=PAUSED)
    assert (hub.settle(), hub.decision.hold) == ({"a": 4}, "Paused")
    assert hub.edit(replicas=6).settle() == {"a": 4, "b": 2}
    assert hub.binding.state.settled
    assert hub.know(pause=NO_PAUSE).settle() == {"a": 4, "b": 6}


def test_a_rebalance_outlasts_a_pause():
    hub = Hub(binding_tree(4, DYNAMIC, {"a": 4}), {"a": 8, "b": 8})
    assert hub.know(pause=Pause(clusters=frozenset("b"))).rebalance().settle() == {"a": 4}
    assert hub.wait(99).know(pause=NO_PAUSE).settle() == {"a": 4, "b": 2}


def test_a_pause_lets_the_step_under_way_finish():
    hub = moving(2, kind="StatefulSet")
    hub.settle()
    assert hub.know(pause=PAUSED).report(a=1).settle() == {"a": 1, "b": 1}
    assert hub.report(b=1).settle() == {"a": 1, "b": 1}
    assert hub.binding.state.settled
    assert hub.know(pause=NO_PAUSE).settle() == {"b": 1}


@pytest.mark.parametrize(
    ("spec", "info", "hold"),
    [
        ({}, {"volumes": True}, "Volumes"),
        ({}, {"retains_replicas": True}, "RetainsReplicas"),
        ({"suspension": {"dispatching": True}}, {}, "DispatchSuspended"),
        ({"gracefulEvictionTasks": [{"fromCluster": "c"}]}, {}, "EvictionOpen"),
        ({"kind": "StatefulSet"}, {}, "Stateful"),
    ],
)
def test_scaling_what_never_moves_by_itself_moves_nothing(spec, info, hold):
    hub = Hub(binding_tree(4, static(a=1, b=1), {"a": 4}, **spec), {"a": 8, "b": 8}).know(**info)
    hub.edit(replicas=6).decide()
    assert (hub.decision.hold, hub.settle()) == (hold, {"a": 4, "b": 2})


@pytest.mark.parametrize(("opt_in", "shares"), [(False, {"a": 4}), (True, {"a": 4, "b": 2})])
def test_volumes_are_rebalanced_only_if_the_policy_opts_in(opt_in, shares):
    hub = Hub(binding_tree(4, DYNAMIC, {"a": 4}), {"a": 8, "b": 8})
    hub.know(volumes=True, settings=Settings(move_with_volumes=opt_in))
    assert hub.rebalance().settle() == shares
    assert hub.events == ["MoveStarted" if opt_in else "MoveRefused"]


def test_growth_does_not_take_volumes_to_a_roomier_cluster():
    tree = binding_tree(4, DYNAMIC | spread(cluster=(1, 1)), {"a": 4})
    hub = Hub(tree, {"a": 5, "b": 50}).know(volumes=True)
    assert (hub.edit(replicas=9).settle(), hub.decision.reason) == ({"a": 4}, "Unschedulable")
    assert "because data does not follow a replica" in hub.decision.message


def test_nothing_holds_replicas_in_a_cluster_that_is_being_deleted():
    fleet = fleet_of(cluster("a", deleting=True), "b")
    hub = Hub(binding_tree(4, DYNAMIC, {"a": 3, "b": 1}), {"b": 8}, fleet=fleet)
    assert hub.know(volumes=True, pause=PAUSED).settle() == {"a": 3, "b": 4}
    assert hub.report(b=4).settle() == {"b": 4}


def test_scaling_down_works_while_a_move_finds_no_room():
    hub = Hub(binding_tree(8, DYNAMIC | only("b"), {"a": 6, "b": 2}), {"a": 8, "b": 2})
    assert hub.edit(replicas=4).settle() == {"a": 3, "b": 1}


@pytest.mark.parametrize("kind", ["Deployment", "Flow"])
def test_a_replica_counts_only_once_it_has_been_ready_for_min_ready_seconds(kind):
    hub = moving(kind=kind)
    hub.settle()
    none = {} if kind == "Deployment" else {"availableReplicas": 0}
    ready = {"replicas": 4, "updatedReplicas": 4, "readyReplicas": 4}
    assert hub.report(b={"status": ready | none}).settle() == {"a": 4, "b": 4}
    assert hub.report(b={"status": ready | {"availableReplicas": 3}}).settle() == {"a": 1, "b": 4}


@pytest.mark.parametrize(("ready", "shares"), [("False", {"a": 4, "b": 4}), ("True", {"b": 4})])
def test_karmadas_default_health_does_not_outweigh_a_ready_condition(ready, shares):
    hub = moving(kind="Flow")
    hub.settle()
    status = {"conditions": [{"type": "Ready", "status": ready}]}
    assert hub.report(b={"health": "Healthy", "status": status}).wait(60).settle() == shares


def test_a_copy_that_has_never_reported_replaces_nothing():
    hub = Hub(binding_tree(4, DUPLICATED | only("a"), {"a": 4}), {"a": 9, "b": 9})
    assert hub.edit(placement=DUPLICATED).settle() == {"a": 4, "b": 4}
    hub.edit(placement=DYNAMIC | only("b")).settle()
    assert hub.report(a=4).settle() == {"a": 4, "b": 4}


def test_a_scale_down_first_takes_replicas_that_could_never_be_applied():
    hub = Hub(binding_tree(8, DYNAMIC, {"a": 4, "b": 4}), {"a": 9, "b": 9})
    hub.report(b={"applied": False, "appliedMessage": "admission denied it"})
    assert hub.edit(replicas=4).settle() == {"a": 4}
