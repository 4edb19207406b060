"""A scale-down keeps the ready replicas, and goes through whatever is wrong with the policy."""

import pytest

from tests.scheduling.builders import DUPLICATED, DYNAMIC, EQUAL, Hub, binding_tree, only, spread


def half_stuck(placement, kind="Deployment"):
    tree = binding_tree(8, placement, {"a": 4, "b": 4}, kind)
    return Hub(tree, {"a": 9, "b": 4}).report(b=0).edit(replicas=4)


@pytest.mark.parametrize(
    ("placement", "meanwhile", "target"),
    [
        (EQUAL, {"a": 4, "b": 2}, {"a": 2, "b": 2}),
        (DYNAMIC | only("b"), {"a": 4, "b": 4}, {"b": 4}),
    ],
)
def test_ready_replicas_give_way_only_to_ready_ones(placement, meanwhile, target):
    recovers, stays_stuck = half_stuck(placement), half_stuck(placement)
    assert recovers.settle() == stays_stuck.settle() == meanwhile
    assert recovers.wait(60).report(b=target["b"]).settle() == target
    assert stays_stuck.wait(600).settle() == {"a": 4}


@pytest.mark.parametrize("placement", [EQUAL, DYNAMIC | only("b")])
def test_what_may_not_move_drops_its_stuck_replicas_at_once(placement):
    assert half_stuck(placement, "StatefulSet").settle() == {"a": 4}


@pytest.mark.parametrize("mistake", [only("typo"), spread(cluster=(3, 1))])
@pytest.mark.parametrize(
    ("old", "new", "replicas", "shares"),
    [
        (DYNAMIC, DYNAMIC, 4, {"a": 2, "b": 2}),
        (DYNAMIC, DYNAMIC, 0, {}),
        (DYNAMIC, DUPLICATED, 4, {"a": 2, "b": 2}),
        (DUPLICATED, DUPLICATED, 3, {"a": 3, "b": 3}),
        (DUPLICATED, DYNAMIC, 4, {"a": 4, "b": 4}),
    ],
)
def test_a_scale_down_goes_through_while_the_policy_is_wrong(mistake, old, new, replicas, shares):
    tree = binding_tree(8 if old is DYNAMIC else 4, old, {"a": 4, "b": 4})
    hub = Hub(tree, {"a": 9, "b": 9}).edit(placement=new | mistake)
    assert hub.settle() == {"a": 4, "b": 4}
    assert hub.edit(replicas=replicas).settle() == shares
    assert hub.binding.scheduled.status == "False"
