import copy
import json

import pytest
import yaml

from restow.model.cluster import Cluster
from restow.model.errors import InputError
from restow.model.policy import OverridePolicy
from restow.model.view import convert
from restow.policy.overrides.apply import selecting
from restow.policy.selection import Selectable
from tests.policy.builders import BY_LABELS, BY_NAME, DEPLOYMENT, deployment, override

M1 = convert({"metadata": {"name": "m1", "labels": {"tier": "edge"}}}, Cluster)
DIGEST = "sha256:" + "a" * 64
CONTAINER = "/spec/template/spec/containers/0"


def overriding(name="it", namespace="shop", selectors=(), cluster=None, **overriders):
    rule = {"targetCluster": cluster or {}, "overriders": overriders}
    tree = {
        "kind": "OverridePolicy" if namespace else "ClusterOverridePolicy",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"resourceSelectors": selectors, "overrideRules": [rule]},
    }
    return convert(tree, OverridePolicy)


def overridden(tree, *policies):
    before = copy.deepcopy(tree)
    result = override(tree, selecting(Selectable.of(tree), policies), M1)
    assert tree == before
    return result


def container(tree):
    return tree["spec"]["template"]["spec"]["containers"][0]


def plain(operator, path, *value):
    return {"operator": operator, "path": path} | ({"value": value[0]} if value else {})


@pytest.mark.parametrize(
    ("image", "component", "operator", "value", "expected"),
    [
        ("web:1", "Registry", "replace", "eu.example", "eu.example/web:1"),
        ("team/web", "Registry", "add", "eu.example", "eu.example/team/web"),
        ("us.example/web:1", "Registry", "add", ":5000", "us.example:5000/web:1"),
        ("localhost/a/web:1", "Registry", "remove", "", "a/web:1"),
        ("a.example:5000/web", "Repository", "replace", "b/api", "a.example:5000/b/api"),
        ("web:1", "Repository", "add", "-arm", "web-arm:1"),
        ("web:1", "Tag", "add", "-debug", "web:1-debug"),
        ("web:1", "Tag", "replace", DIGEST, f"web@{DIGEST}"),
        (f"web@{DIGEST}", "Tag", "replace", "2", "web:2"),
        (f"web:1@{DIGEST}", "Tag", "remove", "", "web"),
        (f"web:1@{DIGEST}", "Registry", "replace", "eu.example", f"eu.example/web:1@{DIGEST}"),
    ],
)
def test_an_image_overrider_changes_one_part(image, component, operator, value, expected):
    change = {"component": component, "operator": operator, "value": value}

    result = overridden(deployment(image=image), overriding(imageOverrider=[change]))

    assert container(result)["image"] == expected


def test_a_predicate_picks_one_image():
    tree = deployment(initContainers=[{"name": "first", "image": "first:1"}])
    predicate = {"path": "/spec/template/spec/initContainers/0/image"}
    change = {"component": "Tag", "operator": "replace", "value": "2", "predicate": predicate}

    result = overridden(tree, overriding(imageOverrider=[change]))

    assert result["spec"]["template"]["spec"]["initContainers"][0]["image"] == "first:2"
    assert container(result)["image"] == "web:1"


def test_words_are_added_to_and_removed_from_the_named_container():
    def words(operator, *value, name="app"):
        return {"containerName": name, "operator": operator, "value": value}

    policy = overriding(
        commandOverrider=[words("add", "run"), words("add", "no", name="other")],
        argsOverrider=[words("add", "-a", "-b"), words("remove", "-a")],
    )

    result = container(overridden(deployment(), policy))

    assert (result["command"], result["args"]) == (["run"], ["-b"])


def test_replace_and_remove_touch_only_the_labels_that_are_there():
    policy = overriding(
        labelsOverrider=[
            {"operator": "replace", "value": {"app": "new", "absent": "x"}},
            {"operator": "remove", "value": {"missing": ""}},
        ],
        annotationsOverrider=[{"operator": "add", "value": {"a/b": "1"}}],
    )

    metadata = overridden(deployment(), policy)["metadata"]

    assert (metadata["labels"], metadata["annotations"]) == ({"app": "new"}, {"a/b": "1"})


def test_plaintext_is_a_json_patch_that_never_changes_the_policy():
    policy = overriding(
        plaintext=[
            plain("add", f"{CONTAINER}/args", ["b"]),
            plain("add", f"{CONTAINER}/args/0", "a"),
            plain("add", f"{CONTAINER}/args/-", "c"),
            plain("replace", f"{CONTAINER}/args/-1", "z"),
            plain("add", f"{CONTAINER}/resources/requests/example.com~1gpu", 1),
            plain("remove", f"{CONTAINER}/resources/requests/cpu"),
        ]
    )

    for _ in range(2):
        result = container(overridden(deployment(), policy))
        assert result["args"] == ["a", "b", "z"]
        assert result["resources"]["requests"] == {"example.com/gpu": 1}


@pytest.mark.parametrize(("format", "module"), [("json", json), ("yaml", yaml)])
def test_a_document_in_a_string_is_edited(format, module):
    text = '{"db": {"host": "a", "port": 1}}' if format == "json" else "db:\n  host: a\n  port: 1\n"
    tree = {"apiVersion": "v1", "kind": "ConfigMap", "data": {"it": text}}
    tree["metadata"] = {"namespace": "shop", "name": "settings"}
    edits = [{"subPath": "/db/host", "operator": "replace", "value": "no"}]

    result = overridden(tree, overriding(fieldOverrider=[{"fieldPath": "/data/it", format: edits}]))

    load = json.loads if module is json else yaml.safe_load
    assert load(result["data"]["it"]) == {"db": {"host": "no", "port": 1}}


def test_policies_apply_wide_first_then_by_closeness_then_by_name():
    def adding(word, namespace, *selectors):
        change = {"containerName": "app", "operator": "add", "value": [word]}
        return overriding(word, namespace, selectors, argsOverrider=[change])

    policies = [
        adding("a-name", "shop", BY_NAME),
        adding("b-labels", "shop", BY_LABELS),
        adding("d-all", "shop"),
        adding("c-kind", "shop", DEPLOYMENT),
        adding("z-wide", "", BY_NAME),
        adding("elsewhere", "bank"),
    ]

    args = container(overridden(deployment(), *policies))["args"]

    assert args == ["z-wide", "c-kind", "d-all", "b-labels", "a-name"]


def test_a_rule_for_other_members_gives_the_very_same_object():
    tree, core = deployment(), {"labelSelector": {"matchLabels": {"tier": "core"}}}

    assert overridden(tree, overriding(cluster=core, plaintext=[plain("remove", "/spec")])) is tree


@pytest.mark.parametrize(
    ("patch", "cause"),
    [
        (plain("replace", "/spec/nothing", 1), "there is no 'nothing'"),
        (plain("remove", f"{CONTAINER[:-1]}7"), "the list has no place '7'"),
        (plain("add", "/spec/replicas/x", 1), "there is no 'x'"),
        (plain("add", "/spec/paused"), "add needs a value"),
        (plain("replace", "/metadata/namespace", "kube-system"), "may not change"),
        (plain("replace", "/kind", "ClusterRoleBinding"), "may not change"),
        (plain("remove", "/metadata"), "may not change"),
        (plain("replace", "/metadata/labels", 7), "metadata: labels: Expected"),
    ],
)
def test_an_override_that_cannot_apply_names_its_policy_and_the_cause(patch, cause):
    with pytest.raises(InputError, match=f"OverridePolicy shop/it: .*{cause}"):
        overridden(deployment(), overriding(plaintext=[patch]))
