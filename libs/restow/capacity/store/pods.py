"""Pods as two columns, a node row and a record id. A pod's event changes one row of each table."""

from array import array
from collections.abc import Hashable, Iterable, KeysView

import numpy as np

from restow.capacity.pods.records import PodRecord
from restow.capacity.store.arrays import Counts, grown
from restow.capacity.store.index import RecordIndex
from restow.capacity.store.links import bump
from restow.capacity.store.nodes import NOWHERE, NodeTable


class PodTable:
    def __init__(self, nodes: NodeTable) -> None:
        self.index = RecordIndex()
        self.members: dict[int, array[int]] = {}
        """The slots of each record's pods."""
        self.mounting: dict[int, dict[int, int]] = {}
        """For each node, the counts of its records that have volumes."""
        self.remounted: set[int] = set()
        """The rows where that has changed, until their reader clears them."""
        self.pending: dict[PodRecord, int] = {}
        """The count of each pending record that has changed, until their reader clears them."""
        self.version = 0
        """Grows when a node gains or loses a pod."""
        self._nodes = nodes
        self._slots: dict[Hashable, int] = {}
        self._spare: list[int] = []
        self._rows = np.zeros(0, np.int32)
        self._row_cells = self._rows.data
        self._ids = array("i")
        self._places = array("i")
        """Where each slot stands among the members of its record."""

    def identities(self) -> KeysView[Hashable]:
        return self._slots.keys()

    def get(self, identity: Hashable) -> tuple[str, PodRecord] | None:
        if (slot := self._slots.get(identity)) is None:
            return None
        return self._nodes.names[self._row_cells[slot]], self.index.records[self._ids[slot]]

    def put(self, identity: Hashable, node: str, record: PodRecord) -> bool:
        """Whether anything has changed."""
        if identity in self._slots:
            if self.get(identity) == (node, record):
                return False
            self.remove(identity)
        if not self._spare:
            self._grow()
        slot = self._slots[identity] = self._spare.pop()
        self._row_cells[slot] = row = self._nodes.row(node)
        self._ids[slot] = number = self.index.hold(record)
        if (members := self.members.get(number)) is None:
            members = self.members[number] = array("i")
            self._nodes.add_columns(record.shape.requests)
        self._places[slot] = len(members)
        members.append(slot)
        self._count(row, number, record, 1)
        return True

    def remove(self, identity: Hashable) -> bool:
        if (slot := self._slots.pop(identity, None)) is None:
            return False
        row, number = self._row_cells[slot], self._ids[slot]
        members = self.members[number]
        if (last := members.pop()) != slot:
            place = self._places[last] = self._places[slot]
            members[place] = last
        elif not members:
            del self.members[number]
        self._spare.append(slot)
        self._count(row, number, self.index.records[number], -1)
        self.index.release(number)
        self._nodes.release(row)
        return True

    def count(self, number: int) -> int:
        return len(self.members.get(number, ()))

    def by_node(self, numbers: Iterable[int]) -> Counts:
        """How many pods of these records each node has."""
        slots = np.frombuffer(b"".join(filter(None, map(self.members.get, numbers))), np.intc)
        counts = np.bincount(self._rows.take(slots), minlength=self._nodes.size)
        counts[NOWHERE] = 0
        return counts

    def _count(self, row: int, number: int, record: PodRecord, step: int) -> None:
        if row == NOWHERE:
            if record.pending_spec:
                self.pending[record] = self.count(number)
            return
        self.version += 1
        cells, shape = self._nodes.cells, record.shape
        for name, value in shape.requests:
            cells[name][row] -= step * value
        if record.claims or shape.ephemeral_classes:
            bump(self.mounting.setdefault(row, {}), number, step)
            if not self.mounting[row]:
                del self.mounting[row]
            self.remounted.add(row)

    def _grow(self) -> None:
        size = len(self._rows)
        more = 64 + min(size // 8, 16384)
        self._spare += range(size + more - 1, size - 1, -1)
        self._rows = grown(self._rows, size + more)
        self._row_cells = self._rows.data
        for column in (self._ids, self._places):
            column.frombytes(bytes(more * column.itemsize))
