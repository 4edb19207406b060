"""What all bindings together mean for the next decision: replicas on their way, and peers."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from restow.model.binding import Binding, WorkloadGroups
from restow.model.meta import Key
from restow.model.state import LAPSE, Shares
from restow.model.traits import NO_TRAITS, Traits
from restow.placement.facts import Facts
from restow.placement.peers import Peers
from restow.placement.reservations import pending
from restow.placement.summaries import Summaries

_NO_GROUPS = WorkloadGroups()


class Ledger:
    """It is derived from the bindings alone, so a restart loses nothing."""

    def __init__(
        self, lapse: float = LAPSE, traits: Callable[[Binding], Traits] = lambda _: NO_TRAITS
    ) -> None:
        """`traits` gives those of a binding's kind."""
        self.summaries = Summaries()
        self.totals: Counter[str] = Counter()
        """The reserved replicas in each cluster."""
        self.on_change: Callable[[Key], object] = lambda _: None
        """Hears of each binding whose reservation may have changed."""
        self.on_room: Callable[[], object] = lambda: None
        """Hears when a reservation shrinks or a peer moves, which may let another binding in."""
        self._lapse, self._traits = lapse, traits
        self._peers = Peers()
        self._held: dict[Key, tuple[Binding, Shares]] = {}
        self._assumed: set[Key] = set()
        self._due: dict[Key, float] = {}
        self._lapses: list[tuple[float, Key]] = []

    def __iter__(self) -> Iterator[Key]:
        return iter(self._held)

    def reserved(self, key: Key) -> tuple[Binding, Shares] | None:
        return self._held.get(key)

    def with_peers(self, binding: Binding, facts: Facts) -> Facts:
        if binding.spec.workload_affinity_groups == _NO_GROUPS:
            return facts
        together, apart = self._peers.together(binding), self._peers.apart(binding)
        return replace(facts, together=together, apart=apart)

    def observe(self, key: Key, binding: Binding | None, now: float) -> None:
        """Take in what the hub holds, unless a write is on its way that will replace it."""
        if key not in self._assumed:
            self._derive(key, binding, now)

    def assume(self, binding: Binding, now: float) -> None:
        """Count a decision from now on, until `settle`."""
        self._assumed.add(binding.key)
        self._derive(binding.key, binding, now)

    def settle(self, key: Key, binding: Binding | None, now: float) -> None:
        self._assumed.discard(key)
        self._derive(key, binding, now)

    def lapse(self, now: float) -> None:
        while self._lapses and self._lapses[0][0] <= now:
            due, key = heapq.heappop(self._lapses)
            if self._due.get(key) == due:
                del self._due[key]
                if held := self._held.get(key):
                    self._derive(key, held[0], now)

    def fork(self) -> "Ledger":
        """A copy to try things on."""
        copy = Ledger(self._lapse, self._traits)
        for key, (binding, counts) in self._held.items():
            copy.put(key, binding, counts)
        return copy

    def put(self, key: Key, binding: Binding | None, counts: Shares) -> None:
        """Reserve exactly these replicas."""
        old, before = self._held.pop(key, (None, {}))
        if old and binding and counts == before and old.spec == binding.spec:
            self._held[key] = binding, counts  # as after most reports of a member
            return
        grouped = binding is not None and binding.spec.workload_affinity_groups != _NO_GROUPS
        if binding and (counts or grouped):
            self._held[key] = binding, counts
            self._peers.put(binding)
            self.summaries.put(binding, counts)
        elif old:
            self._peers.remove(key)
            self.summaries.release(key)
        if before or counts:
            self.totals.subtract(before)
            self.totals.update(counts)
            self.on_change(key)
        shrunk = any(count > counts.get(name, 0) for name, count in before.items())
        if shrunk or _standing(old) != _standing(binding):
            self.on_room()

    def _derive(self, key: Key, binding: Binding | None, now: float) -> None:
        counts, due = self._on_their_way(binding, now) if binding else ({}, 0.0)
        self.put(key, binding, counts)
        if not counts:
            self._due.pop(key, None)
        elif due != self._due.get(key):
            self._due[key] = due
            heapq.heappush(self._lapses, (due, key))

    def _on_their_way(self, binding: Binding, now: float) -> tuple[Shares, float]:
        if (
            binding.spec.clusters
            and binding.is_workload
            and not binding.metadata.deletion_timestamp
        ):
            return pending(binding, self._traits(binding), now, self._lapse)
        return {}, 0


def _standing(binding: Binding | None) -> object:
    """What its peers go by."""
    if binding is None or binding.spec.workload_affinity_groups == _NO_GROUPS:
        return None
    return binding.spec.workload_affinity_groups, binding.shares.keys()
