"""The distinct pod records of a member, found by label, namespace, owner, port or claim."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from collections.abc import Set as AbstractSet
from enum import Enum, auto
from typing import Any

from restow.capacity.records import PodRecord
from restow.capacity.terms import Selector, Term, selects

_NONE: frozenset[int] = frozenset()


class By(Enum):
    NAMESPACE = auto()
    OWNER = auto()
    PORT = auto()
    CLAIM = auto()
    DEVICES = auto()

    __hash__ = object.__hash__


class RecordIndex:
    """Gives each record a small id for as long as somebody holds it. Id 0 is never used."""

    def __init__(self) -> None:
        self.ids: dict[PodRecord, int] = {}
        self.records: list[Any] = [None]
        self.holders = [0]
        self._spare: list[int] = []
        # Most values belong to one record, and a bare id is a tenth the size of a set.
        self._fields: dict[Hashable, dict[Hashable, int | set[int]]] = {}
        self._repelling: dict[Hashable, dict[Hashable, int | set[int]]] = {}

    def hold(self, record: PodRecord) -> int:
        number = self.ids.get(record) or self._add(record)
        self.holders[number] += 1
        return number

    def release(self, number: int) -> None:
        self.holders[number] -= 1
        if self.holders[number]:
            return
        record = self.records[number]
        for index, field, value in self._entries(record):
            values = index[field]
            if isinstance(found := values[value], set) and len(found) > 1:
                found.remove(number)
            else:
                del values[value]
                if not values:
                    del index[field]
        del self.ids[record]
        self.records[number] = None
        self._spare.append(number)

    def find(self, field: By | str, value: Hashable) -> AbstractSet[int]:
        """The records with this value. A string as the field is a label's key."""
        values = self._fields.get(field)
        return _as_set(values.get(value)) if values else _NONE

    def namespaces(self) -> Iterable[Any]:
        return self._fields.get(By.NAMESPACE, ())

    def select(self, selector: Selector | None, namespaces: Iterable[str]) -> set[int]:
        if selector is None:
            return set()
        indexed = [
            self._any_of(each.key, each.values) for each in selector if each.operator == "In"
        ]
        rest = tuple([each for each in selector if each.operator != "In"])
        indexed.sort(key=len)
        found: set[int] = set()
        for namespace in namespaces:
            within = self.find(By.NAMESPACE, namespace)
            for each in indexed:
                within = within & each
            found |= within
        return {n for n in found if selects(rest, self.records[n].labels)} if rest else found

    def may_repel(self, namespace: str, labels: Mapping[str, str]) -> set[int]:
        """At least the records with an anti-affinity term that matches such a pod."""
        found: set[int] = set()
        keys: Any
        for keys, anchors in self._repelling.items():
            if not keys or keys[0] in labels:
                values = tuple(map(labels.get, keys))
                for where in (namespace, None):
                    if anchored := anchors.get((where, *values)):
                        found |= _as_set(anchored)
        return found

    def _any_of(self, key: str, values: tuple[str, ...]) -> AbstractSet[int]:
        sets = [self.find(key, value) for value in values]
        return sets[0] if len(sets) == 1 else _NONE.union(*sets)

    def _add(self, record: PodRecord) -> int:
        if not self._spare:
            self._spare.append(len(self.records))
            self.records.append(None)
            self.holders.append(0)
        number = self.ids[record] = self._spare.pop()
        self.records[number] = record
        for index, field, value in self._entries(record):
            if (values := index.get(field)) is None:
                values = index[field] = {}
            found = values.setdefault(value, number)
            if isinstance(found, set):
                found.add(number)
            elif found != number:
                values[value] = {found, number}
        return number

    def _entries(
        self, record: PodRecord
    ) -> Iterator[tuple[dict[Hashable, dict[Hashable, int | set[int]]], Hashable, Hashable]]:
        fields = self._fields
        yield fields, By.NAMESPACE, record.namespace
        for key, value in zip(record.label_keys, record.label_values, strict=True):
            yield fields, key, value
        if record.owner:
            yield fields, By.OWNER, (record.namespace, *record.owner)
        if record.shape.ports:
            for port in {port[:2] for port in record.shape.ports}:
                yield fields, By.PORT, port
        for claim in record.claims:
            yield fields, By.CLAIM, (record.namespace, claim)
        if record.shape.uses_devices:
            yield fields, By.DEVICES, True
        if record.repels:
            for keys, anchor in {each for term in record.repels for each in _anchors(term)}:
                yield self._repelling, keys, anchor


def _as_set(found: int | set[int] | None) -> AbstractSet[int]:
    return {found} if isinstance(found, int) else found or _NONE


def _anchors(term: Term) -> Iterator[tuple[tuple[str, ...], tuple[str | None, ...]]]:
    """The labels and the namespace that any pod which the term matches must have."""
    if term.selector is not None:
        exact = [each for each in term.selector if each.operator == "In" and len(each.values) == 1]
        keys = tuple([each.key for each in exact])
        for namespace in term.namespaces if term.namespace_selector is None else (None,):
            yield keys, (namespace, *[each.values[0] for each in exact])
