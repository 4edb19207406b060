"""Build a workload's `Replicas` record, and find its volume claim templates."""

from collections.abc import Iterator
from typing import Any

from restow.interpreter.fields import mapping
from restow.interpreter.operations import Replicas
from restow.model.errors import InputError
from restow.model.view import Tree

MAX_REPLICAS = 2**31 - 1

_CLAIMS_DEPTH = 5
_NESTED = dict, list
# An ephemeral volume has a claim template too, but its data goes with the pod.
_OF_A_POD = ("volumes", "ephemeral", "containers", "initContainers")


def describe(tree: Tree, count: int, requirements: Tree | None, template: Tree | None) -> Replicas:
    if not 0 <= count <= MAX_REPLICAS:
        raise InputError(f"{count} replicas is not between 0 and {MAX_REPLICAS}")
    return Replicas(count, requirements, template, claim_templates(tree))


def claim_templates(tree: Tree) -> tuple[Tree, ...]:
    found = _claims(mapping(tree, "spec"), _CLAIMS_DEPTH)
    return tuple(claim for claim in found if isinstance(claim, dict))


def _claims(tree: Tree, depth: int) -> Iterator[Any]:
    """Search nested fields too: a replica whose claim is missed could be moved off its data."""
    for key, value in tree.items():
        if key in ("volumeClaimTemplates", "volumeClaimTemplate"):
            yield from value if isinstance(value, list) else [value]
        elif depth and isinstance(value, _NESTED) and key not in _OF_A_POD:
            for inner in value if isinstance(value, list) else [value]:
                if isinstance(inner, dict):
                    yield from _claims(inner, depth - 1)
