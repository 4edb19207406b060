"""A catalog kind as customizations that need nothing of Restow."""

from restow.interpreter import predefined
from restow.interpreter.declarations import SCRIPTS
from restow.interpreter.lua.modules import self_contained
from restow.interpreter.operations import Target
from restow.manifests.files import read_manifests
from restow.model.errors import InputError
from restow.model.meta import group_of
from restow.model.text import quoted
from restow.model.view import Tree


def exported(name: str) -> list[Tree]:
    """Every version of the kind that is named as Kind, Kind.group or group/version/Kind."""
    targets = [target for target in predefined.targets() if name.lower() in _names(target)]
    if not targets:
        raise InputError(f"the catalog has no kind {quoted(name)}; see `restow interpret list`")
    files = [predefined.CATALOG / str(target) / predefined.FILE for target in targets]
    trees = [manifest.tree() for manifest in read_manifests(files)]
    for tree in trees:
        for rule in tree["spec"]["customizations"].values():
            rule["luaScript"] = self_contained(rule["luaScript"])
        annotations = tree["metadata"].get("annotations", {})
        for key in annotations.keys() & SCRIPTS.keys():
            annotations[key] = self_contained(annotations[key])
    return trees


def _names(target: Target) -> list[str]:
    names = (target.kind, f"{target.kind}.{group_of(target.api_version)}", str(target))
    return [name.lower() for name in names]
