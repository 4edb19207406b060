"""The clusters of a hub as NumPy columns, with a row for each cluster in name order."""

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

_MAX_CACHED = 4096
KARMADA_FINALIZER = "karmada.io/cluster-controller"


class Fleet:
    """An immutable list of clusters. It reuses the cache of `previous` if only room has changed."""

    def __init__(self, clusters: Iterable[Cluster], previous: "Fleet | None" = None) -> None:
        self.clusters = tuple(sorted(clusters, key=lambda cluster: cluster.metadata.name))
        self.names = tuple(cluster.metadata.name for cluster in self.clusters)
        self.index = {name: row for row, name in enumerate(self.names)}
        self._cache: dict[Hashable, Any] = {}
        if previous is not None and self.same_shape(previous):
            self._cache = previous._cache

    def __len__(self) -> int:
        return len(self.names)

    def same_shape(self, other: "Fleet") -> bool:
        """Whether the two fleets agree in everything that a filter reads: see `_shape`."""
        return self.names == other.names and all(
            ours is theirs or _shape(ours) == _shape(theirs)
            for ours, theirs in zip(self.clusters, other.clusters, strict=True)
        )

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Cache a value that depends only on `key` and the fleet's shape. Never mutate it."""
        found: T | None = self._cache.get(key)
        if found is None:
            if len(self._cache) >= _MAX_CACHED:
                self._cache.clear()
            found = self._cache[key] = compute()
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
        if rows := [self.index[name] for name in names if name in self.index]:
            mask[rows] = True
        return mask

    def matching(self, affinity: ClusterAffinity) -> Mask:
        """`ClusterAffinity.matches` for every row, with each selector requirement cached."""
        mask = ~self.named(affinity.exclude)
        if affinity.cluster_names:
            mask &= self.named(affinity.cluster_names)
        for wanted in affinity.label_selector.requirements if affinity.label_selector else ():
            mask &= self._with_label(wanted)
        for wanted in affinity.field_selector.match_expressions if affinity.field_selector else ():
            mask &= self._with_field(wanted)
        return mask

    def column(self, values: Mapping[str, int]) -> Column:
        """Turn values by name into a column, with 0 for the rest. Unknown names are skipped."""
        column = np.zeros(len(self), np.int64)
        for name, value in values.items():
            if (row := self.index.get(name)) is not None:
                column[row] = value
        return column

    def shares(self, column: Column) -> Shares:
        rows = column.nonzero()[0]
        return dict(zip(self.names_of(rows), column[rows].tolist(), strict=True))

    def names_of(self, rows: Column) -> list[str]:
        return [self.names[row] for row in rows.tolist()]

    def tie_breaker(self, workload: str) -> Column:
        """A hash of the workload and each cluster: stable, but different for every workload."""
        hashes = self.remember("hashes", lambda: np.array([*map(_hash, self.names)], np.uint64))
        mixed = (hashes ^ np.uint64(_hash(workload))) * np.uint64(0x9E3779B97F4A7C15)
        column: Column = ((mixed ^ (mixed >> 32)) * np.uint64(0xD6E8FEB86659FD93)).view(np.int64)
        return column

    def _with_label(self, wanted: Requirement) -> Mask:
        return self.where(("label", wanted), lambda one: wanted.matches(one.metadata.labels))

    def _with_field(self, wanted: Requirement) -> Mask:
        return self.where(("field", wanted), lambda one: field_matches(wanted, one))


def _shape(cluster: Cluster) -> tuple[object, ...]:
    apis = cluster.status.api_enablements
    return cluster.metadata.labels, cluster.spec, apis, cluster.ready, cluster.deleting


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())
