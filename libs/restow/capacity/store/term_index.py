"""Affinity terms, found by the pods that they select."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Generic, TypeAlias, TypeVar

from restow.capacity.store.links import Links, link, linked, unlink
from restow.capacity.terms import Term

H = TypeVar("H", bound=Hashable)

_Keys: TypeAlias = tuple[str, ...]
_Values: TypeAlias = tuple[str | None, ...]
"""A namespace, or None for any, and then a value for each key."""


class TermIndex(Generic[H]):
    def __init__(self) -> None:
        self.holders: Links[Term, H] = {}
        self._by_label: dict[str | None, dict[_Keys, Links[_Values, Term]]] = {}

    def add(self, term: Term, holder: H) -> None:
        if term not in self.holders:
            for label, keys, values in _anchors(term):
                link(self._by_label.setdefault(label, {}).setdefault(keys, {}), values, term)
        link(self.holders, term, holder)

    def remove(self, term: Term, holder: H) -> None:
        unlink(self.holders, term, holder)
        if term not in self.holders:
            for label, keys, values in _anchors(term):
                by_keys = self._by_label[label]
                unlink(by_keys[keys], values, term)
                if not by_keys[keys]:
                    del by_keys[keys]
                if not by_keys:
                    del self._by_label[label]

    def near(self, namespace: str, labels: Mapping[str, str]) -> list[Term]:
        """At least the terms that select such a pod."""
        found: list[Term] = []
        for label in (None, *labels):
            if label in self._by_label:
                for keys, terms in self._by_label[label].items():
                    values = tuple(map(labels.get, keys))
                    for anchor in ((namespace, *values), (None, *values)):
                        if anchor in terms:
                            found += linked(terms, anchor)
        return found


def _anchors(term: Term) -> Iterator[tuple[str | None, _Keys, _Values]]:
    """A label that any selected pod must have, and values that it must have for some keys."""
    if term.selector is None:
        return
    listing = [each for each in term.selector if each.operator == "In"]
    if exact := [each for each in listing if len(each.values) == 1]:
        keys, choices = [each.key for each in exact], [[each.values[0] for each in exact]]
    elif listing:
        keys, choices = [listing[0].key], [[value] for value in set(listing[0].values)]
    else:
        keys, choices = [], [[]]
    label = next(iter(keys or (e.key for e in term.selector if e.operator == "Exists")), None)
    for namespace in set(term.namespaces) if term.namespace_selector is None else (None,):
        for values in choices:
            yield label, tuple(keys), (namespace, *values)
