"""Which objects the workloads in one member depend on."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import Generic, TypeVar

from restow.model.meta import Key
from restow.model.selectors import LabelSelector, Requirement
from restow.model.view import View
from restow.propagator.objects import Kind, Ref

T = TypeVar("T", bound=Hashable)


class Need(View):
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


class Needs(Generic[T]):
    """Each workload's needs, and the terms `T` on which it has them."""

    def __init__(self) -> None:
        self._of: dict[Ref, tuple[tuple[Need, ...], T]] = {}
        self._counts: dict[Ref, Counter[tuple[tuple[Requirement, ...], T]]] = {}

    def __contains__(self, ref: Ref) -> bool:
        return ref in self._counts

    def __iter__(self) -> Iterator[Ref]:
        return iter(self._counts)

    def put(self, workload: Ref, needs: tuple[Need, ...], terms: T) -> list[Need]:
        """Gives the needs to look at again: not those that another workload has alike."""
        old, old_terms = self._of.pop(workload, ((), terms))
        if needs:
            self._of[workload] = needs, terms
        if (old, old_terms) == (needs, terms):
            return []
        gained = [need for need in needs if self._count(need, terms, 1) == 1]
        return gained + [need for need in old if not self._count(need, old_terms, -1)]

    def _count(self, need: Need, terms: T, change: int) -> int:
        counts = self._counts.setdefault(need.ref, Counter())
        way = need.selector.requirements if need.selector else (), terms
        counts[way] += change
        if not counts[way]:
            del counts[way]
        if not counts:
            del self._counts[need.ref]
        return counts[way]

    def terms(self, ref: Ref, labels: Mapping[str, str]) -> set[T]:
        """Those of every workload that needs the object. Empty if none does."""
        if not self._counts:
            return set()
        return {
            terms
            for name in (ref, by_labels(ref))
            for requirements, terms in self._counts.get(name, ())
            if all(each.matches(labels) for each in requirements)
        }
