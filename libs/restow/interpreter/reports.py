"""What a binding wants the members to run, for judging what they report as a whole."""

from collections.abc import Sequence
from typing import NamedTuple

from restow.interpreter.fields import read
from restow.interpreter.health import generation_in, status_of
from restow.model.binding import Binding
from restow.model.placement import Strategy
from restow.model.view import Tree


class Report(NamedTuple):
    """One entry of a binding's `aggregatedStatus`."""

    member: str
    status: Tree
    """Empty until the member has reported one."""
    is_healthy: bool
    is_current: bool
    """Whether the member has acted on the hub's latest generation."""


class Reports(NamedTuple):
    all: list[Report]
    holders: frozenset[str]
    """The members with a share. The others are leaving."""
    copies: int | None
    """How many whole copies must run. None if the replicas are divided."""
    placed: int | None
    """The sum of the shares, if it is known."""
    is_moving: bool

    def lacks_placement(self, replicas: int) -> bool:
        return self.copies is None and self.placed is not None and self.placed < replicas

    @property
    def are_current(self) -> bool:
        return all(each.is_current for each in self.all)


def reports_of(tree: Tree, items: Sequence[Tree], binding: Binding | None) -> Reports:
    """Without the binding, every member that has an entry counts as having a share."""
    generation = read(tree, "metadata.generation", 0)
    found = [_report(item, generation) for item in items]
    members = frozenset(each.member for each in found)
    if binding is None:
        return Reports(found, members, None, None, is_moving=False)
    shares, move, placement = binding.shares, binding.state.move, binding.spec.placement
    is_moving = move is not None or not members <= shares.keys()
    if binding.has_replicas and placement and placement.strategy is not Strategy.DUPLICATED:
        return Reports(found, frozenset(shares), None, sum(shares.values()), is_moving)
    # In a move the shares name both the sources and the destinations.
    copies = min(len(move.origin), len(move.target)) if move else len(shares)
    return Reports(found, frozenset(shares), max(copies, 1), None, is_moving)


def _report(item: Tree, generation: int) -> Report:
    status = status_of(item)
    is_applied = item.get("applied") is not False
    own, source = (
        generation_in(status.get(n)) for n in ("generation", "resourceTemplateGeneration")
    )
    observed = generation_in(status.get("observedGeneration"))
    has_acted = observed is None or own is None or observed >= own
    is_current = bool(status) and has_acted and (source >= generation if source else is_applied)
    return Report(
        read(item, "clusterName", ""), status, item.get("health") == "Healthy", is_current
    )
