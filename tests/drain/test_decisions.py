from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from restow.drain.budgets import deadlock, never_allows
from restow.drain.checks import CheckResult, grace_left, judge
from restow.drain.disks import Disk, attachment_name, held_by
from restow.drain.options import Options
from restow.drain.plan import PodPlan, in_order
from restow.drain.views import DisruptionBudget, Node, Pod
from restow.model.meta import timestamp
from restow.model.view import convert

NOW = datetime(2030, 1, 1, tzinfo=UTC).timestamp()
SCRATCH = [{"name": "scratch", "emptyDir": {}}]


def pod(name="p", owner="apps/v1 ReplicaSet", phase="Running", deleted=None, mirror=False, **spec):
    version, _, kind = owner.partition(" ")
    metadata = {
        "name": name,
        "ownerReferences": [{"apiVersion": version, "kind": kind, "controller": bool(owner)}],
        "deletionTimestamp": None if deleted is None else timestamp(NOW + deleted),
        "annotations": {"kubernetes.io/config.mirror": "x"} if mirror else {},
    }
    return convert({"metadata": metadata, "spec": spec, "status": {"phase": phase}}, Pod)


def budget(status=None, **spec):
    status = {"observedGeneration": 1, "expectedPods": 3, "desiredHealthy": 2} | (status or {})
    tree = {"metadata": {"name": "b", "generation": 1}, "spec": {"selector": {}} | spec}
    return convert(tree | {"status": status}, DisruptionBudget)


@pytest.mark.parametrize(
    ("judged", "options", "action"),
    [
        (pod(), {}, "evict"),
        (pod(owner=""), {}, "refuse"),
        (pod(owner=""), {"force": True}, "evict"),
        (pod(owner="", mirror=True), {}, "ignore"),
        (pod(volumes=SCRATCH), {"force": True}, "refuse"),
        (pod(volumes=SCRATCH), {"delete_emptydir_data": True}, "evict"),
        (pod(owner="", volumes=SCRATCH, phase="Failed"), {}, "evict"),
        (pod(owner="apps/v1 DaemonSet"), {"force": True}, "refuse"),
        (pod(owner="apps/v1 DaemonSet", volumes=SCRATCH), {"ignore_daemonsets": True}, "ignore"),
        (pod(owner="apps/v1 DaemonSet", phase="Succeeded"), {}, "evict"),
        (pod(owner="", deleted=-61), {"skip_wait_for_delete_timeout": 60}, "ignore"),
        (pod(deleted=-59), {"skip_wait_for_delete_timeout": 60}, "evict"),
        (pod(deleted=-3600), {}, "evict"),
    ],
)
def test_the_safety_checks(judged, options, action):
    assert judge(judged, Options(**options), NOW).action == action


def test_the_pod_of_a_deleted_daemon_set_needs_force():
    orphan = pod(owner="apps/v1 DaemonSet")

    assert judge(orphan, Options(ignore_daemonsets=True), NOW, orphaned=True) == CheckResult(
        "refuse", "its DaemonSet is gone (pass --force)"
    )
    assert judge(orphan, Options(force=True), NOW, orphaned=True).action == "evict"


@pytest.mark.parametrize(
    ("deleted", "flag", "seconds"), [(None, -1, 45), (None, 0, 0), (10, 99, 10), (-10, -1, 0)]
)
def test_the_grace_that_is_left(deleted, flag, seconds):
    stopping = pod(deleted=deleted, terminationGracePeriodSeconds=45)

    assert grace_left(stopping, Options(grace_period=flag), NOW) == seconds


@pytest.mark.parametrize(
    ("judged", "cause"),
    [
        (budget(maxUnavailable=1), ""),
        (budget({"currentHealthy": 0}, minAvailable=2), ""),
        (budget(maxUnavailable=0), "maxUnavailable is 0"),
        (budget(minAvailable="100%"), "minAvailable is 100%"),
        (budget({"desiredHealthy": 3}, minAvailable="90%"), "it needs 3 healthy pods of 3"),
        (budget({"desiredHealthy": 3, "observedGeneration": 0}, minAvailable=1), ""),
    ],
)
def test_a_budget_is_hopeless_only_if_healthy_pods_would_not_satisfy_it(judged, cause):
    assert never_allows([judged]).partition(": ")[2] == cause


@pytest.mark.parametrize(
    ("node", "claim", "exclusive", "expected"),
    [
        ("new", "data", True, True),
        ("", "data", True, True),
        ("old", "data", True, False),
        ("new", "other", True, False),
        ("new", "data", False, False),
    ],
)
def test_a_deadlock_needs_a_peer_elsewhere_that_waits_for_this_disk(
    node, claim, exclusive, expected
):
    peer = pod(nodeName=node, volumes=[{"persistentVolumeClaim": {"claimName": claim}}])
    disks = [Disk("csi-1", "pv", "data", exclusive)]

    assert bool(deadlock(pod(nodeName="old"), disks, budget(), [peer])) == expected


def test_a_disk_is_held_while_the_node_has_it_attached_or_in_use():
    status = {
        "volumesAttached": [{"name": "kubernetes.io/csi/d^a"}, {"name": "kubernetes.io/fc/x"}],
        "volumesInUse": ["kubernetes.io/csi/d^b^c"],
    }

    held = held_by(convert({"metadata": {"name": "n"}, "status": status}, Node), [])

    assert held == {attachment_name("d", "a", "n"): "a", attachment_name("d", "b^c", "n"): "b^c"}


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from(["", "x", "y", "z"])), max_size=12))
def test_the_queue_is_by_priority_and_keeps_equals_that_share_a_disk_together(pods):
    entries = [
        PodPlan(
            pod(f"p{n}", priority=priority), CheckResult("evict"), (Disk(disk, disk),) * bool(disk)
        )
        for n, (priority, disk) in enumerate(pods)
    ]

    ordered = in_order(entries)

    queue = [(entry.pod.spec.priority, entry.disks) for entry in ordered if entry.queued]
    assert [priority for priority, _ in queue] == sorted(
        (p for p, disk in pods if disk), reverse=True
    )
    assert queue == sorted(queue, key=queue.index)
    assert ordered == in_order(entries[::-1])
