"""Give each member its part of work that runs to completion."""

from restow.model.binding import Binding
from restow.model.placement import Strategy
from restow.model.view import Tree
from restow.policy.shares import completions_of
from restow.propagator.case import Case
from restow.propagator.objects import Kind

_JOB = Kind("batch", "Job")


def with_part(tree: Tree, case: Case, binding: Binding) -> Tree:
    """A Job that exists keeps its part, which its API server would not let change."""
    placement = binding.spec.placement
    if case.ref.kind != _JOB or "completions" not in tree["spec"]:
        return tree
    if not placement or placement.strategy is Strategy.DUPLICATED:
        return tree
    part = completions_of(case.cluster.name, binding.shares, tree["spec"]["completions"])
    there = case.copy.item.tree()["spec"] if case.copy else {}
    return tree | {"spec": tree["spec"] | {"completions": there.get("completions", part)}}
