"""`BuiltIn`, the record of one built-in kind's operations, and helpers for writing them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from restow.interpreter.aggregation import MemberReports
from restow.interpreter.fields import mapping, omit, pick, read
from restow.interpreter.operations import Dependency, Operation, Replicas
from restow.model.view import Tree

Statuses: TypeAlias = Sequence[tuple[str, Tree | None]]
"""Each member's name and reflected status, which is None until it has been collected."""


@dataclass(frozen=True, slots=True)
class BuiltIn:
    """`revise`, `retain` and `strip` change their first argument, which is a copy."""

    replicas: Callable[[Tree], Replicas | None] | None = None
    revise: Callable[[Tree, int], None] | None = None
    retain: Callable[[Tree, Tree], None] | None = None
    reflect: Callable[[Tree], Tree | None] | None = None
    aggregate: Callable[[Tree, Statuses], Tree] | None = None
    """Returns the hub's status, added up from the members' statuses."""
    conclude: Callable[[Tree, Tree, MemberReports], Tree] | None = None
    """Adds conditions. It gets the aggregated object, the earlier status and the reports."""
    health: Callable[[Tree], bool] | None = None
    dependencies: Callable[[Tree], list[Dependency]] | None = None
    strip: Callable[[Tree], None] | None = None

    def answers(self, operation: Operation) -> bool:
        return getattr(self, operation.name.lower(), None) is not None


def reflecting(*fields: str) -> Callable[[Tree], Tree | None]:
    return lambda tree: pick(mapping(tree, "status"), *fields) if "status" in tree else None


def collected(statuses: Statuses) -> list[Tree]:
    return [status for _, status in statuses if status is not None]


def sums(statuses: Statuses, names: Sequence[str]) -> dict[str, int]:
    return {name: sum(read(status, name, 0) for status in collected(statuses)) for name in names}


def with_counts(status: Tree, counts: dict[str, int], always: Sequence[str] = ()) -> Tree:
    """Set counts, omitting zeros as the API server does, so that an unchanged status is equal."""
    kept = {name: value for name, value in counts.items() if value or name in always}
    return omit(status, *counts) | kept


def first_phase(statuses: Statuses, order: Sequence[str]) -> str:
    """The first phase of `order` that any member is in. One that has not reported is Pending."""
    phases = {read(status, "phase", "Pending") for _, status in statuses}
    return next((phase for phase in order if phase in phases), "Pending")
