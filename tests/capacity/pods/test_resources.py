"""What pods take of a node, for the template and for the pods already there."""

import pytest

from restow.model.errors import InputError
from tests.capacity.builders import (
    container,
    fits,
    member,
    node,
    pod,
    sidecar,
    template,
    thing,
    view,
)

GPU = "example.test/gpu"
SPECS_AND_CPUS = [
    ({"containers": [container(cpu=1), container("b", 2)]}, 3),
    ({"initContainers": [container("i", 4), container("j", 2)]}, 4),
    ({"initContainers": [sidecar("s", 2)]}, 3),
    ({"initContainers": [sidecar("s", 2), container("i", 4)]}, 6),
    ({"initContainers": [container("i", 4), sidecar("s", 2)]}, 4),
    ({"containers": [container(limits={"cpu": 5})]}, 5),
    ({"containers": [container(cpu=2, limits={"cpu": 5})]}, 2),
    ({"resources": {"requests": {"cpu": 6}}}, 6),
    ({"resources": {"limits": {"cpu": 6}}}, 1),
    ({"resources": {"limits": {"cpu": 6}}, "containers": [container()]}, 6),
    ({"overhead": {"cpu": 2}, "runtimeClassName": "vm"}, 3),
]


@pytest.mark.parametrize(("spec", "cpus"), SPECS_AND_CPUS)
def test_a_template_takes_its_effective_request(spec, cpus):
    vm = thing("RuntimeClass", "vm", overhead={"podFixed": {"cpu": 2}})
    assert fits([node("a", 60), vm], template(1, **spec)) == 60 // cpus


@pytest.mark.parametrize(("spec", "cpus"), SPECS_AND_CPUS)
def test_a_running_pod_takes_the_same(spec, cpus):
    assert fits([node("a", 60), pod("a", 1, **spec)]) == 60 - cpus


def test_room_is_counted_node_by_node():
    assert fits([node("a", 3), node("b", 3), node("c", 1)], template(2)) == 2


def test_a_pod_with_no_requests_needs_only_a_slot_even_on_an_overcommitted_node():
    assert fits([node("a", 1, offers={"pods": 5}), pod("a", 3)], template(None)) == 4


@pytest.mark.parametrize(("name", "has", "wants"), [(GPU, 5, 2), ("hugepages-2Mi", "1Gi", "400Mi")])
def test_only_nodes_that_offer_a_special_resource_count(name, has, wants):
    wanting = template(containers=[container(cpu=0, limits={name: wants})])
    assert fits([node("a", offers={name: has}), node("b")], wanting) == 2
    assert fits([node("b")], wanting) == 0


@pytest.mark.parametrize(
    ("more", "left"),
    [
        ({"status": {"phase": "Succeeded"}}, 4),
        ({"status": {"phase": "Failed"}}, 4),
        ({"meta": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}, 1),
    ],
)
def test_a_finished_pod_frees_its_room_and_a_terminating_one_does_not(more, left):
    assert fits([node("a"), pod("a", 3, **more)]) == left


@pytest.mark.parametrize(
    ("wanted", "held", "reason", "taken"),
    [(1, 3, "", 3), (5, 3, "Deferred", 5), (50, 3, "Infeasible", 3)],
)
def test_a_resize_holds_the_larger_size_unless_it_cannot_happen(wanted, held, reason, taken):
    status = {
        "containerStatuses": [{"name": "app", "resources": {"requests": {"cpu": held}}}],
        "conditions": [{"type": "PodResizePending", "reason": reason}],
    }
    assert fits([node("a", 10), pod("a", wanted, status=status)]) == 10 - taken


def test_amounts_too_large_for_any_node_fit_nowhere():
    huge = {"memory": "7Ei"}
    objects = [
        node("a", offers=huge),
        *(pod("a", containers=[container(requests=huge)]) for _ in "12"),
    ]
    assert fits(objects, template(containers=[container(requests=huge)])) == 0
    assert fits(objects) == 4


def test_a_request_above_its_limit_makes_the_pod_invalid():
    assert fits([node("a")], template(containers=[container(cpu=2, limits={"cpu": 1})])) == 0


@pytest.mark.parametrize("bad", [pod("a", "lots", name="p"), node("a", "lots")])
def test_a_bad_quantity_is_named_and_changes_nothing(bad):
    inventory = member(node("a"), pod("a", 1, name="p"))
    with pytest.raises(InputError, match="cpu: 'lots' is not a quantity"):
        inventory.put(view(bad))
    assert fits(inventory) == 3
