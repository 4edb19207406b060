"""The clusters of a hub as columns: one row a cluster, in the order of their names."""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from restow.model.cluster import Cluster
from restow.model.placement import ClusterAffinity, field_matches
from restow.model.selectors import Requirement
from restow.model.state import Shares

T = TypeVar("T")

Mask: TypeAlias = NDArray[np.bool_]
Column: TypeAlias = NDArray[np.int64]

_MAX_REMEMBERED = 4096
KARMADA_FINALIZER = "karmada.io/cluster-controller"


class Fleet:
    """Never changes. Give the fleet that it replaces as `previous`, to keep what still holds."""

    def __init__(self, clusters: Iterable[Cluster], previous: "Fleet | None" = None) -> None:
        self.clusters = tuple(sorted(clusters, key=lambda cluster: cluster.metadata.name))
        self.names = tuple(cluster.metadata.name for cluster in self.clusters)
        self.index = {name: row for row, name in enumerate(self.names)}
        self._remembered: dict[Hashable, Any] = {}
        if previous is not None and self.same_shape(previous):
            self._remembered = previous._remembered

    def __len__(self) -> int:
        return len(self.names)

    def same_shape(self, other: "Fleet") -> bool:
        """Whether the two differ in nothing that a filter reads, and so in room at most."""
        return self.names == other.names and all(
            ours is theirs or _shape(ours) == _shape(theirs)
            for ours, theirs in zip(self.clusters, other.clusters, strict=True)
        )

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute once what depends on `key` and the fleet's shape. Do not change the result."""
        found: T | None = self._remembered.get(key)
        if found is None:
            if len(self._remembered) >= _MAX_REMEMBERED:
                self._remembered.clear()
            found = self._remembered[key] = compute()
        return found

    def where(self, key: Hashable, holds: Callable[[Cluster], bool]) -> Mask:
        return self.remember(key, lambda: np.fromiter(map(holds, self.clusters), bool, len(self)))

    @cached_property
    def ready(self) -> Mask:
        return self.where("ready", lambda cluster: cluster.ready)

    @cached_property
    def deleting(self) -> Mask:
        return self.where("deleting", lambda cluster: cluster.deleting)

    @cached_property
    def run_by_karmada(self) -> bool:
        """Whether Karmada's controller-manager sends the copies, and not Restow's propagator."""
        return any(KARMADA_FINALIZER in one.metadata.finalizers for one in self.clusters)

    def named(self, names: Iterable[str]) -> Mask:
        mask = np.zeros(len(self), bool)
        mask[[self.index[name] for name in names if name in self.index]] = True
        return mask

    def matching(self, affinity: ClusterAffinity) -> Mask:
        """`ClusterAffinity.matches` for every row, from parts that policies have in common."""
        mask = ~self.named(affinity.exclude)
        if affinity.cluster_names:
            mask &= self.named(affinity.cluster_names)
        for wanted in affinity.label_selector.requirements if affinity.label_selector else ():
            mask &= self._with_label(wanted)
        for wanted in affinity.field_selector.match_expressions if affinity.field_selector else ():
            mask &= self._with_field(wanted)
        return mask

    def column(self, values: Mapping[str, int]) -> Column:
        """0 for a cluster that is not named. A name that is not in the fleet is skipped."""
        column = np.zeros(len(self), np.int64)
        for name, value in values.items():
            if (row := self.index.get(name)) is not None:
                column[row] = value
        return column

    def shares(self, column: Column) -> Shares:
        rows = np.flatnonzero(column)
        return dict(zip(self.names_of(rows), column[rows].tolist(), strict=True))

    def names_of(self, rows: Column) -> list[str]:
        return [self.names[row] for row in rows.tolist()]

    def lots(self, workload: str) -> Column:
        """Breaks ties: the same for one workload and cluster, and unrelated between any two."""
        hashes = self.remember("hashes", lambda: np.array([*map(_hash, self.names)], np.uint64))
        mixed = (hashes ^ np.uint64(_hash(workload))) * np.uint64(0x9E3779B97F4A7C15)
        lots: Column = ((mixed ^ (mixed >> 32)) * np.uint64(0xD6E8FEB86659FD93)).view(np.int64)
        return lots

    def _with_label(self, wanted: Requirement) -> Mask:
        return self.where(("label", wanted), lambda one: wanted.matches(one.metadata.labels))

    def _with_field(self, wanted: Requirement) -> Mask:
        return self.where(("field", wanted), lambda one: field_matches(wanted, one))


def _shape(cluster: Cluster) -> tuple[object, ...]:
    apis = cluster.status.api_enablements
    return cluster.metadata.labels, cluster.spec, apis, cluster.ready, cluster.deleting


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())
