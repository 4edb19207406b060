"""Whole objects to write, for the changes that server-side apply cannot make."""

import re
from typing import Any

from restow.interpreter.fields import copied
from restow.kube.errors import ApiError
from restow.model.view import Tree
from restow.propagator.fieldsets import FieldSet, children, has_parts, rebuilt

_UNKNOWN = re.compile(r" \.(\S+): field not declared in schema")


def breaks_schema(error: ApiError) -> bool:
    """Only apply refuses an unknown field, or a list with one key twice, as variables often are."""
    return "failed to create typed patch object" in str(error)


def unknown_fields(error: ApiError) -> list[str]:
    return _UNKNOWN.findall(str(error))


def merged(sent: Any, observed: Any, ours: FieldSet, anyones: FieldSet) -> Any:
    """What applying `sent` would give: its fields, and those of `observed` that are not ours."""
    parts = children(sent, anyones)
    if not (has_parts(anyones) and type(sent) is type(observed) and isinstance(sent, dict | list)):
        return sent
    found, sending = dict(children(observed, anyones)), dict(parts)
    result = [
        (step, merged(child, found.get(step), ours.get(step, {}), anyones.get(step, {})))
        for step, child in parts
    ]
    theirs = [it for it in found.items() if it[0] not in sending and it[0] not in ours]
    return rebuilt(sent, result + theirs)


def with_clashes_replaced(observed: Tree, wanted: Tree, error: ApiError) -> Tree | None:
    """`observed`, with the hub's version of each part that the member found invalid.

    Apply only adds to what the member has, and the sum may be invalid: two ports of one name, two
    handlers in a probe, a rollingUpdate beside Recreate. None if there is nothing to replace.
    """
    result = copied(observed)
    for cause in error.causes:
        path, is_in_list, _ = cause.field.partition("[")
        names = path.split(".")
        *parents, last = names if is_in_list else names[:-1] or names
        target, source = _map_at(result, parents), _map_at(wanted, parents)
        if names[0] not in ("metadata", "status") and last in target:
            del target[last]
            target |= {last: source[last]} if last in source else {}
    return result if result != observed else None


def _map_at(tree: Tree, names: list[str]) -> Tree:
    for name in names:
        tree = inner if isinstance(inner := tree.get(name), dict) else {}
    return tree
