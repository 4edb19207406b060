"""restow plan says what would be wrong, and does not just say Success."""

import re

import pytest

from tests.cli.test_plan import CLUSTERS, row, running
from tests.scheduling.builders import DYNAMIC, as_karmada_left_it, binding_tree, cluster_tree, only
from tests.scheduling.manifests import deployment, policy

SETTINGS = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}, "data": {}}


def selecting(tree, placement=DYNAMIC):
    selector = {"apiVersion": tree["apiVersion"], "kind": tree["kind"]}
    return policy("p", placement, resourceSelectors=[selector])


def replacing(path, cluster="b", operator="replace"):
    change = {"path": path, "operator": operator, "value": "Never"}
    rule = {"targetCluster": {"clusterNames": [cluster]}, "overriders": {"plaintext": [change]}}
    return policy("o") | {"kind": "OverridePolicy", "spec": {"overrideRules": [rule]}}


def fleet_serving(tree):
    clusters = [cluster_tree("a", cpu=6), cluster_tree("b", cpu=3)]
    for cluster in clusters:
        served = {"groupVersion": tree["apiVersion"], "resources": [{"kind": tree["kind"]}]}
        cluster["status"]["apiEnablements"] = [served]
    return clusters


def definition(kind, plural):
    """Its count is 2 by default, and nothing says where its pods are."""
    count = {"type": "integer", "default": 2}
    spec = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {"type": "object", "properties": {"spec": spec | {"properties": {"size": count}}}}
    scale = {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}
    version = {"name": "v1", "served": True, "storage": True, "subresources": {"scale": scale}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.example.com"},
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


HERD = {"apiVersion": "example.com/v1", "kind": "Herd", "metadata": {"name": "cows"}, "spec": {}}


@pytest.mark.parametrize("tree", [deployment("web", 2), SETTINGS], ids=lambda tree: tree["kind"])
@pytest.mark.parametrize("placement", [DYNAMIC, {}], ids=["divided", "duplicated"])
def test_an_override_that_fails_is_named_with_its_cluster(plan, tree, placement):
    inputs, hub = [tree, selecting(tree, placement), replacing("/spce")], fleet_serving(tree)

    status, [planned], _ = plan(inputs, hub=hub)

    message = "OverridePolicy default/o: plaintext: '/spce': there is no 'spce'"
    assert status == 1
    assert planned["problems"] == [
        {"reason": "OverrideFails", "clusters": ["b"], "message": message}
    ]
    assert f"warning: OverrideFails in b: {message}" in plan(inputs, hub=hub, output="table")[1]


def test_an_override_policy_alone_is_tried_on_what_it_selects(plan):
    status, [planned], _ = plan([replacing("/spce", "a")], hub=running({"a": 2}))

    assert (status, planned["problems"][0]["reason"]) == (1, "OverrideFails")


CONTAINER = "/spec/template/spec/containers/0"


@pytest.mark.parametrize(
    ("operator", "path", "fails"),
    [
        ("replace", f"{CONTAINER}/imagePullPolicy", False),
        ("replace", f"{CONTAINER}/livenessProbe/httpGet/scheme", False),
        ("replace", f"{CONTAINER}/ports/0/protocol", False),
        ("add", "/metadata/annotations/note", False),
        ("add", "/spec/template/spec/securityContext/supplementalGroupsPolicy", False),
        ("add", f"{CONTAINER}/securityContext/procMount", True),
        ("add", "/spec/template/metadata/annotations/note", True),
        ("replace", "/spec/strategy/typo", True),
    ],
)
def test_an_override_may_name_what_the_hub_would_default(plan, operator, path, fails):
    web, override = deployment("web", 3), replacing(path, operator=operator)
    probe = {"livenessProbe": {"httpGet": {"port": 80}}, "ports": [{"containerPort": 80}]}
    web["spec"]["template"]["spec"]["containers"][0] |= probe

    status, rows, _ = plan([web, policy("p"), override])

    assert (status, rows == [row("web", a=2, b=1)]) == (int(fails), not fails)


def test_an_override_of_a_kind_with_unknown_defaults_is_only_a_warning(plan):
    inputs = [HERD, selecting(HERD), replacing("/spec/size")]

    status, _, errors = plan(inputs, hub=fleet_serving(HERD))

    assert status == 0
    assert "the override of '/spec/size' fails, unless the hub gives that field a default" in errors


@pytest.mark.parametrize("where", ["files", "snapshot"])
def test_a_count_comes_from_the_crds_default_and_unknown_pods_are_a_warning(plan, where):
    inputs, hub = [HERD, selecting(HERD)], fleet_serving(HERD)
    (inputs if where == "files" else hub).append(definition("Herd", "herds"))

    status, [planned], _ = plan(inputs, hub=hub)

    assert (status, planned["reason"], sum(planned["clusters"].values())) == (0, "Success", 2)
    [problem] = planned["problems"]
    assert problem["reason"] == "Unsized"
    assert problem["message"].startswith("it cannot be sized: this Herd has no pod template")


def test_what_is_wrong_on_the_hub_now_is_shown_apart(plan):
    hub = running({"a": 2})
    hub[len(CLUSTERS)]["status"]["aggregatedStatus"] = [
        {"clusterName": "a", "applied": True, "health": "Unhealthy", "status": {}}
    ]

    status, [planned], _ = plan([deployment("web", 2)], hub=hub)

    assert (status, "problems" in planned) == (0, False)
    assert planned["presentProblems"] == [
        {"reason": "Unhealthy", "clusters": ["a"], "message": "0 of 2 replicas are available"}
    ]


def job_of(name, count, **spec):
    tree = deployment(name, count) | {"apiVersion": "batch/v1", "kind": "Job"}
    spec |= {"completions": count, "parallelism": count, "template": tree["spec"]["template"]}
    return tree | {"spec": spec}


@pytest.mark.parametrize(
    ("status", "expected"), [({"active": 2}, {"a": 2}), ({"active": 0}, {"b": 2})]
)
def test_a_job_is_planned_to_move_only_if_it_has_not_started(plan, status, expected):
    job = job_of("web", 2)
    bound = as_karmada_left_it(binding_tree(2, DYNAMIC | only("a"), {"a": 2}, kind="Job"))
    bound["spec"]["resource"]["apiVersion"] = "batch/v1"
    bound["status"]["aggregatedStatus"] = [{"clusterName": "a", "applied": True, "status": status}]
    inputs = [job, selecting(job, DYNAMIC | only("b"))]

    assert plan(inputs, hub=[*fleet_serving(job), bound])[1][0]["clusters"] == expected


def test_suspended_work_holds_no_room(plan):
    jobs = [job_of("later", 9, suspend=True), job_of("now", 9)]

    status, rows, _ = plan([*jobs, selecting(jobs[0])], hub=fleet_serving(jobs[0]))

    assert (status, rows[1]["clusters"]) == (0, {"a": 6, "b": 3})


def test_an_indexed_job_is_planned_into_one_cluster(plan):
    job = job_of("web", 4, completionMode="Indexed")

    _, [planned], _ = plan([job, selecting(job)], hub=fleet_serving(job))

    assert (planned["reason"], planned["clusters"]) == ("Success", {"a": 4})


@pytest.mark.parametrize(
    ("metadata", "warning"),
    [
        ({"labels": {"restow.dev/partial": "true"}}, "has no effect as a label"),
        ({"annotations": {"restow.io/partial": "true"}}, "did you mean restow.dev/partial?"),
    ],
)
def test_a_setting_in_the_wrong_place_is_pointed_out(plan, metadata, warning):
    misplaced = policy("p")
    misplaced["metadata"] |= metadata

    assert warning in plan([deployment("web", 1), misplaced])[2]


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("kind: Deployment\nmetadata:\n\tname: web\n", "line 3: .*indent with spaces, not tabs"),
        ("```yaml\nkind: Deployment\n```\n", "line 1: .*remove the Markdown fence"),
        ("apiVersion:\u00a0v1\nkind: Pod\n", "line 2: .*replace the non-breaking space"),
    ],
)
def test_what_pasting_leaves_in_a_file_is_named(plan, tmp_path, text, hint):
    (tmp_path / "pasted.yaml").write_text(text)

    status, _, errors = plan(None, "-f", "pasted.yaml")

    assert status == 2
    assert re.search(f"pasted.yaml: {hint}", errors)
