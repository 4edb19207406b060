"""What the descheduler asks of the scheduler: to fill gaps, to move, and to go home."""

import pytest
from msgspec.structs import replace

from restow.migration.failback import failback_target, is_displaced
from restow.migration.refill import preview_refill
from restow.model.state import STATE_ANNOTATION, Cause, Request, write_state
from restow.scheduling.context import context_of
from restow.scheduling.triggers import current_group
from tests.scheduling.builders import (
    AGGREGATED,
    DYNAMIC,
    EQUAL,
    NO_INFO,
    NOW,
    Hub,
    binding,
    binding_tree,
    cluster,
    fleet_of,
    groups,
    room_of,
    spread,
)


def ask(hub, **fields):
    state = write_state(replace(hub.binding.state, **fields))
    hub.tree["metadata"]["annotations"][STATE_ANNOTATION] = state
    return hub


def take_out(hub, name, count):
    shares = hub.shares | {name: hub.shares[name] - count}
    hub.edit(clusters=[{"name": n, "replicas": share} for n, share in shares.items() if share])
    return ask(hub, gaps={name: count}, cooldowns={name: hub.now + 300})


@pytest.mark.parametrize(
    ("capacity", "shares", "events"),
    [
        ({"a": 4, "b": 6}, {"a": 4, "b": 5}, []),
        ({"a": 99, "b": 6}, {"a": 4, "b": 5}, []),
        ({"a": 4, "b": 4}, {"a": 5, "b": 4}, ["ReplicasGivenBack"]),
        ({"a": 4, "b": 3}, {"a": 6, "b": 3}, ["ReplicasGivenBack"]),
    ],
)
def test_a_gap_is_filled_elsewhere_or_given_back(capacity, shares, events):
    hub = take_out(Hub(binding_tree(9, DYNAMIC, {"a": 6, "b": 3}), capacity), "a", 2)
    hub.settle()
    assert (hub.history, hub.events, hub.binding.state.gaps) == ([shares], events, {})


def test_a_gap_never_sends_the_workload_to_the_next_group():
    hub = Hub(binding_tree(4, DYNAMIC | groups("a", "b"), {"a": 4}), {"a": 2, "b": 9}, "g0")
    assert take_out(hub, "a", 2).settle() == {"a": 4}


def test_a_cluster_that_cools_down_is_the_last_choice_for_growth():
    hub = Hub(binding_tree(9, DYNAMIC, {"a": 6, "b": 3}), {"a": 99, "b": 7})
    take_out(hub, "a", 2).settle()
    assert hub.edit(replicas=10).settle() == {"a": 4, "b": 6}
    assert hub.edit(replicas=12).settle() == {"a": 5, "b": 7}


@pytest.mark.parametrize(
    ("bounds", "taken", "placed"),
    [
        ({"cluster": (1, 2)}, 2, {"b": 1}),
        ({"cluster": (1, 2)}, 3, {"c": 2, "b": 1}),
        ({"cluster": (1, 3)}, 2, {"b": 1, "c": 1}),
        ({"region": (2, 0)}, 3, {"b": 1, "c": 1}),
    ],
)
def test_a_refill_keeps_the_spread(bounds, taken, placed):
    fleet = fleet_of(cluster("a", region="x"), cluster("b", region="y"), cluster("c", region="y"))
    one = binding(5, DYNAMIC | spread(**bounds), {"a": 3, "b": 2})
    room = room_of(fleet, {"b": 1, "c": 2})
    assert preview_refill(one, fleet, room, NO_INFO, NOW, {"a": taken}) == placed


def test_a_rollout_that_fits_elsewhere_moves_there():
    hub = Hub(binding_tree(12, DYNAMIC, {"a": 8, "b": 4}), {"a": 0, "b": 18})
    hub.report(a={"status": {"replicas": 10, "updatedReplicas": 4, "availableReplicas": 6}})
    ask(hub, request=Request(Cause.STUCK, limits={"a": 0})).settle()
    hub.report(b=9).settle()
    hub.report(b=12).settle()
    assert hub.history == [{"a": 8, "b": 12}, {"b": 12}]


def test_a_scale_up_that_does_not_fit_holds_up_no_move():
    hub = Hub(binding_tree(4, DYNAMIC, {"a": 3, "b": 1}), {"a": 3, "b": 0, "c": 1}).report(b=0)
    ask(hub.edit(replicas=7), request=Request(Cause.STUCK, limits={"b": 0})).settle()
    assert (hub.report(c=1).settle(), hub.decision.reason) == ({"a": 3, "c": 1}, "Unschedulable")


@pytest.mark.parametrize("strategy", [DYNAMIC, AGGREGATED, EQUAL])
def test_replicas_return_to_an_earlier_group_once_it_has_room(strategy):
    hub = Hub(binding_tree(4, strategy | groups("a", "b"), {"b": 4}), {"a": 1, "b": 8}, "g1")
    assert is_displaced(hub.binding, hub.fleet)
    binding, room = hub.binding, room_of(hub.fleet, {"a": 3})
    context = context_of(binding, hub.fleet, room, NO_INFO, binding.state, NOW)
    assert failback_target(context, current_group(binding, hub.fleet, binding.state)) is None
    assert ask(hub, request=Request(Cause.FAILBACK)).settle() == {"b": 4}
    assert (hub.events, hub.binding.state.request) == (["MoveRefused"], None)
    hub.capacity["a"] = 9
    assert ask(hub, request=Request(Cause.FAILBACK)).settle() == {"a": 4, "b": 4}
    assert hub.report(a=4).settle() == {"a": 4}
    assert not is_displaced(hub.binding, hub.fleet)


def test_a_failback_that_is_taken_back_stays_in_its_group():
    hub = Hub(binding_tree(4, DYNAMIC | groups("a", "b"), {"b": 4}), {"a": 9, "b": 8}, "g1")
    ask(hub, request=Request(Cause.FAILBACK)).settle()
    assert (hub.wait(600).settle(), hub.binding.status.affinity_name) == ({"b": 4}, "g1")
    assert hub.wait(9999).settle() == {"b": 4}


def test_replicas_return_from_an_overflow_group_as_far_as_there_is_room():
    tree = binding_tree(6, DYNAMIC | groups("a > b > c"), {"a": 1, "b": 3, "c": 2})
    hub = Hub(tree, {"a": 4, "b": 3, "c": 9}, "g0")
    ask(hub, request=Request(Cause.FAILBACK)).settle()
    assert hub.report(a=4).settle() == {"a": 4, "b": 2}


@pytest.mark.parametrize(
    ("status", "cools_for", "moves"),
    [
        ({"replicas": 10, "updatedReplicas": 2, "availableReplicas": 8}, 300, True),
        ({"replicas": 10, "updatedReplicas": 2, "availableReplicas": 8}, -1, False),
        ({"replicas": 8, "updatedReplicas": 8, "availableReplicas": 8}, 300, False),
    ],
)
def test_a_request_lapses_with_its_rollout_or_its_cool_down(status, cools_for, moves):
    hub = Hub(binding_tree(12, DYNAMIC, {"a": 8, "b": 4}), {"a": 20, "b": 20})
    hub.report(a={"status": status})
    ask(hub, request=Request(Cause.STUCK, limits={"a": 0}), cooldowns={"a": NOW + cools_for})
    assert hub.settle() == {"a": 8, "b": 12 if moves else 4}
    assert hub.binding.state.request is None
