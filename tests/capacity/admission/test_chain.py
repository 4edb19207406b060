"""Quotas, limit ranges, runtime classes, webhooks and what running pods reveal."""

import pytest

from restow.model.errors import InputError
from tests.capacity import builders as b
from tests.capacity.builders import container, fits, limit_range, node, pod, quota, template, thing

ROOMY = [node("a", 60)]
LIMITED = template(containers=[container(cpu=1, limits={"cpu": 2})])


@pytest.mark.parametrize(
    ("found", "ours", "expected"),
    [
        (quota({"cpu": 10}, {"cpu": "2500m"}), template(), 7),
        (quota({"requests.cpu": 1}, {"requests.cpu": 5}), template(), 0),
        (quota({"limits.cpu": 10}), LIMITED, 5),
        (quota({"limits.cpu": 10}), template(), 0),
        (quota({"limits.cpu": 10}), template(resources={"limits": {"cpu": 5}}), 2),
        (quota({"count/pods": 3, "services": 0, "requests.example.test/gpu": 0}), template(), 3),
        (quota({"pods": 3}, namespace="theirs"), template(), 60),
        (quota({"pods": 3}, scopes=["BestEffort"]), template(), 60),
        (quota({"pods": 3}, scopes=["BestEffort"]), template(None), 3),
        (quota({"pods": 3}, scopes=["Terminating"]), template(activeDeadlineSeconds=5), 3),
        (quota({"pods": 3}, scopes=["NotTerminating", "BestEffort"]), template(), 60),
        (
            quota({"pods": 3}, scopes=["CrossNamespacePodAffinity"]),
            template(affinity=b.away(b.term("db", namespaceSelector={}))),
            3,
        ),
    ],
)
def test_quota(found, ours, expected):
    assert fits([*ROOMY, found], ours) == expected


def test_the_default_priority_class_brings_its_quota():
    scope = {"scopeName": "PriorityClass", "operator": "In", "values": ["usual"]}
    objects = [*ROOMY, quota({"pods": 3}, scopeSelector={"matchExpressions": [scope]})]
    assert fits(objects) == 60
    assert fits([*objects, thing("PriorityClass", "usual", globalDefault=True)]) == 3


def test_a_quota_with_no_status_yet_is_charged_for_the_pods_there_are():
    assert fits([*ROOMY, pod("a", 3), quota({"cpu": 10}) | {"status": {}}]) == 7


def test_a_request_that_does_not_tell_its_limits_is_not_refused_for_lacking_them():
    objects = [*ROOMY, quota({"limits.cpu": 10})]
    assert fits(objects, requests_only=True) == (10, "requests-only")


@pytest.mark.parametrize(
    ("item", "ours", "expected"),
    [
        ({"defaultRequest": {"cpu": 2}}, template(None), 30),
        ({"default": {"cpu": 3}}, template(None), 20),
        ({"max": {"cpu": 4}}, template(None), 15),
        ({"default": {"cpu": 3}}, template(4), 0),
        ({"defaultRequest": {"cpu": 2}}, template(containers=[container(limits={"cpu": 5})]), 12),
        ({"min": {"cpu": 2}}, template(1), 0),
        ({"maxLimitRequestRatio": {"cpu": "1.5"}}, LIMITED, 0),
        ({"maxLimitRequestRatio": {"cpu": "2"}}, LIMITED, 60),
        ({"type": "Pod", "max": {"cpu": 1}}, LIMITED, 0),
    ],
)
def test_limit_range(item, ours, expected):
    assert fits([*ROOMY, limit_range(**item)], ours) == expected


def test_of_two_defaults_the_larger_is_taken():
    ranges = [limit_range(f"r{cpu}", defaultRequest={"cpu": cpu}) for cpu in (2, 3)]
    assert fits(ROOMY + ranges, template(None)) == (20, "limit-ranges")
    assert fits(ROOMY + ranges, template(1)) == 60


def test_a_runtime_class_adds_overhead_and_a_selector():
    scheduling = {"nodeSelector": {b.ZONE: "b"}}
    found = thing("RuntimeClass", "vm", overhead={"podFixed": {"cpu": 1}}, scheduling=scheduling)
    objects = [node("a", 4, "a"), node("b", 6, "b"), found]
    assert fits(objects, template(runtimeClassName="vm")) == 3
    assert fits(objects, template(runtimeClassName="vm", nodeSelector={b.ZONE: "a"})) == 0


def test_objects_that_are_still_to_come_are_not_a_lack_of_room():
    assert fits(ROOMY, namespace="coming") == 60
    classes = [*ROOMY, thing("PriorityClass", "system-node-critical")]
    assert fits(classes, template(priorityClassName="coming")) == (60, "missing-object")
    assert fits(ROOMY, template(runtimeClassName="coming")) == (60, "missing-object")
    assert fits(ROOMY, template(volumes=b.mounting("coming"))) == (60, "missing-object")


def test_a_namespace_that_is_being_deleted_takes_no_pods():
    leaving = thing("Namespace", "default", meta={"deletionTimestamp": "2030-01-01T00:00:00Z"})
    assert fits([*ROOMY, leaving]) == 0


def webhook(resource="pods", **fields):
    rule = {"operations": ["CREATE"], "apiGroups": [""], "resources": [resource]}
    hooks = [{"name": "inject.example.test", "rules": [rule], **fields}]
    return thing("MutatingWebhookConfiguration", "mesh", webhooks=hooks)


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (webhook(), (60, "webhook")),
        (webhook("*"), (60, "webhook")),
        (webhook("pods/exec"), 60),
        (webhook(namespaceSelector={"matchLabels": {"mesh": "on"}}), 60),
        (webhook(objectSelector={"matchLabels": {"app": "db"}}), 60),
    ],
)
def test_a_webhook_that_matches_leaves_a_doubt(found, expected):
    assert fits([*ROOMY, found]) == expected


def running(cpu, *more, on="elsewhere", **meta):
    return pod(on, containers=[container(cpu=cpu), *more], meta=b.owned(**meta))


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        ([running(1, container("proxy", 1)), webhook()], 30),
        ([running(1, container("proxy", 1))], (30, "running-pods")),
        ([running(1, container("proxy", 1), name="other")], 60),
        ([running(1), running(1, container("proxy", 1))], (30, "running-pods")),
        ([running(4, container("proxy", 1), revision="old")], (30, "running-pods")),
        ([running(4, revision="old")], 60),
        ([running(4), webhook()], (15, "running-pods")),
        ([running(100, on=None), running(1), webhook()], 60),
        ([running(100, on=None), webhook()], (60, "running-pods")),
    ],
)
def test_the_workloads_pods_show_what_is_added_to_its_template(found, expected):
    assert fits(ROOMY + found) == expected


def policy(actions=("Deny",), resource="pods", **match):
    rule = {"operations": ["CREATE"], "apiGroups": [""], "resources": [resource]}
    binding = {"policyName": "p", "validationActions": actions, "matchResources": match}
    return [
        thing(
            "ValidatingAdmissionPolicy", "p", spec={"matchConstraints": {"resourceRules": [rule]}}
        ),
        thing("ValidatingAdmissionPolicyBinding", "b", spec=binding),
    ]


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        ([webhook() | {"kind": "ValidatingWebhookConfiguration"}], (60, "policy")),
        ([webhook("services") | {"kind": "ValidatingWebhookConfiguration"}], 60),
        (policy(), (60, "policy")),
        (policy()[:1], 60),
        (policy(["Warn"]), 60),
        (policy(resource="services"), 60),
        (policy(namespaceSelector={"matchLabels": {"strict": "yes"}}), 60),
        (policy(excludeResourceRules=webhook()["webhooks"][0]["rules"]), 60),
        ([*policy(), running(1)], 60),
    ],
)
def test_a_policy_that_may_refuse_the_pod_leaves_a_doubt_until_one_has_passed(found, expected):
    assert fits(ROOMY + found) == expected


def test_a_webhook_or_an_operator_may_add_what_pod_security_needs_but_lifts_no_bar():
    strict = {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
    objects = [*ROOMY, thing("Namespace", "default", meta=strict)]
    assert fits(objects) == 0
    assert fits(objects, owner=b.Owner("RayCluster", "web")) == (60, "pod-security")
    assert fits([*objects, webhook()]) == (60, "pod-security", "webhook")
    assert fits([*objects, webhook()], template(hostNetwork=True)) == (0, "webhook")
    assert fits(objects, requests_only=True) == (60, "requests-only")


def test_a_namespaces_node_selector_is_taken_to_be_enforced():
    meta = {"annotations": {"scheduler.alpha.kubernetes.io/node-selector": f"{b.ZONE}=b"}}
    objects = [node("a", 2, "a"), node("b", 3, "b"), thing("Namespace", "default", meta=meta)]
    assert fits(objects) == (3, "namespace-selector")
    assert fits(objects, template(nodeSelector={b.ZONE: "a"})) == (0, "namespace-selector")
    assert fits(objects, template(nodeSelector={b.ZONE: "b"})) == 3


def test_a_template_with_absurdly_many_rules_is_refused():
    with pytest.raises(InputError, match="more than 1024 resources, selectors"):
        fits(ROOMY, template(nodeSelector={f"key-{n}": "" for n in range(1025)}))


def test_a_misspelt_toleration_is_named():
    with pytest.raises(InputError, match=r"tolerations\[0\].operator: .equals. is not Equal"):
        fits(ROOMY, template(tolerations=[{"key": "gpu", "operator": "equals"}]))
