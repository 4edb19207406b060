"""Stuck pods with pod affinity. They will take room after all if the pod they wait for comes."""

from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from restow.capacity.demand import Demand
from restow.capacity.store.contents import Contents
from restow.capacity.store.links import linked
from restow.capacity.store.term_index import TermIndex
from restow.capacity.terms import Term, selects

G = TypeVar("G")


class Following(Generic[G]):
    """Only a pod's first term is read, and of two waiting pods no namespace selector is."""

    def __init__(self, contents: Contents, landing: Callable[[set[int]], Iterable[G]]) -> None:
        """`landing` gives the groups of these records that can get a node."""
        self.terms: TermIndex[G] = TermIndex()
        self._contents, self._landing = contents, landing
        self._leaders: dict[Term, set[G]] = {}

    def count_stuck(self, group: G, term: Term, sign: int) -> None:
        if sign < 0:
            self.terms.remove(term, group)
            if term not in self.terms.holders:
                self._leaders.pop(term, None)
            return
        if term not in self.terms.holders:
            where = term.namespaces if term.namespace_selector is None else None
            if found := {*self._landing(self._contents.pods.index.select(term.selector, where))}:
                self._leaders[term] = found
        self.terms.add(term, group)

    def count_landing(self, group: G, demand: Demand, sign: int) -> None:
        for term in self.terms.near(demand.namespace, demand.labels):
            if selects(term.selector, demand.labels):
                leaders = self._leaders.setdefault(term, set())
                (leaders.add if sign > 0 else leaders.discard)(group)
                if not leaders:
                    del self._leaders[term]

    def freed(self, demand: Demand) -> set[G]:
        """Those that wait for this template, or for other pods that are about to land."""
        near, objects = self.terms.near(demand.namespace, demand.labels), self._contents.objects
        found: set[G] = set()
        for term in near:
            if demand.is_matched(term, objects):
                found |= linked(self.terms.holders, term)
        for term, leaders in self._leaders.items():
            found |= linked(self.terms.holders, term) - (leaders if len(leaders) == 1 else set())
        return found
