import re
import subprocess
import sys

import pytest

from restow.interpreter import predefined
from restow.interpreter.authoring.checks import problems
from restow.interpreter.authoring.testing import read_tests, run_test
from restow.interpreter.customizations import Customization
from restow.interpreter.operations import Tier
from restow.interpreter.predefined import exported
from restow.manifests.files import read_manifests
from restow.model.view import convert
from tests.interpreter.builders import members

KINDS = [str(target) for target in predefined.targets()]

# Where the reference expects what an API server refuses, or what is not so.
WE_DIFFER = {
    "DaemonSet: aggregate status with no members",  # the number 0 for a string
    "HelmRelease with nil statusItems should initialize empty status",  # "" for an integer
    "SparkApplication with missing attempts fields",  # "" for a time, in these four
    "SparkApplication picks latest lastSubmissionAttemptTime",
    "SparkApplication picks latest terminationTime",
    "SparkApplication worst state selected by priority",
    "MPIJob with partial success",  # Succeeded while a member still runs
    "VCJob with tasks without minAvailable (should use default 1)",  # Volcano makes no pod
    "HelmChart: interpret status test",  # no observedGeneration, which aggregation needs
    "HelmChart without resourceTemplateGeneration annotation",
}


async def failures(interpreter, cases):
    return {case.name: lines for case in cases if (lines := await run_test(interpreter, case))}


@pytest.mark.parametrize("kind", KINDS)
async def test_a_kind_is_valid_and_passes_its_tests(interpreter, kind):
    for manifest in read_manifests([predefined.CATALOG / kind / predefined.FILE]):
        assert await problems(interpreter.runner, manifest) == []
    assert await failures(interpreter, read_tests(predefined.CATALOG / kind)) == {}


@pytest.mark.parametrize("kind", KINDS)
async def test_an_exported_kind_needs_only_what_karmada_has(interpreter, kind):
    for tree in exported(kind):
        own = convert(tree, Customization)
        interpreter.tiers.change_customization(None, own)
        for script in own.scripts:
            assert not re.search(r"""require\((?!"kube")|\b(gsub|rep|pack)\(""", script.source)
            assert interpreter.tier(own.target, script.operation) is Tier.CUSTOMIZATION
    assert await failures(interpreter, read_tests(predefined.CATALOG / kind)) == {}


async def test_the_reference_cases_pass_but_for_those_we_hold_wrong(interpreter, shared):
    cases = read_tests(shared / "reference/interpreter-cases")
    assert len(cases) == 564
    assert set(await failures(interpreter, cases)) == WE_DIFFER


async def test_the_hub_gets_the_worst_condition_of_each_type(interpreter):
    def status(ready, stalled):
        pairs = (("Ready", ready), ("Stalled", stalled))
        return {"conditions": [{"type": type, "status": value} for type, value in pairs]}

    service = {"apiVersion": "ray.io/v1", "kind": "RayService", "spec": {"kept": True}}
    items = members(status("True", "False"), status("False", "True"), status("True", "False"))

    result = await interpreter.aggregate_status(service, items)

    assert result == service | {"status": status("False", "True") | {"numServeEndpoints": 0}}


async def test_the_hub_is_not_ready_on_the_word_of_some_members(interpreter):
    release = {"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "spec": {}}
    release["metadata"] = {"generation": 2}
    ready = {
        "conditions": [{"type": "Ready", "status": "True", "observedGeneration": 7}],
        "generation": 7,
        "observedGeneration": 7,
        "resourceTemplateGeneration": 2,
    }

    for second, expected in ((None, ("Unknown", 1)), (ready, ("True", 2))):
        result = await interpreter.aggregate_status(release, members(ready, second))
        [condition] = result["status"]["conditions"]
        assert (condition["status"], condition["observedGeneration"]) == expected


def test_no_kind_is_read_and_no_lua_loaded_before_it_is_used():
    program = (
        "import sys; from restow.interpreter import interpreter, predefined;"
        "interpreter.Interpreter();"
        "print(predefined.customizations.cache_info().currsize, 'lupa' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "0 False\n"
