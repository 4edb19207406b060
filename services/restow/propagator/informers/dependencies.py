"""Index the objects that workloads depend on, such as their ConfigMaps and Secrets."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import Generic, TypeVar

from restow.model.meta import Key
from restow.model.selectors import LabelSelector, Requirement
from restow.model.view import View
from restow.propagator.objects import Kind, Ref

T = TypeVar("T", bound=Hashable)


class DependencyRef(View):
    """One object by name, or the objects that match a label selector."""

    kind: Kind
    namespace: str = ""
    name: str = ""
    selector: LabelSelector | None = None

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, Key(self.namespace, self.name))


def by_labels(ref: Ref) -> Ref:
    """The key under which the label selectors that may match this object are indexed."""
    return Ref(ref.kind, Key(ref.key.namespace, ""))


class DependencyIndex(Generic[T]):
    """Each workload's dependencies, with a value `T` that `lookup` returns for them."""

    def __init__(self) -> None:
        self._by_workload: dict[Ref, tuple[tuple[DependencyRef, ...], T]] = {}
        self._counts: dict[Ref, Counter[tuple[tuple[Requirement, ...], T]]] = {}

    def __contains__(self, ref: Ref) -> bool:
        return ref in self._counts

    def __iter__(self) -> Iterator[Ref]:
        return iter(self._counts)

    def put(self, workload: Ref, deps: tuple[DependencyRef, ...], value: T) -> list[DependencyRef]:
        """Return the dependencies that have gained their first user or lost their last one."""
        old, old_value = self._by_workload.pop(workload, ((), value))
        if deps:
            self._by_workload[workload] = deps, value
        if (old, old_value) == (deps, value):
            return []
        gained = [dep for dep in deps if self._count(dep, value, 1) == 1]
        return gained + [dep for dep in old if not self._count(dep, old_value, -1)]

    def _count(self, dep: DependencyRef, value: T, change: int) -> int:
        counts = self._counts.setdefault(dep.ref, Counter())
        key = dep.selector.requirements if dep.selector else (), value
        counts[key] += change
        if not counts[key]:
            del counts[key]
        if not counts:
            del self._counts[dep.ref]
        return counts[key]

    def lookup(self, ref: Ref, labels: Mapping[str, str]) -> set[T]:
        """The values of all workloads that depend on the object."""
        if not self._counts:
            return set()
        return {
            value
            for name in (ref, by_labels(ref))
            for requirements, value in self._counts.get(name, ())
            if all(each.matches(labels) for each in requirements)
        }
