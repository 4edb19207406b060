"""Where each policy's workloads run, so that its other objects can stay with them."""

from collections import Counter
from collections.abc import Callable

from restow.model.binding import Binding
from restow.model.meta import Key
from restow.model.traits import Progress
from restow.scheduling.readiness import counted

_Place = tuple[Key, str, str]
"""A policy, a namespace or "" for any, and a cluster."""


class Anchors:
    def __init__(self, lifted: Callable[[], object]) -> None:
        """`lifted` hears when a policy's last workload has left a cluster."""
        self._workloads: Counter[_Place] = Counter()
        self._lifted = lifted

    def of(self, binding: Binding) -> frozenset[str]:
        """Those of its clusters in which a workload of its policy and its namespace runs."""
        policy, namespace = binding.policy, binding.metadata.namespace
        return frozenset(
            name for name in binding.shares if (policy, namespace, name) in self._workloads
        )

    def changed(self, old: Binding | None, new: Binding | None) -> None:
        before, after = _places(old), _places(new)
        self._workloads.update(after - before)
        for place in before - after:
            self._workloads[place] -= 1
            if not self._workloads[place]:
                del self._workloads[place]
                self._lifted()


def _places(binding: Binding | None) -> set[_Place]:
    if not (binding and binding.is_workload and (policy := binding.policy)):
        return set()
    run = binding.state.run
    return {
        (policy, namespace, name)
        for name, share in counted(binding, binding.shares).items()
        for namespace in (binding.metadata.namespace, policy.namespace)
        if share and not (run and (run.finished or run.progress.get(name) is Progress.FINISHED))
    }
