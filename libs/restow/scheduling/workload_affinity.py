"""Track where each workload affinity and anti-affinity group runs, for the filters to read."""

from collections import Counter
from dataclasses import dataclass, field

from restow.model.binding import Binding
from restow.model.meta import Key


@dataclass(slots=True)
class _Group:
    placed: int = 0
    clusters: Counter[str] = field(default_factory=Counter)


class WorkloadAffinityIndex:
    """An index of bindings by group, within each namespace. `put` a binding whenever it changes."""

    def __init__(self) -> None:
        self._groups: dict[tuple[str, str, bool], _Group] = {}
        self._members: dict[Key, Binding] = {}

    def put(self, binding: Binding) -> None:
        self.remove(binding.key)
        if binding.spec.clusters and any(name for _, name, _ in _groups_of(binding)):
            self._members[binding.key] = binding
            self._count(binding, 1)

    def remove(self, key: Key) -> None:
        if binding := self._members.pop(key, None):
            self._count(binding, -1)

    def together(self, binding: Binding) -> frozenset[str] | None:
        group = self._others(binding, _groups_of(binding)[0])
        if not group.placed:
            return None
        return frozenset(name for name, count in group.clusters.items() if count == group.placed)

    def apart(self, binding: Binding) -> frozenset[str]:
        return frozenset(self._others(binding, _groups_of(binding)[1]).clusters)

    def _others(self, binding: Binding, name: tuple[str, str, bool]) -> _Group:
        group = self._groups.get(name) or _Group()
        own = self._members.get(binding.key)
        if group.placed and own and name in _groups_of(own):
            return _Group(group.placed - 1, group.clusters - Counter(own.shares.keys()))
        return group

    def _count(self, binding: Binding, change: int) -> None:
        for name in _groups_of(binding):
            if name[1]:
                group = self._groups.setdefault(name, _Group())
                group.placed += change
                group.clusters += Counter(dict.fromkeys(binding.shares, change))
                if not group.placed:
                    del self._groups[name]


def _groups_of(binding: Binding) -> list[tuple[str, str, bool]]:
    """The keys of the binding's two groups: (namespace, name, whether it is the affinity group)."""
    namespace, groups = binding.metadata.namespace, binding.spec.workload_affinity_groups
    return [
        (namespace, groups.affinity_group, True),
        (namespace, groups.anti_affinity_group, False),
    ]
