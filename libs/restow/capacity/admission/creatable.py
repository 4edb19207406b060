"""How many pods of each reservation the API server would let its controller create."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from restow.capacity.admission.quota import Headroom, Scoped, usage_of
from restow.capacity.pods.demand import Demand
from restow.capacity.pods.resources import Amounts
from restow.capacity.store.contents import Contents
from restow.model.admission import ResourceQuota


@dataclass(slots=True)
class _Request:
    demand: Demand
    asked: int
    allowed: int
    usage: tuple[Scoped, Amounts] | None = None


class Creatable:
    """The reservations of a namespace share its quotas, in the order in which they came.

    A namespace with no quota and no refused pod is never looked at.
    """

    def __init__(self, contents: Contents) -> None:
        self.stale: set[str] = set()
        """The namespaces whose quotas or reservations have changed since `changes`."""
        self._contents = contents
        self._requests: dict[str, dict[Hashable, _Request]] = {}

    def add(self, key: Hashable, demand: Demand, count: int) -> None:
        """All of them count as allowed until `changes` says otherwise."""
        self._requests.setdefault(demand.namespace, {})[key] = _Request(demand, count, count)
        if demand.refusal or self._has_quota(demand.namespace):
            self.stale.add(demand.namespace)

    def remove(self, key: Hashable, namespace: str) -> None:
        del self._requests[namespace][key]
        if not self._requests[namespace]:
            del self._requests[namespace]
        elif self._has_quota(namespace):
            self.stale.add(namespace)

    def readmitted(self, key: Hashable, demand: Demand) -> None:
        """Admission now makes another pod of the template. It keeps its place in the order."""
        request = self._requests[demand.namespace][key]
        request.demand, request.usage = demand, None
        self.stale.add(demand.namespace)

    def changes(self) -> Iterator[tuple[Hashable, int]]:
        """Each reservation of which another number of pods is allowed now, with that number."""
        while self.stale:
            namespace = self.stale.pop()
            if not (requests := self._requests.get(namespace)):
                continue
            headroom = Headroom(self._contents, namespace)
            for key, request in requests.items():
                allowed = 0
                if not request.demand.refusal:
                    request.usage = request.usage or usage_of(self._contents, request.demand)
                    allowed = headroom.take(request.demand, *request.usage, request.asked)
                if allowed != request.allowed:
                    request.allowed = allowed
                    yield key, allowed

    def _has_quota(self, namespace: str) -> bool:
        return (ResourceQuota, namespace) in self._contents.objects.held
