"""What a mutating webhook does to where a pod may run, as the workload's pods show it."""

import pytest

from restow.capacity.pods.records import record_of
from tests.capacity import builders as b
from tests.capacity.admission.test_chain import webhook
from tests.capacity.builders import REQUIRED, ZONE, container, fits, node, pod, template

SPOT = {"key": "spot", "effect": "NoSchedule"}
NODES = [node("a", 8, "a"), node("b", 2, "b"), node("c", 4, "c", taints=[SPOT])]
TOLERANT = {"tolerations": [SPOT | {"operator": "Exists"}]}
BY_DEFAULT = [
    {"key": f"node.kubernetes.io/{name}", "operator": "Exists", "effect": "NoExecute"}
    | {"tolerationSeconds": 300}
    for name in ("not-ready", "unreachable")
]


def selecting(zone):
    return {"nodeSelector": {ZONE: zone}}


def requiring(**term):
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}}


def within(*zones):
    return requiring(matchExpressions=[b.expression(ZONE, "In", *zones)])


def running(on="elsewhere", kind="Deployment", tolerations=(), **spec):
    return pod(on, 1, meta=b.owned(kind), tolerations=[*tolerations, *BY_DEFAULT], **spec)


@pytest.mark.parametrize(
    ("added", "expected"),
    [
        ({}, 10),
        (selecting("b"), (2, "revision")),
        (within("b"), (2, "revision")),
        (within("a", "b"), 10),
        (selecting("c") | TOLERANT, (4, "revision")),
        (TOLERANT, (10, "revision")),
        ({"tolerations": [{"key": "unused", "operator": "Exists"}]}, 10),
        ({"affinity": b.away(b.term())}, (10, "webhook")),
        ({"affinity": b.near(b.term("db"))}, (10, "webhook")),
        ({"topologySpreadConstraints": [b.spread()]}, (10, "webhook")),
        ({"topologySpreadConstraints": [b.spread(whenUnsatisfiable="ScheduleAnyway")]}, 10),
        ({"containers": [container(cpu=1, ports=[{"hostPort": 80}])]}, (10, "webhook")),
        ({"overhead": {"cpu": 1}}, (10, "webhook")),
        ({"volumes": b.mounting("cache")}, (10, "webhook")),
        ({"schedulerName": "batch"}, (10, "webhook")),
        ({"schedulerName": "default-scheduler"}, 10),
    ],
)
def test_what_the_pods_have_beyond_the_template_is_counted_or_leaves_a_doubt(added, expected):
    assert fits([*NODES, webhook(), running(**added)]) == expected
    assert fits([*NODES, running(**added)]) == 10


@pytest.mark.parametrize(
    ("pods", "ours", "expected"),
    [
        ([running(**selecting("a"))], selecting("a"), 8),
        ([running(**selecting("b"))], selecting("a"), (8, "webhook")),
        ([running(**within("b"))], within("a"), (8, "webhook")),
        ([running()], selecting("a"), (8, "webhook")),
        ([running(), running(**selecting("a"))], selecting("a"), 8),
        ([running(**selecting("a")), running(**selecting("b"))], {}, (2, "revision")),
        ([running(None, **selecting("nowhere"))], {}, (10, "webhook")),
        ([running(), running(None, **selecting("nowhere"))], {}, (10, "webhook")),
    ],
)
def test_an_older_or_a_stuck_revision_does_not_narrow_the_template(pods, ours, expected):
    assert fits([*NODES, webhook(), *pods], template(**ours)) == expected


def test_what_a_daemon_sets_controller_adds_is_not_taken_for_a_webhooks_work():
    troubles = ("unschedulable", "disk-pressure", "memory-pressure", "pid-pressure")
    tolerations = [
        {"key": f"node.kubernetes.io/{name}", "operator": "Exists", "effect": "NoSchedule"}
        for name in troubles
    ]
    pinned = {n: requiring(matchFields=[b.expression("metadata.name", "In", n)]) for n in "ab"}
    one, other = (running(n, "DaemonSet", tolerations, **pinned[n]) for n in "ab")
    ours, owner = template(**within("a", "b")), b.Owner("DaemonSet", "web")
    assert fits([*NODES, webhook(), one], ours, owner=owner) == 1
    assert record_of(b.view(one)) == record_of(b.view(other))


def test_a_stateful_sets_own_claims_are_not_taken_for_a_webhooks_work():
    storage = [b.storage_class(), *map(b.csi_node, "abc")]
    first = running(kind="StatefulSet", volumes=b.mounting("data-web-0"))
    options = {"owner": b.Owner("StatefulSet", "web"), "claims": [b.claim("data")]}
    assert fits([*NODES, *storage, webhook(), first], **options) == 10
