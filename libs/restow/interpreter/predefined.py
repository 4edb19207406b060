"""Load and export the catalog of predefined kinds. A kind's file is read on first use."""

import re
from functools import lru_cache
from pathlib import Path

from restow.interpreter.customizations import SCRIPTS, Customization
from restow.interpreter.lua.modules import self_contained
from restow.interpreter.operations import ApiKind
from restow.manifests.files import read_manifests
from restow.model.errors import InputError, quoted
from restow.model.meta import group_of
from restow.model.view import Tree

CATALOG = Path(__file__).parent / "catalog"
FILE = "customizations.yaml"

_FOLDER = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}/[a-z0-9]{1,63}/[A-Za-z0-9]{1,63}")


def targets() -> list[ApiKind]:
    folders = (file.parent.relative_to(CATALOG) for file in CATALOG.glob(f"*/*/*/{FILE}"))
    return sorted(ApiKind(folder.parent.as_posix(), folder.name) for folder in folders)


@lru_cache(maxsize=4096)
def customizations(target: ApiKind) -> tuple[Customization, ...]:
    file = CATALOG / str(target) / FILE
    if not (_FOLDER.fullmatch(str(target)) and file.is_file()):
        return ()
    return tuple(manifest.view(Customization) for manifest in read_manifests([file]))


@lru_cache(maxsize=4096)
def of_any_version(target: ApiKind) -> tuple[Customization, ...]:
    """The catalog's entry for any version of the kind, since traits hold for all versions."""
    if (found := customizations(target)) or not _FOLDER.fullmatch(str(target)):
        return found
    files = (CATALOG / group_of(target.api_version)).glob(f"*/{target.kind}/{FILE}")
    file = max(files, default=None)
    if file is None:
        return ()
    version = file.parent.parent.relative_to(CATALOG).as_posix()
    return customizations(ApiKind(version, target.kind))


def exported(name: str) -> list[Tree]:
    """Export every version of a Kind, Kind.group or group/version/Kind, to run without Restow."""
    found = [target for target in targets() if name.lower() in _names(target)]
    if not found:
        raise InputError(f"the catalog has no kind {quoted(name)}; see `restow interpret list`")
    files = [CATALOG / str(target) / FILE for target in found]
    trees = [manifest.tree() for manifest in read_manifests(files)]
    for tree in trees:
        for rule in tree["spec"]["customizations"].values():
            rule["luaScript"] = self_contained(rule["luaScript"])
        annotations = tree["metadata"].get("annotations", {})
        for key in annotations.keys() & SCRIPTS.keys():
            annotations[key] = self_contained(annotations[key])
    return trees


def _names(target: ApiKind) -> list[str]:
    names = (target.kind, f"{target.kind}.{group_of(target.api_version)}", str(target))
    return [name.lower() for name in names]
