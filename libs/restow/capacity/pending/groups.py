"""Pods that have no node yet but will get one first: pending pods, and reserved replicas.

Waiting pods as sums, so that the cost of allowing for them does not grow with their number.

Waiting pods by the nodes that they may land on. Only those that reach ours can take from us.

Stuck pods with pod affinity. They will take room after all if the pod they wait for comes.
"""

from bisect import bisect_left
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from restow.capacity.admission.quota import Charges
from restow.capacity.pods.constraints import Term, selects
from restow.capacity.pods.pod_info import Demand, NodeFilter
from restow.capacity.pods.resources import Amounts, Pairs, add
from restow.capacity.rules.node_filter import verdict
from restow.capacity.store.cluster import Contents
from restow.capacity.store.containers import (
    Links,
    Mask,
    bits_of,
    bump,
    link,
    linked,
    remembered,
    unlink,
)
from restow.capacity.store.nodes import NodeTable
from restow.capacity.store.pods import TermIndex

VOLUMES = "attachable volumes"
"""The name under which a pod's volumes count as a resource of its node."""

# Steps in the base that people write each resource in, so that usual sizes stay as they are.
_BINARY = sorted({digits << shift for digits in range(1, 8) for shift in range(51)})
_DECIMAL = sorted({digits * 10**power for digits in range(1, 100) for power in range(5)})
_DECIMAL += [each for each in _BINARY if each > _DECIMAL[-1]]
_STEPS = {name: (each, np.array(each) - 1) for name, each in (("cpu", _DECIMAL), ("", _BINARY))}

_FEW_SIZES = 16
_MOST_FILTERS = 128
"""With more different ones, any waiting pod is taken to reach any node."""


class Crowd(NamedTuple):
    pods: int
    reach: Mask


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
        self.loads = Loads(contents.nodes)
        self.signatures: dict[Group, Hashable] = {}
        self._alike: dict[Hashable, int] = {}
        self._landing_alike: dict[Hashable, int] = {}
        self._by_record: Links[int, Group] = {}
        self._following = Following(contents, self.groups_of)

    def put(self, key: Hashable, group: Group | None) -> None:
        if old := self.groups.pop(key, None):
            self._count(old, self.signatures.pop(old), -1)
            self.stuck.discard(key)
        if group:
            self.groups[key] = group
            if group.landing < group.count:
                self.stuck.add(key)
            signature = self.signatures[group] = group.demand.signature()
            self._count(group, signature, 1)

    def rivals_of(self, demand: Demand, planned: bool) -> "Competition":
        """Pods just like the template are its first replicas; only the others are rivals."""
        signature, ours = demand.signature(), demand.node_filter
        alike = self._alike.get(signature, 0)
        own = alike and self._landing_alike.get(signature, 0)
        only_own = own > 0 and self.loads.by_filter[ours].pods == own
        loads, reach = self.loads.around(ours, planned, only_own)
        followers = []
        if self._following.terms.holders:
            followers = [
                g for g in self._following.freed(demand) if self.signatures[g] != signature
            ]
        load = loads[0] if len(loads) == 1 and not (own or followers) else Load.sum(loads)
        if own and loads:
            load.add(_requests(demand), -own)
        if followers:
            reach = reach | self.loads.reach({g.demand.node_filter for g in followers}, planned)
            for group in followers:
                load.add(_requests(group.demand), group.count - group.landing)
        return Competition(self, signature, planned, alike, load, reach, not followers)

    def groups_of(self, records: Collection[int]) -> list[Group]:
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
        self.loads.add(demand.node_filter, requests, sign * group.landing)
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
    load: "Load"
    reach: Mask
    certain: bool
    """Whether all of the load will land."""

    @property
    def volumes(self) -> int:
        return self.load.totals.get(VOLUMES, 0)

    def among(self, records: Collection[int]) -> Crowd | None:
        waiting = self.waiting
        groups = [g for g in waiting.groups_of(records) if waiting.signatures[g] != self.signature]
        if not groups:
            return None
        reach = waiting.loads.reach({group.demand.node_filter for group in groups}, self.planned)
        return Crowd(sum(group.landing for group in groups), reach)


class Load:
    def __init__(self) -> None:
        self.totals: Amounts = {}
        self._sizes: dict[Pairs, int] | None = {}

    @property
    def pods(self) -> int:
        return self.totals.get("pods", 0)

    @property
    def sizes(self) -> dict[Pairs, int] | None:
        """How many pods have just these requests. None if there are too many to go through."""
        return self._sizes if self._sizes is None or len(self._sizes) <= _FEW_SIZES else None

    def add(self, requests: Pairs, count: int) -> None:
        if self._sizes is not None:
            bump(self._sizes, requests, count)
        for name, value in requests:
            bump(self.totals, name, value * count)

    @classmethod
    def sum(cls, loads: Sequence["Load"]) -> "Load":
        total = cls()
        for load in loads:
            add(total.totals, load.totals.items())
            if total._sizes is None or (sizes := load.sizes) is None:
                total._sizes = None
            else:
                for size, count in sizes.items():
                    bump(total._sizes, size, count)
        return total


class Histogram:
    """How many pods ask for about this much of one resource, rounded up."""

    def __init__(self, resource: str) -> None:
        self.pods = 0
        self._steps, self._below = _STEPS.get(resource, _STEPS[""])
        self._counts: NDArray[np.float64] = np.zeros(len(self._steps))

    def add(self, value: int, count: int) -> None:
        self.pods += count
        self._counts[min(bisect_left(self._steps, value), len(self._steps) - 1)] += count

    def beyond(self, request: int) -> int:
        """The replicas of this size that the pods displace, after the first that each does."""
        return int(self._counts.dot(self._below // request))


class _Nodes(NamedTuple):
    bits: int
    mask: Mask


class Loads:
    def __init__(self, nodes: NodeTable) -> None:
        self.by_filter: dict[NodeFilter, Load] = {}
        self._nodes, self._all = nodes, Load()
        self._version = -1
        self._passed: dict[Hashable, _Nodes] = {}
        self._overlaps: dict[Hashable, tuple[list[Load], Mask]] = {}

    def add(self, node_filter: NodeFilter, requests: Pairs, count: int) -> None:
        if (load := self.by_filter.get(node_filter)) is None:
            load = self.by_filter[node_filter] = Load()
            self._overlaps.clear()
        load.add(requests, count)
        self._all.add(requests, count)
        if not load.totals:
            del self.by_filter[node_filter]
            self._overlaps.clear()

    def around(self, ours: NodeFilter, planned: bool, but_ours: bool) -> tuple[list[Load], Mask]:
        """The loads that may land where ours may, and all the nodes that they may land on."""
        if len(self.by_filter) > _MOST_FILTERS:
            return [self._all], self._nodes.present(planned)
        self._catch_up()
        key = ours, planned, but_ours
        return remembered(self._overlaps, key, lambda: self._overlap(*key), _MOST_FILTERS)

    def reach(self, filters: Collection[NodeFilter], planned: bool) -> Mask:
        if len(filters) > _MOST_FILTERS:
            return self._nodes.present(planned)
        self._catch_up()
        reach = np.zeros(self._nodes.size, bool)
        for mask in dict([self._passed_by(each, planned) for each in filters]).values():
            reach |= mask
        return reach

    def _overlap(self, ours: NodeFilter, planned: bool, but_ours: bool) -> tuple[list[Load], Mask]:
        wanted = self._passed_by(ours, planned).bits
        filters = [each for each in self.by_filter if self._passed_by(each, planned).bits & wanted]
        whole = len(filters) == len(self.by_filter)
        loads = [self._all] if whole else [self.by_filter[each] for each in filters]
        return loads, self.reach(
            [each for each in filters if not but_ours or each != ours], planned
        )

    def _passed_by(self, node_filter: NodeFilter, planned: bool) -> _Nodes:
        def read() -> _Nodes:
            mask = verdict(self._nodes, node_filter, planned).passed
            return _Nodes(bits_of(mask), mask)

        return remembered(self._passed, (node_filter, planned), read, 8 * _MOST_FILTERS)

    def _catch_up(self) -> None:
        if self._version != self._nodes.version:
            self._version, self._passed, self._overlaps = self._nodes.version, {}, {}


class Following:
    """Only a pod's first term is read, and of two waiting pods no namespace selector is."""

    def __init__(self, contents: Contents, landing: Callable[[set[int]], Iterable[Group]]) -> None:
        """`landing` gives the groups of these records that can get a node."""
        self.terms: TermIndex[Group] = TermIndex()
        self._contents, self._landing = contents, landing
        self._leaders: dict[Term, set[Group]] = {}

    def count_stuck(self, group: Group, term: Term, sign: int) -> None:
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

    def count_landing(self, group: Group, demand: Demand, sign: int) -> None:
        for term in self.terms.near(demand.namespace, demand.labels):
            if selects(term.selector, demand.labels):
                leaders = self._leaders.setdefault(term, set())
                (leaders.add if sign > 0 else leaders.discard)(group)
                if not leaders:
                    del self._leaders[term]

    def freed(self, demand: Demand) -> set[Group]:
        """Those that wait for this template, or for other pods that are about to land."""
        near, objects = self.terms.near(demand.namespace, demand.labels), self._contents.objects
        found: set[Group] = set()
        for term in near:
            if demand.is_matched(term, objects):
                found |= linked(self.terms.holders, term)
        for term, leaders in self._leaders.items():
            found |= linked(self.terms.holders, term) - (leaders if len(leaders) == 1 else set())
        return found


def _requests(demand: Demand) -> Pairs:
    shape = demand.shape
    volumes = len(demand.claims) + len(shape.ephemeral_classes)
    volumes += len(demand.question.claim_templates)
    return (*shape.requests, (VOLUMES, volumes)) if volumes else shape.requests
