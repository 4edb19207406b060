"""Read a ResourceInterpreterCustomization: the Lua scripts and declared traits of a kind.

Karmada's CRD drops fields that it does not know, so what Restow adds is declared in `restow.dev/…`
annotations.
"""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import NamedTuple

from restow.interpreter.operations import ApiKind, Operation
from restow.model.errors import quoted
from restow.model.meta import Object
from restow.model.traits import Traits
from restow.model.view import View

TRAITS = "restow.dev/traits"
TTL_FIELDS = "restow.dev/ttl-fields"
PARTITION_FIELD = "restow.dev/partition-field"
SCRIPTS = {
    "restow.dev/traits-script": Operation.TRAITS,
    "restow.dev/progress-script": Operation.PROGRESS,
}

TRAIT_FIELDS = dict(zip(Traits.__struct_encode_fields__, Traits.__struct_fields__, strict=True))
"""From the name that users write, such as `runsToCompletion`, to the field of `Traits`."""

_PREFIX = "restow.dev/"
_KNOWN = (TRAITS, TTL_FIELDS, PARTITION_FIELD, *SCRIPTS)
_SPEC_PATH = re.compile(r"spec(\.[\w-]+)+")
_LONGEST_NAME = 64
_MAX_ENTRIES = 32
API_VERSION = "config.karmada.io/v1alpha1"
KIND = "ResourceInterpreterCustomization"

FIELDS = {
    "replicaResource": Operation.REPLICAS,
    "componentResource": Operation.COMPONENTS,
    "replicaRevision": Operation.REVISE,
    "retention": Operation.RETAIN,
    "statusReflection": Operation.REFLECT,
    "statusAggregation": Operation.AGGREGATE,
    "healthInterpretation": Operation.HEALTH,
    "dependencyInterpretation": Operation.DEPENDENCIES,
}


class Declarations(NamedTuple):
    traits: Mapping[str, bool]
    """The declared traits, keyed by the field names of `Traits`."""
    ttl_fields: tuple[str, ...]
    partition_field: str
    scripts: Mapping[Operation, str]
    problems: tuple[str, ...]


def read_declarations(annotations: Mapping[str, str]) -> Declarations:
    """Read the annotations. A misspelt name is reported, and read as the nearest known name.

    Ignoring it could run a job twice because of a typo.
    """
    problems: list[str] = []

    def meant(name: str, known: Collection[str], where: str) -> str | None:
        if name in known:
            return name
        bare = {each.removeprefix(_PREFIX).lower(): each for each in known}
        near = get_close_matches(name.lower().removeprefix(_PREFIX)[:_LONGEST_NAME], bare, n=1)
        advice = f"did you mean {bare[near[0]]}?" if near else f"use {', '.join(known)}"
        problems.append(f"{where}: {quoted(name)} is not known; {advice}")
        return bare[near[0]] if near else None

    def listed(key: str) -> list[str]:
        found = [each.strip() for each in given.get(key, "").split(",") if each.strip()]
        if len(found) > _MAX_ENTRIES:
            problems.append(f"{key}: has more than {_MAX_ENTRIES} entries")
        return found[:_MAX_ENTRIES]

    ours = [key for key in annotations if key.lower().startswith(_PREFIX)]
    ours.sort(key=lambda key: key not in _KNOWN)
    given: dict[str, str] = {}
    for key in ours[:_MAX_ENTRIES]:
        if known := meant(key, _KNOWN, "metadata.annotations"):
            given.setdefault(known, annotations[key])

    traits: dict[str, bool] = {}
    for entry in listed(TRAITS):
        name, _, value = (part.strip() for part in entry.partition("="))
        if value not in ("", "true", "false"):
            problems.append(f"{TRAITS}: {quoted(entry)} must end in =true or =false, or in neither")
        elif trait := meant(name, TRAIT_FIELDS, TRAITS):
            traits[TRAIT_FIELDS[trait]] = value != "false"

    def paths(key: str) -> tuple[str, ...]:
        found = listed(key)
        wrong = [path for path in found if not _SPEC_PATH.fullmatch(path)]
        problems.extend(f"{key}: {quoted(path)} is not a path such as spec.a.b" for path in wrong)
        return tuple(path for path in found if path not in wrong)

    return Declarations(
        traits,
        paths(TTL_FIELDS),
        next(iter(paths(PARTITION_FIELD)), ""),
        {operation: given[key] for key, operation in SCRIPTS.items() if given.get(key)},
        tuple(problems),
    )


def trait_names(traits: Traits) -> list[str]:
    """The names of the traits that are true, as users write them."""
    return [name for name, field in TRAIT_FIELDS.items() if getattr(traits, field)]


class Script(NamedTuple):
    customization: str
    operation: Operation
    source: str


class _Target(View):
    api_version: str
    kind: str


class _Rule(View):
    lua_script: str = ""


class _Spec(View):
    target: _Target
    customizations: dict[str, _Rule] = {}


class Customization(Object, kw_only=True):
    spec: _Spec

    @property
    def target(self) -> ApiKind:
        return ApiKind(self.spec.target.api_version, self.spec.target.kind)

    @property
    def declarations(self) -> Declarations:
        return read_declarations(self.metadata.annotations)

    @property
    def scripts(self) -> list[Script]:
        sources = {
            FIELDS[field]: rule.lua_script
            for field, rule in self.spec.customizations.items()
            if field in FIELDS and rule.lua_script
        }
        sources |= self.declarations.scripts
        return [Script(self.metadata.name, *each) for each in sources.items()]
