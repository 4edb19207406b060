"""What an edit of the policy may do to volumes, Jobs and counts that members own."""

import pytest

from restow.model.pause import NO_PAUSE, Pause
from tests.scheduling.builders import (
    DUPLICATED,
    EQUAL,
    Hub,
    binding_tree,
    cluster,
    fleet_of,
    only,
    spread,
    static,
)

TOLERANT = {"clusterTolerations": [{"key": "x", "operator": "Exists"}]}


def at_rest(hub):
    for _ in range(12):
        shares = hub.settle()
        hub.report(**dict.fromkeys(hub.capacity) | shares).wait(40)
    assert hub.binding.state.settled
    return hub.shares


@pytest.mark.parametrize("paused", [False, True])
@pytest.mark.parametrize(
    ("kind", "info"),
    [("StatefulSet", {"volumes": True}), ("Deployment", {"volumes": True})],
)
@pytest.mark.parametrize(
    ("placement", "shares"),
    [
        (EQUAL | TOLERANT, {"a": 4, "b": 2}),
        (EQUAL | only("a", "b", "c"), {"a": 4, "b": 2}),
        (EQUAL | spread(cluster=(2, 0)), {"a": 4, "b": 2}),
        (EQUAL | only("a", "c"), {"a": 4, "c": 2}),
        (EQUAL | spread(cluster=(3, 0)), {"a": 2, "b": 2, "c": 2}),
        (static(a=1, b=1, c=4), {"a": 1, "b": 1, "c": 4}),
    ],
)
def test_an_edit_moves_only_what_it_demands(placement, shares, kind, info, paused):
    hub = Hub(binding_tree(6, EQUAL, {"a": 4, "b": 2}, kind), dict.fromkeys("abc", 9))
    hub.know(**info).edit(placement=placement)
    if paused:
        assert hub.know(pause=Pause(fleet=True)).settle() == {"a": 4, "b": 2}
    assert at_rest(hub.know(pause=NO_PAUSE)) == shares
    assert all(written["a"] >= shares["a"] for written in hub.history)
    assert not hub.binding.state.redivide


@pytest.mark.parametrize("kind", ["PersistentVolumeClaim", "PersistentVolume"])
def test_a_volume_leaves_only_a_cluster_that_is_being_deleted(kind):
    def fleet(**fields):
        members = cluster("a", **fields), cluster("b", labels={"db": "yes"})
        return fleet_of(*members)

    placement = DUPLICATED | {"clusterAffinity": {"labelSelector": {"matchLabels": {"db": "yes"}}}}
    hub = Hub(binding_tree(None, placement, {"a": 0}, kind), {}, fleet=fleet())
    assert (hub.settle(), hub.decision.hold) == ({"a": 0, "b": 0}, "Volumes")
    assert hub.edit(placement=DUPLICATED | only("b")).settle() == {"a": 0, "b": 0}
    hub.fleet = fleet(deleting=True)
    assert hub.settle() == {"b": 0}
