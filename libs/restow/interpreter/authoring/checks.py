"""Validate customizations, as the whole catalog is validated."""

import re
from collections.abc import Iterator
from pathlib import Path

from restow.interpreter.authoring.files import TESTS
from restow.interpreter.authoring.testing import read_tests
from restow.interpreter.customizations import API_VERSION, FIELDS, Customization
from restow.interpreter.lua.runner import Runner
from restow.interpreter.predefined import FILE
from restow.manifests.files import Manifest
from restow.model.errors import InputError, quoted

_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9]([a-z0-9.-]*[a-z0-9])?")


async def problems(runner: Runner, manifest: Manifest) -> list[str]:
    try:
        customization = manifest.view(Customization)
        found = list(_in_fields(manifest, customization))
    except InputError as error:
        return [str(error)]
    for script in customization.scripts:
        try:
            await runner.call(script, None)
        except InputError as error:
            found.append(f"{script.operation}: {error}")
    file = Path(manifest.source).absolute()
    if file.name == FILE and file.match("catalog/*/*/*/*"):
        found += _in_catalog(file.parent, customization)
    return [f"{manifest}: {problem}" for problem in found]


def _in_fields(manifest: Manifest, customization: Customization) -> Iterator[str]:
    if manifest.api_version != API_VERSION:
        yield f"apiVersion: must be {API_VERSION}"
    if not _NAME.fullmatch(manifest.name):
        yield f"metadata.name: {quoted(manifest.name)} is not a valid name"
    if not all(customization.target):
        yield "spec.target: needs an apiVersion and a kind"
    declarations = customization.declarations
    yield from declarations.problems
    if not (customization.spec.customizations or any(declarations)):
        yield "spec.customizations: has no operation"
    for field, rule in customization.spec.customizations.items():
        if field not in FIELDS:
            yield f"spec.customizations: {quoted(field)} is not one of {', '.join(FIELDS)}"
        elif not rule.lua_script:
            yield f"spec.customizations.{field}.luaScript: missing"


def _in_catalog(folder: Path, customization: Customization) -> Iterator[str]:
    if "/".join(folder.parts[-3:]) != str(customization.target):
        yield f"spec.target: belongs in the folder catalog/{customization.target}"
    tests = folder / TESTS
    tested = {case.call.operation for case in read_tests(tests)} if tests.is_file() else set()
    for script in customization.scripts:
        if script.operation not in tested:
            yield f"{script.operation}: has no test in {TESTS}"
