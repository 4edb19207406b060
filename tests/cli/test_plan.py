"""restow plan, from files."""

import json
import subprocess
import sys

import pytest
import yaml

from restow.model.binding import POLICY_NAME
from tests.capacity import builders as member
from tests.scheduling.builders import DYNAMIC, as_karmada_left_it, binding_tree, cluster_tree, only
from tests.scheduling.manifests import deployment, policy

CLUSTERS = [cluster_tree("a", cpu=6), cluster_tree("b", cpu=3)]


def row(name, reason="Success", **clusters):
    return {"name": f"{name}-deployment", "reason": reason, "clusters": clusters}


def running(shares, placement=DYNAMIC):
    """A hub on which the policy `old` has placed `web`."""
    bound = as_karmada_left_it(binding_tree(sum(shares.values()), placement, shares))
    claim = {POLICY_NAME: "old", "propagationpolicy.karmada.io/namespace": "default"}
    bound["metadata"]["annotations"] |= claim
    bound["status"]["aggregatedStatus"] = [{"clusterName": n, "health": "Healthy"} for n in shares]
    workload = deployment("web", sum(shares.values()))
    return [*CLUSTERS, bound, workload, policy("old", placement)]


def test_every_shared_case_gets_karmadas_answer(plan, shared):
    for line in (shared / "cases" / "placements.jsonl").read_text().splitlines():
        fleet = json.loads(line)
        inputs = [case["binding"] for case in fleet["cases"]]
        _, rows, _ = plan(inputs, "--independent", hub=fleet["clusters"])
        for case, found in zip(fleet["cases"], rows, strict=True):
            assert found["name"] == case["binding"]["metadata"]["name"]
            if case["reason"] == "Success":
                assert (found["reason"], found["clusters"]) == ("Success", case["clusters"])
            else:
                assert found["reason"] in ("NoClusterFit", "Unschedulable")


def test_a_plan_from_files_loads_no_network_library(tmp_path):
    (tmp_path / "hub.yaml").write_text(yaml.safe_dump_all(running({"a": 2})))
    arguments = ["plan", "--without=a", f"--snapshot={tmp_path / 'hub.yaml'}"]
    script = f"import sys; from restow.cli.main import main; main({arguments}); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "restow.planner.plan" in output
    assert {"aiohttp", "grpc"}.isdisjoint(output)


def test_each_input_uses_up_room_unless_they_are_independent(plan):
    inputs = [binding_tree(6, name="one"), binding_tree(6, name="two")]
    assert plan(inputs)[:2] == (1, [row("one", a=4, b=2), row("two", "Unschedulable")])
    assert plan(inputs, "--independent")[:2] == (0, [row("one", a=4, b=2), row("two", a=4, b=2)])


def test_people_get_a_table_and_the_reasons(plan):
    inputs = [binding_tree(7, shares={"a": 1}, name="one"), binding_tree(6, name="two")]
    assert plan(inputs, output="table")[1].splitlines() == [
        "BINDING                  RESULT          NOW   PLANNED",
        "default/one-deployment   Success         a=1   a=5,b=2",
        "default/two-deployment   Unschedulable   -     -",
        "",
        "default/two-deployment: 3 of 6 replicas do not fit. "
        "Room for more: a 2 (cpu, by summary), b 1 (cpu, by summary).",
    ]


def test_a_workload_is_planned_with_its_policy_and_its_settings(plan):
    assert plan([deployment("web", 3), policy("p")])[:2] == (0, [row("web", a=2, b=1)])
    partial = policy("p", annotations={"restow.dev/partial": "true"})
    assert plan([partial, deployment("web", 12)])[:2] == (
        1,
        [row("web", "Unschedulable", a=6, b=3)],
    )


def test_a_member_snapshot_outranks_the_summary(plan, tmp_path):
    (tmp_path / "a.yaml").write_text(
        yaml.safe_dump_all([member.node("n1", 1), member.node("n2", "500m")])
    )
    inputs = [deployment("web", 4), policy("p")]
    _, rows, errors = plan(inputs, "--member-snapshot", "a=a.yaml")
    assert (rows, errors) == ([row("web", a=1, b=3)], "Judged by their summaries alone: b.\n")


def test_without_a_cluster_its_replicas_need_room_elsewhere(plan):
    hub = running({"a": 2, "b": 1})
    assert plan(None, "--without", "a", hub=hub)[:2] == (0, [row("web", b=3)])
    hub = running({"a": 4, "b": 1})
    assert plan(None, "--without", "a", hub=hub)[:2] == (1, [row("web", "Unschedulable", b=1)])


def test_without_a_cluster_a_workload_that_no_policy_selects_is_not_replaced(plan):
    *hub, bound, workload, _ = running({"a": 2, "b": 1})
    bound["metadata"] |= {"labels": {}, "annotations": {}}
    status, [found], _ = plan(None, "--without", "a", hub=[*hub, bound, workload])
    assert (status, found["reason"], found["clusters"]) == (1, "NoClusterFit", {"b": 1})
    assert [problem["reason"] for problem in found["presentProblems"]] == ["NoPolicy"]


def test_a_scaled_workload_keeps_the_shares_that_the_hub_has(plan):
    assert plan([deployment("web", 6)], hub=running({"b": 3}))[1] == [row("web", a=2, b=4)]


def test_a_policy_shows_what_it_would_take_over_and_move(plan):
    rival = policy("new", DYNAMIC | only("b"), name="web", priority=1, preemption="Always")
    _, rows, errors = plan([rival], "--preemption", hub=running({"a": 2}))
    assert rows == [row("web", b=2)]
    assert (
        "PropagationPolicy default/new would take it from PropagationPolicy default/old" in errors
    )
    assert "Moving from a 2 to b 2" in errors
    status, rows, errors = plan([rival], hub=running({"a": 2}))
    assert (status, rows) == (0, [])
    assert "does not get Deployment default/web from PropagationPolicy default/old" in errors


def test_a_policy_that_lets_go_leaves_the_workload_running(plan):
    _, rows, errors = plan([policy("old", name="other")], hub=running({"a": 2}))
    assert rows == [row("web", a=2)]
    assert "No policy would select it, so it stays as it is" in errors


def test_a_workload_needs_a_name(plan):
    status, _, errors = plan([deployment("", 1), policy("p")])
    assert (status, errors) == (2, "restow: in.yaml: Deployment default/: metadata.name: missing\n")


def test_a_cluster_scoped_binding_and_a_suspended_one_are_planned_too(plan):
    scoped = binding_tree(None) | {"kind": "ClusterResourceBinding", "metadata": {"name": "role"}}
    suspended = binding_tree(1, suspension={"scheduling": True})
    _, rows, errors = plan([scoped, suspended])
    assert [one["clusters"] for one in rows] == [{"a": 0, "b": 0}, {}]
    assert errors == "default/web-deployment: Its scheduling is suspended.\n"


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (binding_tree("many"), "spec.replicas: Expected `int`, got `str`"),
        (binding_tree(1, {"clusterAfinity": {}}), "unknown field 'spec.placement.clusterAfinity'"),
        (binding_tree(1, None), "spec.placement: missing"),
        (
            binding_tree(1, {"spreadConstraints": [{"spreadByField": "rack"}]}),
            "spreadConstraints[0].spreadByField: 'rack'",
        ),
        (
            binding_tree(1, replicaRequirements={"resourceRequest": {"cpu": "x"}}),
            "resourceRequest.cpu: 'x' is not a quantity",
        ),
        (binding_tree(1, replica=2), "unknown field 'spec.replica'"),
        (deployment("web", 1), "no policy selects it"),
        (deployment("web", 1, cpu="lots"), "cpu: 'lots' is not a quantity"),
        (deployment("web", 1) | {"spec": {"replicas": 1}}, "spec.template: missing"),
    ],
)
def test_a_bad_object_is_named_and_does_not_stop_the_others(plan, bad, words):
    status, rows, errors = plan([bad, binding_tree(1, name="good")])
    assert (status, rows) == (2, [row("web", "SchedulerError"), row("good", a=1)])
    assert errors.startswith("restow: in.yaml: ")
    assert words in errors


@pytest.mark.parametrize(
    ("flags", "hub", "words"),
    [
        (["--without", "x"], CLUSTERS, "there is no cluster 'x'"),
        (["--member-snapshot", "x=x.json"], CLUSTERS, "there is no cluster 'x'"),
        (["--kubeconfig", "hub"], CLUSTERS, "give only one of"),
        ([], [deployment("web", 1)], "hub.json: no Cluster objects"),
        ([], [cluster_tree("a", cpu="x")], "Cluster a: status.resourceSummary.allocatable: cpu"),
        ([], [cluster_tree("a") | {"kind": "cluster"}], "has only Cluster"),
        ([], [*CLUSTERS, cluster_tree("a")], "another Cluster has this name"),
    ],
)
def test_bad_input_exits_with_2(plan, flags, hub, words):
    status, out, errors = plan([binding_tree(1)], *flags, hub=hub)
    assert (status, out) == (2, "")
    assert words in errors


def test_an_object_that_is_given_twice_is_planned_once_as_it_is_given_last(plan):
    twice = [deployment("web", 6), policy("p"), binding_tree(3, name="db")] * 2
    assert plan(twice) == (0, [row("web", a=4, b=2), row("db", a=2, b=1)], "")
    assert plan([deployment("web", 6), policy("p"), deployment("web", 3)]) == (
        0,
        [row("web", a=2, b=1)],
        "warning: in.yaml: Deployment default/web replaces the earlier one in in.yaml\n",
    )


def test_a_binding_that_was_saved_twice_is_lost_once(plan):
    assert plan(None, "--without", "a", hub=running({"a": 2}) * 2)[:2] == (0, [row("web", b=2)])


def edited(tree, old, new):
    return json.loads(json.dumps(tree).replace(old, new))


MINE = policy("mine", name="web", priority=1)


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (edited(MINE, 'replicaScheduling"', 'scheduling"'), "'spec.placement.scheduling'"),
        (MINE | {"placement": only("a")}, "unknown field 'placement'"),
        (edited(MINE, "annotations", "annotation"), "unknown field 'metadata.annotation'"),
        (policy("mine", only(False), "web"), "clusterNames[0]: Expected `str`, got `bool`"),
        (policy("mine", name="web", annotations={"restow.dev/partal": "true"}), "did you mean"),
    ],
)
def test_a_bad_policy_stops_only_what_it_selects(plan, bad, words):
    status, rows, errors = plan([bad, policy("all"), deployment("web", 1), deployment("db", 1)])
    assert (status, rows) == (2, [row("web", "SchedulerError"), row("db", a=1)])
    assert errors.startswith("restow: in.yaml: PropagationPolicy default/mine: ")
    assert words in errors.splitlines()[0]


def test_a_misspelt_kind_is_named(plan):
    status, _, errors = plan([MINE | {"kind": "PropogationPolicy"}])
    assert status == 2
    assert "kind: policy.karmada.io/v1alpha1 has only PropagationPolicy, " in errors


def test_a_saved_hub_may_hold_a_faulty_policy_or_binding_as_a_live_one_may(plan):
    hub = [*CLUSTERS, policy("other", name="other", unheard=1)]
    assert plan([binding_tree(1)], hub=hub) == (0, [row("web", a=1)], "")
    status, rows, errors = plan([binding_tree(1)], hub=[*CLUSTERS, binding_tree("x", name="db")])
    assert (status, rows) == (2, [row("web", a=1)])
    assert "hub.json: ResourceBinding default/db-deployment: spec.replicas" in errors


def test_what_the_plan_leaves_out_is_pointed_out(plan):
    assert plan([cluster_tree("c"), policy("p", only("a", "c"))])[2].splitlines() == [
        "warning: PropagationPolicy default/p: the hub has no cluster c",
        "warning: PropagationPolicy default/p: spec.resourceSelectors[0]: "
        "there is no Deployment in namespace 'default'",
        "warning: these stay on the hub, and play no part in the plan: 1 Cluster",
    ]


def test_each_input_uses_up_the_room_of_a_member_snapshot(plan, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(member.node("n", 7)))
    inputs = [deployment(f"w{number}", 1, f"{100 + number % 2}m") for number in range(80)]
    rows = plan([*inputs, policy("p", DYNAMIC | only("a"))], "--member-snapshot", "a=a.json")[1]
    assert [one["reason"] for one in rows] == ["Success"] * 69 + ["Unschedulable"] * 11


def test_a_template_that_a_member_would_refuse_is_pointed_out(plan, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(member.node("n", 7)))
    workload = deployment("web", 1)
    spread = {"maxSkew": 0, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    workload["spec"]["template"]["spec"]["topologySpreadConstraints"] = [spread]
    errors = plan([workload, policy("p")], "--member-snapshot", "a=a.json")[2]
    assert errors.startswith("default/web-deployment: There is no estimate from a: ")
    assert "maxSkew" in errors
