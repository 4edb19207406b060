"""What has no replicas to count leaves a cluster once its new copies are healthy."""

import pytest

from restow.hub.anchors import Anchors
from restow.model.binding import POLICY_NAME
from restow.model.traits import NO_TRAITS, Progress, Traits
from restow.scheduling.binding_info import BindingInfo
from tests.scheduling.builders import DUPLICATED, Hub, binding_tree, changed_fleet, only


def healthy(**conditions):
    listed = [{"type": type, "status": status} for type, status in conditions.items()]
    return {"applied": True, "health": "Healthy", "status": {"conditions": listed}}


UNHEALTHY = {"applied": True, "health": "Unhealthy", "status": {}}
STATUSLESS = {"applied": True, "health": "Healthy"}


def moved(source, traits=NO_TRAITS, karmada=True):
    tree = binding_tree(None, DUPLICATED | only("a"), {"a": 0}, kind="Flow")
    fleet = changed_fleet("ab", karmada=karmada)
    hub = Hub(tree, {"a": 9, "b": 9}, fleet=fleet, info=BindingInfo(traits=traits))
    hub.report(a=source).edit(placement=DUPLICATED | only("b")).settle()
    return hub


@pytest.mark.parametrize(
    "early",
    [
        None,
        UNHEALTHY,
        STATUSLESS,
        healthy(),
        healthy(Ready="False"),
        healthy(Available="False"),
        healthy(Ready="True", Stalled="True"),
    ],
)
def test_on_a_karmada_hub_a_healthy_copy_stays_until_its_replacement_is_healthy(early):
    hub = moved(healthy(Ready="True"))
    assert hub.report(b=early).wait(3600).settle() == {"a": 0, "b": 0}
    assert hub.decision.waits_for_status
    assert hub.binding.scheduled.message == "It also stays in a, until it is healthy in b."
    assert hub.report(b=healthy(Ready="True")).settle() == {"b": 0}
    assert hub.binding.state.request is None


@pytest.mark.parametrize(
    ("source", "traits", "karmada"),
    [
        (STATUSLESS, NO_TRAITS, True),
        (UNHEALTHY, NO_TRAITS, True),
        (healthy(Ready="False"), NO_TRAITS, True),
        (healthy(), Traits(starts_jobs=True), True),
        (healthy(), NO_TRAITS, False),
    ],
)
def test_a_copy_leaves_at_once_if_the_scheduler_need_not_keep_it(source, traits, karmada):
    assert moved(source, traits, karmada).history == [{"b": 0}]


@pytest.mark.parametrize(
    ("progress", "kept"), [(Progress.STARTED, {"a"}), (Progress.FINISHED, set())]
)
def test_a_finished_job_keeps_no_other_object_of_its_policy_in_its_cluster(progress, kept):
    tree = binding_tree(2, DUPLICATED, kind="Job")
    tree["metadata"]["annotations"][POLICY_NAME] = "all"
    hub, anchors = Hub(tree, {"a": 9}), Anchors(lambda: None)
    hub.settle()
    hub.report(a={"status": {}}).know(progress={"a": progress}).settle()
    anchors.changed(None, hub.binding)
    assert anchors.of(hub.binding) == kept
