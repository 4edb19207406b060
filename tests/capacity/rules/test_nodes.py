"""Selectors, node affinity, taints, cordons and host ports."""

import pytest

from tests.capacity import builders as b
from tests.capacity.builders import ZONE, container, expression, fits, node, pod, template

# Each node has a power of two of room, so that a count names the nodes that were used.
NODES = [
    node("a", 1, "east", {"generation": "3"}),
    node("b", 2, "west", {"generation": "12"}),
    node("c", 4, None, {"generation": "new"}),
]


@pytest.mark.parametrize(
    ("required", "expected"),
    [
        (b.selecting(expression(ZONE, "In", "west", "north")), 2),
        (b.selecting(expression(ZONE, "NotIn", "west")), 1 + 4),
        (b.selecting(expression(ZONE, "Exists")), 1 + 2),
        (b.selecting(expression(ZONE, "DoesNotExist")), 4),
        (b.selecting(expression("generation", "Gt", "3")), 2),
        (b.selecting(expression(ZONE, "In", "west"), expression("generation", "Lt", "5")), 1 + 2),
        ({"nodeSelectorTerms": [{"matchFields": [expression("metadata.name", "In", "c")]}]}, 4),
        ({"nodeSelectorTerms": [{}]}, 0),
    ],
)
def test_node_affinity(required, expected):
    assert fits(NODES, template(affinity={"nodeAffinity": {b.REQUIRED: required}})) == expected


def test_an_empty_label_value_is_not_an_absent_label():
    assert fits([node("a", 1, labels={"k": ""}), node("b")], template(nodeSelector={"k": ""})) == 1


@pytest.mark.parametrize(
    ("key", "effect", "tolerations", "expected"),
    [
        ("special", "NoSchedule", [], 0),
        ("special", "PreferNoSchedule", [], 4),
        ("special", "NoExecute", [{"operator": "Exists"}], 4),
        ("special", "NoExecute", [{"key": "special", "effect": "NoSchedule"}], 0),
        ("node.kubernetes.io/not-ready", "NoExecute", [], 4),
        ("node.kubernetes.io/not-ready", "NoSchedule", [], 0),
    ],
)
def test_taints_with_the_tolerations_that_admission_adds(key, effect, tolerations, expected):
    tainted = node("a", taints=[{"key": key, "effect": effect}])
    assert fits([tainted], template(tolerations=tolerations)) == expected


def test_a_cordon_can_be_tolerated():
    cordoned = [node("a", unschedulable=True)]
    toleration = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}
    assert (fits(cordoned), fits(cordoned, template(tolerations=[toleration]))) == (0, 4)


def listening(**port):
    return [container(ports=[{"containerPort": 80, **port}])]


@pytest.mark.parametrize(
    ("there", "ours", "expected"),
    [
        ({"hostPort": 80}, {"hostPort": 80}, 1),
        ({"hostPort": 80}, {"hostPort": 81}, 2),
        ({"hostPort": 80, "protocol": "UDP"}, {"hostPort": 80}, 2),
        ({"hostPort": 80, "hostIP": "10.0.0.1"}, {"hostPort": 80, "hostIP": "10.0.0.2"}, 2),
        ({"hostPort": 80, "hostIP": "10.0.0.1"}, {"hostPort": 80}, 1),
    ],
)
def test_a_host_port_serves_one_pod_a_node(there, ours, expected):
    objects = [node("a"), node("b"), pod("a", containers=listening(**there))]
    assert fits(objects, template(containers=listening(**ours))) == expected


def test_on_the_host_network_every_port_is_a_host_port():
    assert fits([node("a"), node("b")], template(containers=listening(), hostNetwork=True)) == 2


def test_devices_are_counted_on_the_safe_side():
    claims = {"resourceClaims": [{"name": "gpu"}]}
    slices = [b.thing("ResourceSlice", name, spec={"nodeName": name}) for name in "ab"]
    objects = [node("a"), node("b"), node("c"), *slices, pod("a", **claims)]
    assert fits(objects, template(**claims)) == (1, "resource-claims")


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"schedulerName": "volcano"}, (8, "other-scheduler")),
        ({"schedulerName": "default-scheduler"}, 8),
        ({"nodeName": "a"}, (4, "other-scheduler")),
        ({"schedulingGates": [{"name": "queue"}]}, (8, "scheduling-gates")),
        ({"volumes": [{"name": "v", "iscsi": {"iqn": "x"}}]}, (1, "inline-disk")),
    ],
)
def test_what_is_not_modelled_leaves_a_doubt(spec, expected):
    assert fits([node("a"), node("b")], template(**spec)) == expected
