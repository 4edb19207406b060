"""Pods that have no node yet but will get one first: pending pods, and reserved replicas."""

from collections.abc import Collection, Hashable

from msgspec import Struct

from restow.capacity.charges import Charges
from restow.capacity.demand import Demand
from restow.capacity.following import Following
from restow.capacity.footprint import Pairs
from restow.capacity.load import Histogram, Load
from restow.capacity.reach import Loads
from restow.capacity.store.arrays import Mask
from restow.capacity.store.contents import Contents
from restow.capacity.store.links import Links, bump, link, linked, unlink
from restow.capacity.tally import VOLUMES, Crowd


class Group(Struct, frozen=True, eq=False, gc=False):
    """The waiting pods of one template."""

    demand: Demand
    count: int
    """Of a reservation, only the pods that admission and the namespace's quotas allow."""
    landing: int
    """How many of them can get a node. The rest are stuck, and take no room."""
    basis: Hashable = None
    """What admission saw of the member, if the pods are still to be created."""


class Waiting:
    def __init__(self, contents: Contents) -> None:
        self.groups: dict[Hashable, Group] = {}
        self.stuck: set[Hashable] = set()
        self.charges = Charges(contents)
        self.histograms: dict[str, Histogram] = {}
        """Of all pods that may land."""
        self._contents = contents
        self._loads = Loads(contents.nodes)
        self._signatures: dict[Group, Hashable] = {}
        self._alike: dict[Hashable, int] = {}
        self._landing_alike: dict[Hashable, int] = {}
        self._by_record: Links[int, Group] = {}
        self._following = Following(contents, self._landing)

    def put(self, key: Hashable, group: Group | None) -> None:
        if old := self.groups.pop(key, None):
            self._count(old, self._signatures.pop(old), -1)
            self.stuck.discard(key)
        if group:
            self.groups[key] = group
            if group.landing < group.count:
                self.stuck.add(key)
            signature = self._signatures[group] = group.demand.signature()
            self._count(group, signature, 1)

    def rivals_of(self, demand: Demand, planned: bool) -> "Competition":
        """Pods just like the template are its first replicas; only the others are rivals."""
        signature, ours = demand.signature(), demand.node_filter
        alike = self._alike.get(signature, 0)
        own = alike and self._landing_alike.get(signature, 0)
        only_own = own > 0 and self._loads.by_filter[ours].pods == own
        loads, reach = self._loads.around(ours, planned, only_own)
        followers = []
        if self._following.terms.holders:
            followers = [
                g for g in self._following.freed(demand) if self._signatures[g] != signature
            ]
        load = loads[0] if len(loads) == 1 and not (own or followers) else Load.sum(loads)
        if own and loads:
            load.add(_requests(demand), -own)
        if followers:
            reach = reach | self._loads.reach({g.demand.node_filter for g in followers}, planned)
            for group in followers:
                load.add(_requests(group.demand), group.count - group.landing)
        return Competition(self, signature, planned, alike, load, reach, not followers)

    def crowd(self, records: Collection[int], but: Hashable, planned: bool) -> Crowd | None:
        groups = [each for each in self._landing(records) if self._signatures[each] != but]
        if not groups:
            return None
        reach = self._loads.reach({group.demand.node_filter for group in groups}, planned)
        return Crowd(sum(group.landing for group in groups), reach)

    def _landing(self, records: Collection[int]) -> list[Group]:
        numbers = self._by_record.keys() & records
        return [group for number in numbers for group in linked(self._by_record, number)]

    def _count(self, group: Group, signature: Hashable, sign: int) -> None:
        if not group.count:
            return
        demand, requests = group.demand, _requests(group.demand)
        bump(self._alike, signature, sign * group.count)
        if group.basis and sign > 0:
            self.charges.add(group, demand, group.count)
        elif group.basis:
            self.charges.remove(group, demand.namespace)
        if demand.attracts and group.landing < group.count:
            self._following.count_stuck(group, demand.attracts[0], sign)
            self._note(requests, sign * (group.count - group.landing))
        if not group.landing:
            return
        bump(self._landing_alike, signature, sign * group.landing)
        self._loads.add(demand.node_filter, requests, sign * group.landing)
        self._note(requests, sign * group.landing)
        if self._following.terms.holders:
            self._following.count_landing(group, demand, sign)
        index = self._contents.pods.index
        if sign > 0:
            link(self._by_record, index.hold(demand.record()), group)
        else:
            unlink(self._by_record, number := index.ids[demand.record()], group)
            index.release(number)

    def _note(self, requests: Pairs, count: int) -> None:
        for name, value in requests:
            if name != "pods":
                if (histogram := self.histograms.get(name)) is None:
                    histogram = self.histograms[name] = Histogram(name)
                histogram.add(value, count)
                if not histogram.pods:
                    del self.histograms[name]


class Competition(Struct, frozen=True, gc=False):
    """The waiting pods as one template sees them."""

    waiting: Waiting
    signature: Hashable
    planned: bool
    alike: int
    load: Load
    reach: Mask
    certain: bool
    """Whether all of the load will land."""

    @property
    def volumes(self) -> int:
        return self.load.totals.get(VOLUMES, 0)

    def among(self, records: Collection[int]) -> Crowd | None:
        return self.waiting.crowd(records, self.signature, self.planned)


def _requests(demand: Demand) -> Pairs:
    shape = demand.shape
    volumes = len(demand.claims) + len(shape.ephemeral_classes)
    volumes += len(demand.question.claim_templates)
    return (*shape.requests, (VOLUMES, volumes)) if volumes else shape.requests
