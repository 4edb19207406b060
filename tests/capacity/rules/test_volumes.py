"""Bound and unbound claims, attach limits and claim templates."""

import pytest

from tests.capacity import builders as b
from tests.capacity.builders import HOST, ZONE, claim, fits, mounting, node, pod, template, volume

NODES = [node("a", 2, "a"), node("b", 4, "b"), node("c", 8, "c")]
DRIVERS = [b.csi_node(name) for name in "abc"]
USING = template(volumes=mounting("data"))
STATEFUL = {"owner": b.Owner("StatefulSet", "web"), "claims": [claim("data")]}


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (volume("v", ZONE, "b"), 4),
        (volume("v"), 14),
        (volume("v") | {"metadata": {"name": "v", "labels": {ZONE: "a__c"}}}, 10),
    ],
)
def test_replicas_go_where_their_volume_can_be_reached(found, expected):
    assert fits([*NODES, claim("data", "v"), found], USING) == expected


def test_a_claim_that_lost_its_volume_serves_nobody():
    assert fits([*NODES, claim("data", "v") | {"status": {"phase": "Lost"}}], USING) == 0


def test_read_write_once_pod_serves_one_pod():
    objects = [*NODES, claim("data", "v", mode="ReadWriteOncePod"), volume("v")]
    assert fits(objects, USING) == 1
    assert fits([*objects, pod("a", volumes=mounting("data"))], USING) == 0


def test_replicas_follow_a_volume_that_is_made_for_the_first_of_them():
    objects = [*NODES, *DRIVERS, claim("data"), b.storage_class(zones="bc")]
    assert fits(objects, USING) == (4, "order")


def test_a_shared_volume_takes_one_attachment_unless_it_is_attached_already():
    objects = [*NODES, *(b.csi_node(name, 1) for name in "abc")]
    for name, on in (("data", "a"), ("other", "b")):
        objects += [claim(name, name), volume(name), pod(on, volumes=mounting(name))]
    assert fits(objects, USING) == 2 + 8


def test_each_replica_of_a_stateful_set_takes_an_attachment():
    spec = {"attacher": b.DRIVER, "nodeName": "c", "source": {"persistentVolumeName": "idle"}}
    objects = [*NODES, *(b.csi_node(name, 3) for name in "abc"), b.storage_class()]
    assert fits(objects, **STATEFUL) == 2 + 3 + 3
    attached = [volume("idle"), b.thing("VolumeAttachment", "x", spec=spec)]
    assert fits(objects + attached, **STATEFUL) == 2 + 3 + 2


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        ([b.storage_class(zones="ab")], 6),
        ([b.storage_class(zones="bc", mode="Immediate")], (4, "order")),
        ([b.storage_class(), b.quota({"requests.storage": "5Gi"})], 5),
        (
            [
                b.storage_class(),
                b.quota({"fast.storageclass.storage.k8s.io/persistentvolumeclaims": 3}),
            ],
            3,
        ),
        (
            [
                b.storage_class(),
                b.limit_range(type="PersistentVolumeClaim", max={"storage": "1Mi"}),
            ],
            0,
        ),
        ([], (14, "missing-object")),
    ],
)
def test_claim_templates(found, expected):
    assert fits(NODES + DRIVERS + found, **STATEFUL) == expected


def test_an_ephemeral_volume_with_no_class_gets_the_default_one():
    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    volumes = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}]
    objects = [*NODES, b.storage_class(zones="b", annotations=default)]
    assert fits(objects, template(volumes=volumes)) == 4


def test_local_volumes_must_be_free_and_on_a_node_with_room():
    disks = [volume(f"v{n}", HOST, on) for n, on in enumerate("aaab")]
    taken = volume("taken", HOST, "c", claimRef={"namespace": "default", "name": "x"})
    by_hand = b.storage_class(provisioner="kubernetes.io/no-provisioner")
    assert fits([*NODES, *disks, taken, by_hand], **STATEFUL) == 2 + 1


def test_a_stateful_set_stops_at_the_replica_whose_old_volume_is_in_a_full_zone():
    objects = [*NODES, b.storage_class(), pod("a", 2)]
    for ordinal, zone in enumerate("ba"):
        objects += [claim(f"data-web-{ordinal}", zone), volume(zone, ZONE, zone)]
    assert fits(objects, **STATEFUL) == (1, "kept-claims")


BY_HAND = b.storage_class(provisioner="kubernetes.io/no-provisioner")


def set_aside(name, on, for_claim, phase):
    made = volume(name, HOST, on, claimRef={"namespace": "default", "name": for_claim})
    return made | {"status": {"phase": phase}}


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (
            [set_aside("v", "a", "data-web-0", "Bound"), claim("data-web-0", "v")],
            (2, "kept-claims"),
        ),
        ([set_aside("v", "a", "data-web-0", "Available")], (2, "kept-claims")),
        ([set_aside("v", "a", "data-web-0", "Released")], 1),
    ],
)
def test_a_local_volume_that_waits_for_the_next_replica_is_room_for_it(found, expected):
    assert fits([*NODES, BY_HAND, volume("free", HOST, "b"), *found], **STATEFUL) == expected


def test_a_stateful_set_fills_the_gap_in_its_ordinals_first():
    second = b.owned("StatefulSet", **{"statefulset.kubernetes.io/pod-name": "web-1"})
    objects = [*NODES, b.storage_class(), pod("a", 2), pod("b", 1, meta=second)]
    for ordinal, zone in enumerate("ab"):
        objects += [claim(f"data-web-{ordinal}", zone), volume(zone, ZONE, zone)]
    assert fits(objects, **STATEFUL) == (0, "kept-claims")


def test_a_volume_that_two_nodes_reach_may_go_to_the_one_that_has_its_own():
    objects = [node("a", 1), node("b", 1), BY_HAND, volume("local", HOST, "a"), volume("any")]
    assert fits(objects, **STATEFUL) == (1, "order")


def test_an_in_tree_class_is_held_to_the_limit_of_its_csi_driver():
    drivers = [b.csi_node(name, 3, "ebs.csi.aws.com") for name in "abc"]
    objects = [*NODES, *drivers, b.storage_class(provisioner="kubernetes.io/aws-ebs")]
    assert fits(objects, **STATEFUL) == 2 + 3 + 3


@pytest.mark.parametrize(("attributes", "expected"), [("gold", 2), ("silver", 14), (None, 14)])
def test_a_quota_may_cover_the_claims_of_one_attributes_class(attributes, expected):
    scope = {"scopeName": "VolumeAttributesClass", "operator": "In", "values": ["gold"]}
    found = b.quota({"requests.storage": "2Gi"}, scopeSelector={"matchExpressions": [scope]})
    tuned = claim("data")
    tuned["spec"]["volumeAttributesClassName"] = attributes
    assert fits([*NODES, b.storage_class(), found], claims=[tuned]) == expected
