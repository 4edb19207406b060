"""Waiting pods by the nodes that they may land on. Only those that reach ours can take from us."""

from collections.abc import Collection, Hashable
from typing import NamedTuple

import numpy as np

from restow.capacity.demand import NodeFilter
from restow.capacity.footprint import Pairs
from restow.capacity.load import Load
from restow.capacity.rules.node_filter import verdict
from restow.capacity.store.arrays import Mask, bits_of
from restow.capacity.store.links import remembered
from restow.capacity.store.nodes import NodeTable

_MOST_FILTERS = 128
"""With more different ones, any waiting pod is taken to reach any node."""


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
