import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from restow.model.errors import InputError
from restow.model.policy import Policy
from restow.policy.bindings import ReplicaDemand, bind, binding_name
from restow.policy.ownership import Preemption
from restow.policy.reading import read_policy
from restow.policy.selection import Selectable
from restow.policy.support import unsupported
from tests.policy.builders import BY_NAME, DEPLOYMENT, policy, policy_tree, web


def test_a_binding_has_the_defaults_of_karmadas_webhook():
    placement = {
        "replicaScheduling": {},
        "spreadConstraints": [{}, {"spreadByLabel": "rack", "minGroups": 2}],
        "workloadAffinity": {"antiAffinity": {"groupByLabelKey": "app"}},
    }

    binding = bind(
        web(), policy("a", placement=placement), ReplicaDemand(3, {"resourceRequest": {"cpu": "1"}})
    )

    assert binding["metadata"]["name"] == "web-deployment"
    assert binding["spec"] == {
        "resource": DEPLOYMENT | {"namespace": "shop", "name": "web"},
        "replicas": 3,
        "replicaRequirements": {"resourceRequest": {"cpu": "1"}, "namespace": "shop"},
        "schedulerName": "default-scheduler",
        "conflictResolution": "Abort",
        "workloadAffinityGroups": {"antiAffinityGroup": "app=web"},
        "placement": placement
        | {
            "replicaScheduling": {
                "replicaSchedulingType": "Divided",
                "replicaDivisionPreference": "Weighted",
            },
            "spreadConstraints": [
                {"spreadByField": "cluster", "minGroups": 1},
                {"spreadByLabel": "rack", "minGroups": 2},
            ],
        },
    }


def test_a_hand_over_keeps_what_others_wrote_and_drops_what_the_old_policy_said():
    old = bind(
        web(), policy("old", propagateDeps=True, suspension={"dispatching": True}), ReplicaDemand(3)
    )
    old["spec"]["clusters"] = [{"name": "m1", "replicas": 3}]
    old["spec"]["suspension"]["scheduling"] = True
    old["metadata"]["annotations"]["restow.dev/state"] = "{}"

    new = bind(web(), policy("new", namespace=""), ReplicaDemand(3), old)

    assert new["spec"]["clusters"] == [{"name": "m1", "replicas": 3}]
    assert new["spec"]["suspension"] == {"scheduling": True}
    assert "propagateDeps" not in new["spec"]
    assert new["metadata"]["annotations"] == {
        "restow.dev/state": "{}",
        "clusterpropagationpolicy.karmada.io/name": "new",
    }


def test_a_binding_has_karmadas_name():
    role = Selectable("rbac.authorization.k8s.io/v1", "ClusterRole", "", "system:View")

    assert binding_name(role) == "system.view-clusterrole"


@given(st.text(min_size=1, max_size=300), st.booleans())
def test_any_resource_gets_a_valid_name_that_another_group_cannot_take(name, taken):
    ours, theirs = (Selectable(f"{group}/v1", "Widget", "shop", name) for group in "ab")

    chosen = binding_name(ours, taken=taken)

    assert len(chosen) <= 253
    assert all(re.fullmatch("[a-z0-9]([-a-z0-9]*[a-z0-9])?", part) for part in chosen.split("."))
    assert chosen != binding_name(theirs, taken=True)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"placement": {"clusterAfinity": {}}}, "unknown field 'spec.placement.clusterAfinity'"),
        ({"selector": BY_NAME | {"nmae": "a"}}, "unknown field 'spec.resourceSelectors[0].nmae'"),
        ({"selector": BY_NAME | {"namespace": "bank"}}, "spec.resourceSelectors[0].namespace: a"),
        ({"preemption": "always"}, "spec.preemption: 'always' is not Always or Never"),
        ({"selector": []}, "spec.resourceSelectors: missing"),
    ],
)
def test_a_bad_policy_has_a_fault_that_names_the_field(spec, cause):
    raw = json.dumps(policy_tree("a", **spec)).encode()

    assert read_policy(raw, Policy).fault.startswith(cause)


def test_a_policy_with_a_field_of_the_wrong_type_cannot_be_read():
    with pytest.raises(InputError, match=re.escape("spec.priority: Expected `int`")):
        read_policy(json.dumps(policy_tree("a", priority="high")).encode(), Policy)


@pytest.mark.parametrize(
    ("spec", "notice"),
    [
        ({"association": True}, "spec.association has no effect"),
        ({"failover": {"application": {}}}, "spec.failover.application is not supported"),
        ({"failover": {"cluster": {"statePreservation": {"rules": []}}}}, "statePreservation"),
        ({"preemption": "Always"}, "the gate PropagationPolicyPreemption is off"),
        ({"namespace": "kube-system", "selector": DEPLOYMENT}, "the hub's own objects"),
    ],
)
def test_what_will_not_take_effect_is_said(spec, notice):
    [said] = unsupported(policy("a", **spec), Preemption())

    assert notice in said
