"""What pods that are still to be created will add to the quotas of their namespaces."""

from collections.abc import Hashable, Mapping

from restow.capacity.demand import Demand
from restow.capacity.footprint import Amounts, add
from restow.capacity.rules.quota import Scoped, usage_of
from restow.capacity.store.contents import Contents


class Charges:
    """A namespace's pods are added up only when it is asked about, and so only under a quota."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._due: dict[str, dict[Hashable, tuple[Demand, int]]] = {}
        self._charged: dict[Hashable, tuple[Scoped, Amounts, int]] = {}
        self._totals: dict[str, dict[Scoped, Amounts]] = {}

    def add(self, key: Hashable, demand: Demand, count: int) -> None:
        self._due.setdefault(demand.namespace, {})[key] = demand, count

    def remove(self, key: Hashable, namespace: str) -> None:
        if charged := self._charged.pop(key, None):
            scoped, usage, count = charged
            self._charge(namespace, scoped, usage, -count)
            return
        del self._due[namespace][key]
        if not self._due[namespace]:
            del self._due[namespace]

    def of(self, namespace: str) -> Mapping[Scoped, Amounts]:
        for key, (demand, count) in self._due.pop(namespace, {}).items():
            self._charged[key] = *usage_of(self._contents, demand), count
            self._charge(namespace, *self._charged[key])
        return self._totals.get(namespace, {})

    def _charge(self, namespace: str, scoped: Scoped, usage: Amounts, count: int) -> None:
        by_scope = self._totals.setdefault(namespace, {})
        add(used := by_scope.setdefault(scoped, {}), usage.items(), count)
        if not used["pods"]:
            del by_scope[scoped]
        if not by_scope:
            del self._totals[namespace]
