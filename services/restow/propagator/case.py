"""One resource in one member: all that a decision about its copy rests on."""

from dataclasses import dataclass

from restow.model.binding import EvictionTask
from restow.model.cluster import Cluster
from restow.propagator.bound import Bound
from restow.propagator.member import Copy
from restow.propagator.objects import Item, Ref


@dataclass(frozen=True, slots=True)
class Case:
    ref: Ref
    source: Item
    """The resource on the hub."""
    cluster: Cluster
    bound: Bound | None = None
    copy: Copy | None = None

    @property
    def share(self) -> int | None:
        """None if its own binding does not place it here."""
        return self.bound.shares.get(self.cluster.name) if self.bound else None

    @property
    def eviction(self) -> EvictionTask | None:
        tasks = self.bound.view.spec.graceful_eviction_tasks if self.bound else ()
        return next((each for each in tasks if each.from_cluster == self.cluster.name), None)

    @property
    def is_purged(self) -> bool:
        """Whether the copy and its pods must go from here before anything starts elsewhere."""
        return (task := self.eviction) is not None and task.purge_mode == "Directly"
