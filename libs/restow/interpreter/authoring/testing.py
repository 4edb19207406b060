"""Read and run interpreter tests, in the catalog's format or in Karmada's."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from restow.interpreter.authoring.calls import OUTPUT, Call, perform
from restow.interpreter.authoring.files import as_yaml, files_under, only_object
from restow.interpreter.fields import read
from restow.interpreter.interpreter import Interpreter
from restow.interpreter.operations import InterpretError, Operation, operation_named
from restow.manifests.files import read_trees
from restow.model import quantity
from restow.model.errors import InputError, OnError, blaming, refuse, reporting
from restow.model.view import Tree, View, convert

ANYTHING = "{{EXCLUDE}}"

_QUANTITIES = ("resourceRequest", "requests", "limits")
_UNORDERED = ("dependencies", "components")


@dataclass(frozen=True, slots=True)
class InterpreterTest:
    file: Path
    name: str
    call: Call
    expected: Tree
    """Some or all outputs of the call."""
    status_only: bool = False


class _CatalogTest(View, forbid_unknown_fields=True):
    name: str
    operation: str
    expect: Any
    object: str | Tree = "testdata/object.yaml"
    change: Tree = {}
    observed: Tree | None = None
    replicas: int | None = None
    members: dict[str, Tree] | None = None


class _KarmadaTest(View):
    operation: str
    name: str = ""
    desired_obj: Tree | None = None
    observed_obj: Tree | None = None
    status_items: list[Tree] | None = None
    input_replicas: int = 0
    output: Tree = {}


def read_tests(path: Path, bad: OnError = refuse) -> list[InterpreterTest]:
    """The tests in a file, or in a folder at any depth. Other documents are skipped."""
    cases: list[InterpreterTest] = []
    for file in files_under(path):
        for number, document in enumerate(read_trees(file, bad), 1):
            if isinstance(document, dict) and "kind" not in document:
                cases += _tests_in(file, f"{file}: document {number}", document, bad)
    return cases


def _tests_in(file: Path, place: str, document: Tree, bad: OnError) -> Iterator[InterpreterTest]:
    tests: list[Any] = []
    with reporting(bad), blaming(place):
        if "tests" not in document and document.keys() & {"operation", "output"}:
            yield _karmada_test(file, _view(document, _KarmadaTest))
        tests = read(document, "tests", [])
    for index, test in enumerate(tests):
        with reporting(bad), blaming(f"{place}: tests[{index}]"):
            yield _catalog_test(file, _view(test, _CatalogTest))


def _view(tree: Any, view: Any) -> Any:
    """Validate like `convert`, but keep the nulls inside an object or a change."""
    convert(tree, view)
    return msgspec.convert({key: value for key, value in tree.items() if value is not None}, view)


def _karmada_test(file: Path, test: _KarmadaTest) -> InterpreterTest:
    if not (tree := test.desired_obj or test.observed_obj):
        raise InputError("desiredObj or observedObj: missing")
    operation = operation_named(test.operation)
    call = Call(operation, tree, test.observed_obj, test.input_replicas, test.status_items)
    return InterpreterTest(file, test.name, call, test.output)


def _catalog_test(file: Path, test: _CatalogTest) -> InterpreterTest:
    operation = operation_named(test.operation)
    given = only_object(file.parent / test.object) if isinstance(test.object, str) else test.object
    tree = _patched(given, test.change)
    observed = None if test.observed is None else _patched(tree, test.observed)
    items = [{"clusterName": name, "status": each} for name, each in (test.members or {}).items()]
    call = Call(operation, tree, observed, test.replicas, items or None)
    expected = test.expect
    if operation in (Operation.REPLICAS, Operation.PROGRESS):
        return InterpreterTest(file, test.name, call, read({"expect": expected}, "expect", {}))
    if operation in (Operation.REVISE, Operation.RETAIN):
        expected = _patched(tree, expected)
    elif operation is Operation.DEPENDENCIES and isinstance(expected, list):
        expected = [_dependency(each, read(tree, "metadata.namespace", "")) for each in expected]
    status_only = operation is Operation.AGGREGATE
    return InterpreterTest(file, test.name, call, {OUTPUT[operation]: expected}, status_only)


def _dependency(given: Any, namespace: str) -> Any:
    """`Secret/tls` and `apps/v1/Deployment/web` stand for objects in the same namespace."""
    if not isinstance(given, str) or "/" not in given:
        return given
    *version, kind, name = given.split("/")
    where = {"namespace": namespace} if namespace else {}
    return {"apiVersion": "/".join(version) or "v1", "kind": kind, **where, "name": name}


def _patched(tree: Any, patch: Any) -> Any:
    """A JSON merge patch: maps merge, null removes, and anything else replaces."""
    if not isinstance(patch, dict):
        return patch
    base = tree if isinstance(tree, dict) else {}
    merged = base | {key: _patched(base.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in merged.items() if patch.get(key, 0) is not None}


async def run_test(interpreter: Interpreter, case: InterpreterTest) -> list[str]:
    """Run a test, and return the lines that say why it fails. Empty if it passes."""
    try:
        outputs = await perform(interpreter, case.call)
    except InterpretError as error:
        return [str(error)]
    if case.status_only:
        outputs = {name: tree.get("status", {}) for name, tree in outputs.items()}
    return differences(case.expected, outputs)


def differences(expected: Tree, outputs: Tree) -> list[str]:
    actual = {name: _ordered(name, outputs[name]) for name in expected if name in outputs}
    ordered = {name: _ordered(name, each) for name, each in expected.items()}
    wanted = _with_equivalents(ordered, actual)
    before, after = (as_yaml(each, sort_keys=True).splitlines() for each in (wanted, actual))
    return list(difflib.unified_diff(before, after, "expected", "actual", lineterm=""))


def _ordered(name: str, output: Any) -> Any:
    if name in _UNORDERED and isinstance(output, list):
        return sorted(output, key=_identity)
    return (output or {}) if name == "requires" else output


def _identity(item: Any) -> bytes:
    keys = ("apiVersion", "kind", "namespace", "name", "labelSelector")
    named = [item.get(key) for key in keys] if isinstance(item, dict) else item
    return msgspec.json.encode(named, order="sorted")


def _with_equivalents(expected: Any, actual: Any, quantities: bool = False) -> Any:
    """`expected`, with the actual value wherever another spelling or any value will do."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return {
            key: _with_equivalents(value, actual.get(key), key in _QUANTITIES or quantities)
            for key, value in expected.items()
            if key in actual or value != ANYTHING
        }
    if isinstance(expected, list) and isinstance(actual, list):
        return [*map(_with_equivalents, expected, actual), *expected[len(actual) :]]
    if expected == ANYTHING or (quantities and _same_quantity(expected, actual)):
        return actual
    return expected


def _same_quantity(one: Any, other: Any) -> bool:
    try:
        return quantity.parse(one) == quantity.parse(other)
    except InputError:
        return False
