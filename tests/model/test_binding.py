import json

import pytest

from restow.model.binding import CLUSTER_POLICY_NAME, POLICY_NAME, Binding
from restow.model.errors import InputError
from restow.model.meta import Key
from restow.model.settings import NEVER, Settings, read_settings
from restow.model.state import (
    NO_STATE,
    Cause,
    Change,
    Move,
    Request,
    State,
    TakenBack,
    read_state,
    write_state,
)
from restow.model.view import convert, decode
from tests.scheduling.builders import binding, binding_tree


def test_bindings_share_what_they_have_in_common():
    one, other = (decode(json.dumps(binding_tree(1, name=n)).encode(), Binding) for n in "ab")
    assert one.spec.placement is other.spec.placement
    assert one.metadata.labels is other.metadata.labels


@pytest.mark.parametrize(
    ("annotations", "policy"),
    [
        ({POLICY_NAME: "p"}, Key("default", "p")),
        ({CLUSTER_POLICY_NAME: "p"}, Key("", "p")),
        ({}, None),
    ],
)
def test_a_binding_names_its_policy(annotations, policy):
    tree = binding_tree(1)
    tree["metadata"]["annotations"] = annotations
    assert convert(tree, Binding).policy == policy


def test_a_binding_belongs_to_the_scheduler_that_it_names_if_a_policy_made_it():
    assert binding(1).belongs_to("default-scheduler")
    assert not binding(1, schedulerName="other").belongs_to("default-scheduler")
    assert not convert(binding_tree(1) | {"metadata": {}}, Binding).belongs_to("default-scheduler")


def test_negative_replicas_are_refused_by_their_field():
    with pytest.raises(InputError, match=r"spec\.replicas: Expected `int` >= 0"):
        binding(-1)


def test_a_kind_may_use_a_counts_name_for_something_else():
    members = [{"clusterName": "a", "status": {"replicas": {"head": 1}, "readyReplicas": 2}}]
    one = convert(binding_tree(1) | {"status": {"aggregatedStatus": members}}, Binding)
    counts = one.status.aggregated_status[0].status
    assert (counts.replicas, counts.ready_replicas) == (None, 2)


def test_version_1_of_the_state_reads_and_writes_as_documented():
    text = (
        '{"version":1,"changes":{"b":{"at":10.0,"before":1}},"gaps":{"a":2},"cooldowns":{"a":9.0},'
        '"move":{"cause":"Rebalance","target":{"b":4},"origin":{"a":4},"startedAt":1.0,'
        '"progressAt":2.0,"kept":{"a":3}},"request":{"cause":"StuckReplicas","limits":{"a":0}},'
        '"takenBack":{"at":3.0,"message":"why"},"rebalanced":0.0}'
    )
    state = State(
        version=1,
        changes={"b": Change(10.0, 1)},
        gaps={"a": 2},
        cooldowns={"a": 9.0},
        move=Move(Cause.REBALANCE, {"b": 4}, {"a": 4}, 1.0, 2.0, {"a": 3}),
        request=Request(Cause.STUCK, {"a": 0}),
        taken_back=TakenBack(3.0, "why"),
        rebalanced=0.0,
    )
    assert (read_state(text), write_state(state)) == (state, text)


def test_a_later_state_is_read_as_far_as_it_is_known():
    assert read_state('{"version":2,"gaps":{"a":1},"novel":true}').gaps == {"a": 1}


@pytest.mark.parametrize(
    "text", ["", "{", "[]", '{"gaps":{"a":-1}}', pytest.param("[" * 100_000, id="deep")]
)
def test_a_damaged_state_reads_as_empty(text):
    assert read_state(text) == NO_STATE


@pytest.mark.parametrize(
    ("key", "value", "settings"),
    [
        ("partial", "true", Settings(partial=True)),
        ("move-with-volumes", "True", Settings(move_with_volumes=True)),
        ("unschedulable-threshold", "1m30s", Settings(unschedulable_threshold=90)),
        ("unschedulable-threshold", "never", Settings(unschedulable_threshold=NEVER)),
        ("failback-after", "10m", Settings(failback_after=600)),
    ],
)
def test_settings_are_read_from_annotations(key, value, settings):
    assert read_settings({f"restow.dev/{key}": value}) == settings


def test_a_setting_that_cannot_be_read_moves_nothing_and_is_reported():
    settings = read_settings({"restow.dev/unschedulable-threshold": "5", "restow.dev/partial": "1"})
    assert (settings.unschedulable_threshold, settings.partial) == (NEVER, False)
    assert settings.problems == (
        "restow.dev/unschedulable-threshold: '5' is not a duration such as 500ms, 30s or 1h30m",
        'restow.dev/partial: \'1\' is neither "true" nor "false"',
    )


def test_a_misspelt_setting_is_reported_and_moves_nothing():
    settings = read_settings({"restow.dev/unschedulable-treshold": "never", "example.com/x": "y"})
    assert settings.unschedulable_threshold == NEVER
    assert settings.problems == (
        "'restow.dev/unschedulable-treshold' is no setting; "
        "did you mean restow.dev/unschedulable-threshold?",
    )


def test_an_unknown_setting_is_answered_with_those_that_there_are():
    settings = read_settings({"Restow.dev/zzz": "true"})
    assert settings.unschedulable_threshold is None
    assert "is no setting; there are restow.dev/partial, " in settings.problems[0]
