import math
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from restow.model.binding import Binding
from restow.model.cluster import Cluster
from restow.model.meta import timestamp
from restow.model.policy import TaintPolicy
from restow.model.state import State, write_state
from restow.model.taints import Toleration
from restow.model.view import convert
from restow.policy.eviction import (
    EvictionContext,
    decide_eviction,
    eviction_time,
    most_unreachable,
    wanted_taints,
)
from restow.policy.shares import completions_of, may_shrink

DRAIN = {"key": "drain", "effect": "NoExecute", "timeAdded": timestamp(100)}


def cluster(*taints, ready="True"):
    status = {"conditions": [{"type": "Ready", "status": ready}]}
    return convert({"spec": {"taints": taints}, "status": status}, Cluster)


def binding(shares, scheduled=True, task=None, state="", replicas=4, strategy="Divided"):
    tasks = [] if task is None else [{"fromCluster": "m1", "reason": "TaintUntolerated"} | task]
    spec = {
        "replicas": replicas,
        "clusters": [{"name": name, "replicas": share} for name, share in shares.items()],
        "placement": {"replicaScheduling": {"replicaSchedulingType": strategy}},
        "gracefulEvictionTasks": tasks,
    }
    metadata = {"generation": 2, "annotations": {"restow.dev/state": state}}
    status = {"schedulerObservedGeneration": 2 if scheduled else 1}
    return convert({"metadata": metadata, "spec": spec, "status": status}, Binding)


@pytest.mark.parametrize(
    ("taint", "tolerations", "expected"),
    [
        (DRAIN, [], 0),
        (DRAIN, [Toleration("other", "Exists")], 0),
        (DRAIN, [Toleration("drain", "Exists")], math.inf),
        (DRAIN, [Toleration("drain", "Exists", toleration_seconds=30)], 131),
        (DRAIN | {"effect": "NoSchedule"}, [], math.inf),
    ],
)
def test_a_workload_leaves_when_its_toleration_ends(taint, tolerations, expected):
    assert eviction_time(cluster(taint), tolerations)[0] == expected


@pytest.mark.parametrize(
    ("bound", "healthy", "ends"),
    [
        (binding({"m2": 4}, task={}), ["m2"], True),
        (binding({"m2": 4}, task={}), [], False),
        (binding({"m2": 4}, scheduled=False, task={}), ["m2"], False),
        (binding({"m2": 1}, task={}), ["m2"], False),
        (binding({}, task={}), [], False),
        (binding({"m2": 4}, task={"suppressDeletion": True}), ["m2"], False),
        (binding({}, task={"suppressDeletion": False}), [], True),
        (binding({}, task={"creationTimestamp": timestamp(0)}), [], False),
        (binding({}, task={"creationTimestamp": timestamp(0), "gracePeriodSeconds": 60}), [], True),
        (binding({"m2": 4}, task={"purgeMode": "Directly"}), ["m2"], False),
    ],
)
def test_the_old_copy_goes_only_when_every_replica_is_healthy_elsewhere(bound, healthy, ends):
    situation = EvictionContext({"m1": cluster(DRAIN), "m2": cluster()}, 100_000, healthy)

    assert decide_eviction(bound, situation).end == ({"m1"} if ends else set())


DIRECTLY = {"purgeMode": "Directly"}
RECENT, OLD = {"creationTimestamp": timestamp(900)}, {"creationTimestamp": timestamp(100)}


@pytest.mark.parametrize(
    ("bound", "info", "expected"),
    [
        (binding({"m2": 1}, task={}), {}, "undo"),
        (binding({"m2": 4}, task={}), {"healthy": ["m2"]}, "end"),
        (binding({"m2": 4}, task=RECENT), {}, "wait"),
        (binding({"m2": 4}, task=OLD), {}, "undo"),
        (binding({"m2": 4}, task=RECENT, strategy="Duplicated"), {}, "undo"),
        (binding({"m2": 0}, False, RECENT, replicas=0), {"healthy": ["m2"]}, "undo"),
        (binding({"m2": 0}, task=RECENT, replicas=0), {"is_passive": True}, "undo"),
        (binding({"m2": 4}, task=DIRECTLY | OLD, strategy="Duplicated"), {}, "wait"),
        (binding({"m2": 1}, task=DIRECTLY | OLD), {}, "wait"),
        (binding({"m2": 1}, task=DIRECTLY), {"vacated": ["m1"]}, "undo"),
        (binding({"m2": 4}, task=DIRECTLY, strategy="Duplicated"), {"vacated": ["m1"]}, "end"),
        (binding({"m2": 0}, task=DIRECTLY, replicas=0), {"is_passive": True}, "undo"),
    ],
)
def test_what_becomes_of_an_eviction_whose_taint_has_gone(bound, info, expected):
    eviction = decide_eviction(
        bound, EvictionContext({"m1": cluster(), "m2": cluster()}, 1000, **info)
    )

    assert ("undo" if eviction.undo else "end" if eviction.end else "wait") == expected


def test_an_eviction_does_not_end_on_the_strength_of_a_member_that_is_being_left_too():
    situation = EvictionContext({"m1": cluster(DRAIN), "m2": cluster(DRAIN)}, 200, ["m2"])

    eviction = decide_eviction(binding({"m2": 4}, task={}), situation)

    assert (eviction.start, eviction.end) == ({"m2": "drain:NoExecute"}, set())


@pytest.mark.parametrize(
    ("down", "members", "expected"),
    [(0, 0, False), (1, 1, True), (1, 2, False), (2, 3, True), (2, 4, False)],
)
def test_most_means_more_than_half(down, members, expected):
    assert most_unreachable(down, members) == expected


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        (cluster(ready="False"), [("drain", 500)]),
        (cluster(DRAIN, ready="False"), [("drain", 100)]),
        (cluster(DRAIN, ready="Unknown"), [("drain", 100)]),
        (cluster(DRAIN, {"key": "own", "effect": "NoExecute"}), [("own", 500)]),
    ],
)
def test_a_taint_policy_adds_and_removes_only_its_own_taints(before, expected):
    def ready(status):
        return [{"conditionType": "Ready", "operator": "In", "statusValues": [status]}]

    spec = {
        "addOnConditions": ready("False"),
        "removeOnConditions": ready("True"),
        "taints": [DRAIN],
    }

    taints = wanted_taints(
        before, [convert({"spec": spec}, TaintPolicy)], datetime.fromtimestamp(500, UTC)
    )

    assert [(taint.key, taint.time_added.timestamp()) for taint in taints] == expected


@pytest.mark.parametrize(
    ("bound", "expected"),
    [
        (binding({}), True),
        (binding({"m1": 3, "m2": 1}, scheduled=False), True),
        (binding({"m1": 3}, scheduled=False, state=write_state(State(gaps={"m1": 1}))), True),
        (binding({"m1": 3}, scheduled=False), False),
        (binding({"m1": 0}, scheduled=False), False),
        (binding({}, scheduled=False), False),
    ],
)
def test_a_lower_share_counts_once_the_replicas_are_accounted_for(bound, expected):
    assert may_shrink(bound) == expected


@given(st.dictionaries(st.sampled_from("abcd"), st.integers(1, 9), min_size=1), st.integers(0, 99))
def test_completions_add_up_and_give_every_running_pod_some_work(shares, more):
    completions = sum(shares.values()) + more

    parts = {name: completions_of(name, shares, completions) for name in shares}

    assert sum(parts.values()) == completions
    assert all(parts[name] >= share for name, share in shares.items())
