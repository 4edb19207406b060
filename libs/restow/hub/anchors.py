"""Which workloads a policy's other objects stay with: a Service outlives the pods behind it.

A workload anchors the objects of its policy and its namespace (see `follows_workloads`). The
scheduler keeps their shares where an anchor has one, and the propagator keeps their copies while
an anchor's copy is in the member.
"""

from collections import Counter
from collections.abc import Callable
from typing import TypeAlias

from restow.model.binding import Binding
from restow.model.meta import Key
from restow.model.traits import Progress
from restow.scheduling.readiness import counted

AnchorGroup: TypeAlias = tuple[Key | None, str]
"""A policy, and a namespace or "" for cluster-scoped objects."""


def anchor_group(binding: Binding) -> AnchorGroup:
    """The group whose workloads this binding's object stays with."""
    return binding.policy, binding.metadata.namespace


def anchored_groups(binding: Binding) -> list[AnchorGroup]:
    """The group that this binding anchors. Empty unless it is a workload with a policy."""
    return [anchor_group(binding)] if binding.is_workload and binding.policy else []


class Anchors:
    """Counts the unfinished workloads of each group in each cluster, for the scheduler."""

    def __init__(self, on_released: Callable[[], object]) -> None:
        """`on_released` is called when a group's last workload has left a cluster."""
        self._workloads: Counter[tuple[AnchorGroup, str]] = Counter()
        self._on_released = on_released

    def of(self, binding: Binding) -> frozenset[str]:
        """The binding's clusters in which a workload of its group runs."""
        group = anchor_group(binding)
        return frozenset(name for name in binding.shares if (group, name) in self._workloads)

    def changed(self, old: Binding | None, new: Binding | None) -> None:
        before, after = _anchored_in(old), _anchored_in(new)
        self._workloads.update(after - before)
        for entry in before - after:
            self._workloads[entry] -= 1
            if not self._workloads[entry]:
                del self._workloads[entry]
                self._on_released()


def _anchored_in(binding: Binding | None) -> set[tuple[AnchorGroup, str]]:
    """Each group that the binding anchors, with each cluster in which it does."""
    if not (binding and (groups := anchored_groups(binding))):
        return set()
    # The workloads of a ClusterPropagationPolicy also anchor its cluster-scoped objects.
    groups += [(policy, policy.namespace) for policy, _ in groups if policy]
    run = binding.state.run
    return {
        (group, name)
        for name, share in counted(binding, binding.shares).items()
        for group in groups
        if share and not (run and (run.finished or run.progress.get(name) is Progress.FINISHED))
    }
