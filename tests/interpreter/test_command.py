import json
import shutil

import pytest
import yaml

from restow.cli.main import main
from restow.interpreter.authoring.testing import differences
from restow.interpreter.predefined import CATALOG
from tests.interpreter.builders import customization_tree, members, widget

CLONE_SET = CATALOG / "apps.kruise.io/v1alpha1/CloneSet"


@pytest.fixture
def restow(capsys):
    def run(*arguments):
        status = main(["interpret", *map(str, arguments)])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def saved(tmp_path):
    def save(name, *documents):
        (tmp_path / name).write_text(yaml.safe_dump_all(documents))
        return tmp_path / name

    return save


def test_list_says_which_tier_answers(restow, saved):
    target = {"apiVersion": "apps/v1", "kind": "Deployment"}
    file = saved("own.yaml", customization_tree("own", target, InterpretHealth="return true"))

    _, out, _ = restow("list", "--customizations", file, "-o", "json")

    tiers = {each["kind"]: each["operations"] for each in json.loads(out)}
    assert tiers["Deployment"]["InterpretHealth"] == "customization"
    assert tiers["Deployment"]["GetReplicas"] == "built-in"
    assert tiers["CloneSet"]["GetReplicas"] == "catalog"


def test_list_and_run_show_traits(restow, saved):
    tree = customization_tree()
    tree["metadata"]["annotations"] = {"restow.dev/traits": "ordered"}
    own = ("--customizations", saved("own.yaml", tree))

    rows = [line.split() for line in restow("list", *own)[1].splitlines()]
    assert ["example.com/v1", "Widget", "-", "-", "ordered"] in rows
    ran = restow("run", "--operation", "GetTraits", "-f", saved("w.yaml", widget()), *own)
    assert ran == (0, "traits:\n- ordered\n", "")
    assert restow("check", own[1])[0] == 0


def test_a_misspelt_trait_is_an_error(restow, saved):
    tree = customization_tree()
    tree["metadata"]["annotations"] = {"restow.dev/traits": "orderd"}
    file = saved("own.yaml", tree)

    for arguments, expected in ((("check", file), 1), (("list", "--customizations", file), 2)):
        status, _, err = restow(*arguments)
        assert status == expected
        assert "widgets: restow.dev/traits: 'orderd' is not known; did you mean ordered?" in err


def test_run_prints_the_result(restow):
    arguments = ("--operation", "ReviseReplica", "--replicas", 2)
    status, out, _ = restow("run", *arguments, "-f", CLONE_SET / "testdata/object.yaml")
    assert (status, yaml.safe_load(out)["revised"]["spec"]["replicas"]) == (0, 2)


def test_run_aggregates_the_statuses_of_a_binding(restow, saved):
    items = members({"replicas": 1}, {"replicas": 2})
    binding = saved(
        "binding.yaml", {"kind": "ResourceBinding", "status": {"aggregatedStatus": items}}
    )
    arguments = ("--operation", "AggregateStatus", "--status-items", binding, "-o", "json")
    _, out, _ = restow("run", *arguments, "-f", CLONE_SET / "testdata/object.yaml")
    assert json.loads(out)["aggregatedStatus"]["status"]["replicas"] == 3


def test_run_goes_on_past_an_object_that_fails(restow, saved):
    file = saved("two.yaml", widget(), {"apiVersion": "v1", "kind": "Service"})
    status, out, err = restow("run", "--operation", "InterpretHealth", "-f", file)
    assert (status, out) == (1, "healthy: true\n")
    assert "Widget shop/w: nothing answers InterpretHealth for example.com/v1/Widget" in err


def test_check_reports_every_problem(restow, saved):
    tree = customization_tree(GetReplicas="return (", Retain="return obj")
    rules = tree["spec"]["customizations"]
    rules["health"] = rules["statusReflection"] = dict(rules["retention"])

    status, _, err = restow("check", saved("bad.yaml", tree))

    assert status == 1
    assert "bad.yaml: ResourceInterpreterCustomization widgets: GetReplicas: line 3" in err
    assert "'health' is not one of replicaResource" in err
    assert "ReflectStatus: the script defines no function ReflectStatus" in err


def test_check_wants_a_catalog_kind_in_its_folder_and_tested(restow, tmp_path):
    folder = tmp_path / "catalog/apps.kruise.io/v1/CloneSet"
    shutil.copytree(CLONE_SET, folder, ignore=shutil.ignore_patterns("*_test.yaml"))
    status, _, err = restow("check", folder)
    assert status == 1
    assert "belongs in the folder catalog/apps.kruise.io/v1alpha1/CloneSet" in err
    assert "GetReplicas: has no test" in err


def test_an_exported_kind_is_valid_and_passes_the_kinds_tests(restow, tmp_path):
    file = tmp_path / "exported.yaml"
    file.write_text(restow("export", "cloneset")[1])
    assert restow("check", file)[:2] == (0, "1 valid, 0 not valid\n")
    assert restow("test", CLONE_SET, "--customizations", file)[:2] == (0, "10 passed, 0 failed\n")


def test_a_kind_is_tested_where_it_is_and_a_failure_shows_a_diff(restow, saved):
    saved("customizations.yaml", customization_tree(GetReplicas="return obj.size"))
    test = {"operation": "GetReplicas", "object": widget(size=2)}
    tests = [test | {"name": f"has {n}", "expect": {"replica": n}} for n in (2, 3)]
    file = saved("customizations_test.yaml", {"tests": tests})

    status, out, err = restow("test", file.parent, "-o", "json")

    assert (status, json.loads(out)) == (1, {"passed": 1, "failed": 1})
    assert f"FAIL {file}: has 3\n" in err
    assert "-replica: 3\n+replica: 2\n" in err


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (widget(), "holds no test cases"),
        (
            {"tests": [{"name": "a", "operation": "Count", "expect": 1}]},
            "tests[0]: operation: 'Count'",
        ),
        (
            {"tests": [{"name": "a", "operation": "Retain", "expected": 1}]},
            "unknown field `expected`",
        ),
        ({"operation": "Retain", "desiredObj": widget()}, "document 1: Retain needs the observed"),
    ],
)
def test_a_malformed_case_is_bad_input(restow, saved, document, cause):
    status, _, err = restow("test", saved("cases.yaml", document))
    assert status == 2
    assert cause in err


@pytest.mark.parametrize(
    ("expected", "actual", "agree"),
    [
        ({"status": {"at": "{{EXCLUDE}}"}}, {"status": {"at": "noon"}}, True),
        ({"status": {"at": "{{EXCLUDE}}"}}, {"status": {}}, True),
        ({"status": {"a": 1}}, {"status": {"a": 1, "b": 2}}, False),
        ({"status": {"a": 1}}, {"status": {"a": True}}, False),
        ({"status": {"a": "1"}}, {"status": {"a": 1}}, False),
        ({"status": {"version": "1.10"}}, {"status": {"version": "1.1"}}, False),
        ({"status": [1, 2]}, {"status": [2, 1]}, False),
        (
            {"requires": {"resourceRequest": {"cpu": 1}}},
            {"requires": {"resourceRequest": {"cpu": "1000m"}}},
            True,
        ),
        (
            {"requires": {"resourceRequest": {"cpu": 1}}},
            {"requires": {"resourceRequest": {"cpu": "100m"}}},
            False,
        ),
        (
            {"components": [{"name": "a"}, {"name": "b"}]},
            {"components": [{"name": "b"}, {"name": "a"}]},
            True,
        ),
        ({"replica": 1}, {"replica": 1, "requires": {"namespace": "a"}}, True),
        ({"healthy": True}, {"replica": 1}, False),
    ],
)
def test_how_results_are_compared(expected, actual, agree):
    assert (differences(expected, actual) == []) is agree
