"""Read test cases: the catalog's format, and that of Karmada's interpreter tests."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from restow.interpreter.authoring.calls import OUTPUT, Call
from restow.interpreter.authoring.files import files_under, only_object
from restow.interpreter.fields import read
from restow.interpreter.operations import Operation, operation_named
from restow.manifests.files import read_trees
from restow.model.errors import InputError, Report, blaming, refuse, reporting
from restow.model.view import Tree, View, convert


@dataclass(frozen=True, slots=True)
class Case:
    file: Path
    name: str
    call: Call
    expected: Tree
    """Some or all outputs of the call."""
    status_only: bool = False


class _Test(View, forbid_unknown_fields=True):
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


def read_cases(path: Path, bad: Report = refuse) -> list[Case]:
    """The cases of a file, or of a folder at any depth. Other documents are passed over."""
    cases: list[Case] = []
    for file in files_under(path):
        for number, document in enumerate(read_trees(file, bad), 1):
            if isinstance(document, dict) and "kind" not in document:
                cases += _cases(file, f"{file}: document {number}", document, bad)
    return cases


def _cases(file: Path, place: str, document: Tree, bad: Report) -> Iterator[Case]:
    tests: list[Any] = []
    with reporting(bad), blaming(place):
        if "tests" not in document and document.keys() & {"operation", "output"}:
            yield _karmada_case(file, _view(document, _KarmadaTest))
        tests = read(document, "tests", [])
    for index, test in enumerate(tests):
        with reporting(bad), blaming(f"{place}: tests[{index}]"):
            yield _own_case(file, _view(test, _Test))


def _view(tree: Any, view: Any) -> Any:
    """Checked as any view is, but a null inside an object or a change is kept."""
    convert(tree, view)
    return msgspec.convert({key: value for key, value in tree.items() if value is not None}, view)


def _karmada_case(file: Path, test: _KarmadaTest) -> Case:
    if not (tree := test.desired_obj or test.observed_obj):
        raise InputError("desiredObj or observedObj: missing")
    operation = operation_named(test.operation)
    call = Call(operation, tree, test.observed_obj, test.input_replicas, test.status_items)
    return Case(file, test.name, call, test.output)


def _own_case(file: Path, test: _Test) -> Case:
    operation = operation_named(test.operation)
    given = only_object(file.parent / test.object) if isinstance(test.object, str) else test.object
    tree = _patched(given, test.change)
    observed = None if test.observed is None else _patched(tree, test.observed)
    items = [{"clusterName": name, "status": each} for name, each in (test.members or {}).items()]
    call = Call(operation, tree, observed, test.replicas, items or None)
    expected = test.expect
    if operation in (Operation.REPLICAS, Operation.PROGRESS):
        return Case(file, test.name, call, read({"expect": expected}, "expect", {}))
    if operation in (Operation.REVISE, Operation.RETAIN):
        expected = _patched(tree, expected)
    elif operation is Operation.DEPENDENCIES and isinstance(expected, list):
        expected = [_dependency(each, read(tree, "metadata.namespace", "")) for each in expected]
    status_only = operation is Operation.AGGREGATE
    return Case(file, test.name, call, {OUTPUT[operation]: expected}, status_only)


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
