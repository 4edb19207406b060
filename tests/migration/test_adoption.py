"""Shares that the propagator took from what runs stay, or change by an ordinary move."""

import pytest

from restow.model.state import STATE_ANNOTATION, Cause, Move, State, write_state
from restow.policy.adoption import Running, adopt
from tests.scheduling.builders import (
    AGGREGATED,
    DUPLICATED,
    DYNAMIC,
    EQUAL,
    NOW,
    Hub,
    binding_tree,
    groups,
    only,
    spread,
)


def adopted(replicas, placement, shares, **spec):
    """No member has reported yet."""
    hub = Hub(binding_tree(replicas, placement, **spec), {"a": 9, "b": 9, "c": 90})
    running = {name: Running(share, share, "") for name, share in shares.items()}
    hub.tree = adopt(hub.tree, running, (), NOW) | {"status": {}}
    return hub


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "Job"])
@pytest.mark.parametrize(
    ("placement", "shares"),
    [
        (DYNAMIC, {"a": 4}),
        (AGGREGATED, {"a": 1, "b": 3}),
        (EQUAL, {"a": 2, "b": 1, "c": 1}),
        (DYNAMIC | groups("c", "a b"), {"a": 3, "b": 1}),
        (DYNAMIC | groups("c > a"), {"a": 4}),
        (DUPLICATED | spread(cluster=(1, 1)), {"b": 4}),
        (DYNAMIC | spread(cluster=(2, 2)), {"a": 3, "b": 1}),
    ],
)
def test_what_the_policy_allows_stays_where_it_is(placement, shares, kind):
    hub = adopted(4, placement, shares, kind=kind)
    assert (hub.settle(), hub.history, hub.binding.scheduled.status) == (shares, [], "True")


def test_what_the_policy_excludes_leaves_as_its_replacements_become_available():
    hub = adopted(4, DYNAMIC | only("b"), {"a": 4})
    assert hub.settle() == {"a": 4, "b": 4}
    assert hub.report(b=1).settle() == {"a": 3, "b": 4}


@pytest.mark.parametrize(
    "placement", [DYNAMIC | only("b"), DUPLICATED | only("b"), DYNAMIC, AGGREGATED, EQUAL]
)
def test_no_replica_goes_for_one_that_is_not_known_to_be_available(placement):
    hub = adopted(4, placement, {"a": 4, "b": 4})
    assert (hub.wait(900).settle(), hub.decision.waits_for_status) == ({"a": 4, "b": 4}, True)
    assert hub.report(a=4).settle() == {"a": 4, "b": 4}
    assert hub.report(b=0).settle()["a"] == 4


def test_a_move_that_a_restored_hub_remembers_is_forgotten():
    hub = adopted(4, DYNAMIC, {"b": 4})
    move = Move(Cause.REBALANCE, {"c": 4}, {"a": 4}, NOW - 9000, NOW - 9000, {"a": 4})
    hub.tree["metadata"]["annotations"][STATE_ANNOTATION] = write_state(State(move=move))
    assert (hub.settle(), hub.events, hub.binding.state.settled) == ({"b": 4}, [], True)


def test_what_is_adopted_in_an_outage_can_still_scale():
    hub = adopted(6, DYNAMIC | only("a", "gone") | spread(cluster=(2, 2)), {"a": 4})
    assert (hub.settle(), hub.binding.state.spread_unmet) == ({"a": 6}, True)


def test_a_copy_that_cannot_be_applied_is_not_waited_for():
    hub = adopted(4, DYNAMIC, {"a": 4, "b": 4})
    hub.report(a=4, b={"applied": False, "appliedMessage": "admission denied it"})
    assert hub.settle() == {"a": 4}
