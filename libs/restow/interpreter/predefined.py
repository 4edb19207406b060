"""The catalog of predefined kinds. A kind's file is read when the kind is first used."""

import re
from functools import lru_cache
from pathlib import Path

from restow.interpreter.customizations import Customization
from restow.interpreter.operations import Target
from restow.manifests.files import read_manifests
from restow.model.meta import group_of

CATALOG = Path(__file__).parent / "catalog"
FILE = "customizations.yaml"

_FOLDER = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}/[a-z0-9]{1,63}/[A-Za-z0-9]{1,63}")


def targets() -> list[Target]:
    folders = (file.parent.relative_to(CATALOG) for file in CATALOG.glob(f"*/*/*/{FILE}"))
    return sorted(Target(folder.parent.as_posix(), folder.name) for folder in folders)


@lru_cache(maxsize=4096)
def customizations(target: Target) -> tuple[Customization, ...]:
    file = CATALOG / str(target) / FILE
    if not (_FOLDER.fullmatch(str(target)) and file.is_file()):
        return ()
    return tuple(manifest.view(Customization) for manifest in read_manifests([file]))


@lru_cache(maxsize=4096)
def of_any_version(target: Target) -> tuple[Customization, ...]:
    """Scripts are written for one version of a kind, but its traits hold in all of them."""
    if (found := customizations(target)) or not _FOLDER.fullmatch(str(target)):
        return found
    files = (CATALOG / group_of(target.api_version)).glob(f"*/{target.kind}/{FILE}")
    file = max(files, default=None)
    if file is None:
        return ()
    version = file.parent.parent.relative_to(CATALOG).as_posix()
    return customizations(Target(version, target.kind))
