"""Find customizations and inputs in files and folders, and write objects as YAML."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from restow.interpreter.customizations import KIND, Customization
from restow.interpreter.definitions import Definition
from restow.interpreter.fields import copied, entries
from restow.interpreter.predefined import FILE
from restow.interpreter.tiers import Tiers
from restow.manifests.files import SUFFIXES, Manifest, read_manifests, read_trees
from restow.manifests.yaml_reader import plain
from restow.model.errors import InputError, OnError, blaming, refuse, reporting
from restow.model.view import Tree

TESTS = "customizations_test.yaml"

_CRD = "CustomResourceDefinition"


def files_under(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.rglob("*") if file.suffix in SUFFIXES and file.is_file())


def manifests_under(path: Path, bad: OnError = refuse) -> list[Manifest]:
    """The objects in a file, or in a folder at any depth, except for tests and their data."""
    files = (
        file
        for file in files_under(path)
        if file == path or not (file.name == TESTS or "testdata" in file.relative_to(path).parts)
    )
    return read_manifests(files, bad)


def load(tiers: Tiers, paths: Iterable[Path], bad: OnError) -> None:
    for path in paths:
        manifests = manifests_under(path, bad)
        if not any(manifest.kind in (KIND, _CRD) for manifest in manifests):
            raise InputError(f"{path}: holds no {KIND} and no {_CRD}")
        take_in(tiers, manifests, bad)


def take_in(tiers: Tiers, manifests: Iterable[Manifest], bad: OnError) -> None:
    """Register the customizations and CRDs among the manifests, as if a hub had them."""
    for manifest in manifests:
        if manifest.kind == KIND:
            with reporting(bad):
                tiers.change_customization(None, own := manifest.view(Customization))
                if problems := own.declarations.problems:
                    raise InputError(f"{manifest}: {'; '.join(problems)}")
        elif manifest.kind == _CRD:
            with reporting(bad):
                tiers.change_definition(None, manifest.view(Definition))


def only_object(file: Path) -> Tree:
    manifests = read_manifests([file])
    if len(manifests) != 1:
        raise InputError(f"{file}: holds {len(manifests)} objects instead of one")
    return manifests[0].tree()


def status_items(file: Path) -> list[Tree]:
    """Read `aggregatedStatus` items from a binding, a list, or one document for each item."""
    items: list[Tree] = []
    for document in read_trees(file):
        with blaming(file):
            if isinstance(document, dict) and "kind" in document:
                items += entries(document, "status.aggregatedStatus")
            else:
                listed = document if isinstance(document, list) else [document]
                items += entries({"items": listed}, "items")
    return items


def tested_customizations(tests: Iterable[Path]) -> list[Path]:
    """The customization files that lie beside these catalog-style test files."""
    beside = {file.with_name(FILE) for file in tests if file.name == TESTS}
    return sorted(file for file in beside if file.is_file())


class _Dumper(yaml.CSafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        # PyYAML would leave y, n and 1e3 unquoted, which kubectl reads as booleans and a number.
        style = "|" if "\n" in data else None if plain(data) == data else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def as_yaml(*documents: Any, sort_keys: bool = False) -> str:
    return yaml.dump_all(map(copied, documents), Dumper=_Dumper, sort_keys=sort_keys, width=1000)
