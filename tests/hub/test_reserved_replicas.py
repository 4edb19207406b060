"""A reservation holds only what can really start."""

import pytest

from restow.hub.reservations import Reservations, growth
from restow.model.binding import PENDING
from restow.model.traits import Progress, Traits
from restow.scheduling.binding_info import BindingInfo
from tests.scheduling.builders import DUPLICATED, NOW, Hub, binding_tree

REFUSED = [{"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate"}]


def placed(kind="Deployment", info=None, **spec):
    hub = Hub(
        binding_tree(50, DUPLICATED, kind=kind, **spec),
        {"a": 9, "b": 9},
        info=info or BindingInfo(),
    )
    hub.settle()
    return hub


def reserved(hub, after=0):
    ledger = Reservations(traits=lambda _: hub.info.traits)
    ledger.observe(hub.binding.key, hub.binding, hub.now)
    ledger.expire(NOW + after)
    return dict(+ledger.totals)


@pytest.mark.parametrize(
    ("suspension", "counts"),
    [
        ({}, {"a": 50, "b": 50}),
        ({"dispatching": True}, {}),
        ({"dispatchingOnClusters": {"clusterNames": ["a"]}}, {"b": 50}),
    ],
)
def test_what_is_not_dispatched_holds_no_room(suspension, counts):
    assert reserved(placed(suspension=suspension)) == counts


@pytest.mark.parametrize(
    ("report", "at_once", "after_30s"),
    [
        ({"appliedMessage": PENDING}, 50, 50),
        ({"appliedMessage": "admission denied it"}, 0, 0),
        ({"applied": True, "status": {"replicas": 1, "conditions": REFUSED}}, 1, 1),
        ({"applied": True, "status": {"conditions": REFUSED}}, 0, 0),
        ({"applied": True, "status": {"replicas": 1}}, 50, 1),
        ({"applied": True, "status": {"replicas": 50, "conditions": "odd"}}, 50, 50),
    ],
)
def test_what_a_member_refuses_holds_no_room(report, at_once, after_30s):
    hub = placed().report(a=report)
    assert (reserved(hub).get("a", 0), reserved(hub, 30).get("a", 0)) == (at_once, after_30s)


def test_a_statefulset_holds_room_for_the_pods_that_it_makes_one_by_one():
    hub = placed("StatefulSet").report(a={"status": {"replicas": 1}})
    assert reserved(hub, 30)["a"] == 50


def test_a_suspended_job_holds_no_room():
    info = BindingInfo(traits=Traits(runs_to_completion=True, suspended=True))
    assert reserved(placed("Job", info)) == {}


@pytest.mark.parametrize("progress", [Progress.STARTED, Progress.FINISHED])
def test_a_job_holds_room_only_until_its_pods_exist(progress):
    hub = placed("Job").report(a={"status": {}}, b={"status": {}})
    hub.know(progress={"a": progress, "b": Progress.NOT_STARTED}).settle()
    assert reserved(hub, 30) == {"b": 50}


def test_work_that_is_resumed_holds_room_until_its_pods_have_had_time_to_appear():
    hub = placed("Job", BindingInfo(traits=Traits(runs_to_completion=True, suspended=True)))
    idle = {"applied": True, "health": "Healthy", "status": {}}
    hub.wait(1000).report(a=idle, b=idle).know(
        traits=Traits(runs_to_completion=True), progress=dict.fromkeys("ab", Progress.NOT_STARTED)
    )
    assert growth(hub.binding, hub.shares) == {"a": 50, "b": 50}
    hub.settle()
    assert (reserved(hub, 1000), reserved(hub, 1030)) == ({"a": 50, "b": 50}, {})
