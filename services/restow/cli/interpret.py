"""restow interpret: list, run, check, export and test the interpreters of kinds."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter

from restow.cli.flags import DEFAULT_KUBE, File, Files, KubeFlags, Name
from restow.cli.output import BadInput, Output, print_error, print_json, print_table, say, warn
from restow.model.errors import InputError, RestowError, reporting

if TYPE_CHECKING:
    from restow.interpreter.interpreter import Interpreter

interpret = App(name="interpret", help="List, run and test the interpreters of kinds.")

Customizations = Annotated[
    tuple[Path, ...],
    Parameter(
        show_default=False, metavar="FILE", help="A file or folder of customizations, or of CRDs."
    ),
]


@asynccontextmanager
async def _interpreter(
    paths: Sequence[Path], bad: BadInput, hub: KubeFlags = DEFAULT_KUBE
) -> AsyncIterator["Interpreter"]:
    from restow.interpreter.authoring import files
    from restow.interpreter.interpreter import Interpreter

    async with Interpreter() as interpreter:
        if hub != DEFAULT_KUBE:
            from restow.interpreter.hub import read_once

            async with hub.connect() as api:
                await read_once(api, interpreter.tiers)
        files.load(interpreter.tiers, paths, bad)
        yield interpreter


@interpret.command(name="list")
async def list_kinds(
    *, customizations: Customizations = (), hub: KubeFlags = DEFAULT_KUBE, output: Output = "table"
) -> int:
    """List the kinds, their traits, their operations, and the tier that answers each.

    A hub's customizations apply too, if --kubeconfig or --context names one.
    """
    from restow.interpreter.customizations import trait_names
    from restow.interpreter.operations import Operation, Tier

    async with _interpreter(customizations, bad := BadInput(), hub) as interpreter:
        kinds = {
            target: {op: tier for op in Operation if (tier := interpreter.tier(target, op))}
            for target in interpreter.tiers.targets()
        }
        traits = {target: trait_names(interpreter.kind_traits(target)) for target in kinds}
    if output == "json":
        print_json(
            [
                {
                    "apiVersion": target.api_version,
                    "kind": target.kind,
                    "operations": tiers,
                    "traits": traits[target],
                }
                for target, tiers in kinds.items()
            ]
        )
    else:
        rows = []
        for target, tiers in kinds.items():
            answers = {
                tier.value: ",".join(op for op in tiers if tiers[op] is tier)
                for tier in Tier
                if tier in tiers.values()
            }
            named = ",".join(traits[target]) or "-"
            rows += [(*target, *each, named) for each in (answers or {"-": "-"}).items()]
        print_table(("apiVersion", "kind", "tier", "operations", "traits"), rows)
    return 2 if bad else 0


@interpret.command
async def run(
    *,
    operation: Name,
    files: Files,
    replicas: int | None = None,
    observed: File = None,
    status_items: File = None,
    customizations: Customizations = (),
    hub: KubeFlags = DEFAULT_KUBE,
    output: Annotated[Literal["yaml", "json"], Parameter(name=["--output", "-o"])] = "yaml",
) -> int:
    """Run one operation on each object of some files.

    A hub's customizations apply too, if --kubeconfig or --context names one.

    Parameters
    ----------
    operation
        GetReplicas, GetComponents, ReviseReplica, Retain, ReflectStatus, AggregateStatus,
        InterpretHealth, GetDependencies, GetTraits or InterpretProgress.
    replicas
        The new count, for ReviseReplica.
    observed
        The member's copy, for Retain.
    status_items
        The members' statuses, for AggregateStatus: a binding, or its aggregatedStatus list.
    output
        One document for each object.
    """
    from restow.interpreter.authoring import files as reading
    from restow.interpreter.authoring.calls import Call, perform
    from restow.interpreter.operations import operation_named
    from restow.manifests.files import read_manifests

    if not (manifests := read_manifests(files, bad := BadInput())) and not bad:
        raise InputError(f"{', '.join(files)}: holds no object")
    copy = reading.only_object(observed) if observed else None
    items = reading.status_items(status_items) if status_items else None
    asked = Call(operation_named(operation), {}, copy, replicas, items)
    failed, between = False, ""
    async with _interpreter(customizations, bad, hub) as interpreter:
        for manifest in manifests:
            with reporting(bad):
                call = replace(asked, tree=interpreter.with_defaults(manifest.tree()))
                try:
                    result = await perform(interpreter, call)
                except RestowError as error:
                    print_error(f"{manifest}: {error}")
                    failed = True
                    continue
                if output == "json":
                    print_json(result)
                else:
                    print(between + reading.as_yaml(result), end="")
                    between = "---\n"
    return 2 if bad else int(failed)


@interpret.command
async def check(
    file: Annotated[Path, Parameter(allow_leading_hyphen=True, metavar="FILE")], /
) -> int:
    """Validate customizations: their fields, scripts and functions.

    Parameters
    ----------
    file
        A file or folder of them; - is standard input.
    """
    from restow.interpreter.authoring import checks, files
    from restow.interpreter.customizations import KIND

    bad = BadInput()
    manifests = [one for one in files.manifests_under(file, bad) if one.kind == KIND]
    if not (manifests or bad):
        raise InputError(f"{file}: holds no {KIND}")
    async with _interpreter((), bad) as interpreter:
        found = [await checks.problems(interpreter.runner, each) for each in manifests]
    for problem in (problem for problems in found for problem in problems):
        warn(problem)
    say(f"{found.count([])} valid, {len(found) - found.count([])} not valid")
    return 2 if bad else int(any(found))


@interpret.command
def export(kind: Name, /) -> None:
    """Print a catalog kind as self-contained YAML, to apply to a Karmada hub.

    Parameters
    ----------
    kind
        Such as CloneSet, Job.batch.volcano.sh or helm.toolkit.fluxcd.io/v2/HelmRelease.
    """
    from restow.interpreter.authoring.files import as_yaml
    from restow.interpreter.predefined import exported

    print(as_yaml(*exported(kind)), end="")


@interpret.command(name="test")
async def run_tests(
    directory: File = None, /, *, customizations: Customizations = (), output: Output = "table"
) -> int:
    """Run test cases, in the catalog's format or Karmada's, and show a diff for each failure.

    Parameters
    ----------
    directory
        A folder or file of cases; the catalog's own if it is left out.
    """
    from restow.interpreter.authoring.files import tested_customizations
    from restow.interpreter.authoring.testing import read_tests, run_test
    from restow.interpreter.predefined import CATALOG

    tests, failed = read_tests(directory or CATALOG, bad := BadInput()), 0
    if not (tests or bad):
        raise InputError(f"{directory}: holds no test cases")
    show = warn if output == "json" else say
    beside = tested_customizations(test.file for test in tests)
    async with _interpreter(customizations or beside, bad) as interpreter:
        for test in tests:
            if lines := await run_test(interpreter, test):
                failed += 1
                for line in (f"FAIL {test.file}: {test.name}", *lines, ""):
                    show(line)
    if output == "json":
        print_json({"passed": len(tests) - failed, "failed": failed})
    else:
        say(f"{len(tests) - failed} passed, {failed} failed")
    return 2 if bad else int(failed > 0)
