"""What a customization says about its kind in `restow.dev/…` annotations.

Karmada's CRD for customizations drops fields that it does not know, but keeps annotations.
"""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import NamedTuple

from restow.interpreter.operations import Operation
from restow.model.text import quoted
from restow.model.traits import Traits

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


class Declarations(NamedTuple):
    traits: Mapping[str, bool]
    """By the field of `Traits`."""
    ttl_fields: tuple[str, ...]
    partition_field: str
    scripts: Mapping[Operation, str]
    problems: tuple[str, ...]


def read_declarations(annotations: Mapping[str, str]) -> Declarations:
    """A misspelt name is a problem, and counts as the name that it is nearest to.

    To ignore it would be to run work twice because of a typo.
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
    """Those that hold, as users write them."""
    return [name for name, field in TRAIT_FIELDS.items() if getattr(traits, field)]
