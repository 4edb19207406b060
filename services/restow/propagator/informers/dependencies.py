"""Which objects the workloads in one member depend on."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import Generic, TypeVar

from restow.model.meta import Key
from restow.model.selectors import LabelSelector, Requirement
from restow.model.view import View
from restow.propagator.objects import Kind, Ref

T = TypeVar("T", bound=Hashable)


class DependencyRef(View):
    """One object by name, or else those with some labels."""

    kind: Kind
    namespace: str = ""
    name: str = ""
    selector: LabelSelector | None = None

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, Key(self.namespace, self.name))


def by_labels(ref: Ref) -> Ref:
    """The `ref` of the needs that may select this object by its labels."""
    return Ref(ref.kind, Key(ref.key.namespace, ""))


class DependencyIndex(Generic[T]):
    """Each workload's needs, and the terms `T` on which it has them."""

    def __init__(self) -> None:
        self._by_workload: dict[Ref, tuple[tuple[DependencyRef, ...], T]] = {}
        self._counts: dict[Ref, Counter[tuple[tuple[Requirement, ...], T]]] = {}

    def __contains__(self, ref: Ref) -> bool:
        return ref in self._counts

    def __iter__(self) -> Iterator[Ref]:
        return iter(self._counts)

    def put(self, workload: Ref, deps: tuple[DependencyRef, ...], value: T) -> list[DependencyRef]:
        """Gives the needs to look at again: not those that another workload has alike."""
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
        """Those of every workload that needs the object. Empty if none does."""
        if not self._counts:
            return set()
        return {
            value
            for name in (ref, by_labels(ref))
            for requirements, value in self._counts.get(name, ())
            if all(each.matches(labels) for each in requirements)
        }
