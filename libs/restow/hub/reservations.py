"""What all bindings together mean for the next decision: replicas on their way, and peers.

Which of a binding's replicas hold room: those that were assigned lately and can still start.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from restow.model.binding import Binding, WorkloadGroups
from restow.model.binding_status import MemberStatus
from restow.model.meta import Key
from restow.model.state import LAPSE, Change, Shares, State
from restow.model.traits import NO_TRAITS, Progress, Traits
from restow.scheduling.binding_info import BindingInfo
from restow.scheduling.readiness import available_replicas, counted, occupied, statuses
from restow.scheduling.summaries import Summaries
from restow.scheduling.workload_affinity import Peers

_TIME_TO_CREATE_PODS = 30.0
_NO_GROUPS = WorkloadGroups()


def growth(binding: Binding, shares: Shares) -> Shares:
    """The replicas, or sets, that these shares add in each cluster."""
    before = occupied(binding)
    return {
        name: share - before.get(name, 0)
        for name, share in counted(binding, shares).items()
        if share > before.get(name, 0) and binding.is_workload
    }


def able_to_start(binding: Binding, state: State, counts: Shares) -> Shares:
    """Of these new replicas, or sets, those whose pods may be about to appear."""
    suspension, run = binding.spec.suspension, state.run
    if suspension.dispatching or (run and (run.finished or run.suspended)):
        return {}
    closed = {one.cluster_name for one in binding.status.aggregated_status if one.failed_to_apply}
    closed.update(suspension.dispatching_on_clusters.cluster_names)
    if run:  # The pods of a part that has started count by themselves, for as long as they run.
        closed.update(name for name, it in run.progress.items() if it is not Progress.NOT_STARTED)
    return {name: n for name, n in counts.items() if name not in closed} if closed else counts


def pending(
    binding: Binding, traits: Traits, now: float, lapse: float = LAPSE
) -> tuple[Shares, float]:
    """The replicas, or sets, to reserve for, and when time alone next changes that."""
    state, last = binding.state, binding.status.last_scheduled_time
    changes, by_us = state.changes, state.rebalanced is not None or bool(state.changes)
    if not by_us and last and now < last.timestamp() + lapse:
        # Another scheduler placed it, and only the status says when.
        changes = dict.fromkeys(binding.shares, Change(last.timestamp()))
    if not changes:
        return {}, 0
    members, waiting, times = statuses(binding), {}, []
    for name, share in able_to_start(binding, state, counted(binding, binding.shares)).items():
        if (change := changes.get(name)) is None or now >= change.at + lapse:
            continue
        ready, member, until = change.before, members.get(name), change.at + lapse
        reported = available_replicas(member, traits) if binding.has_replicas else None
        patience = change.at + _TIME_TO_CREATE_PODS
        if member and member.health == "Healthy" and not ready and (reported is None or not by_us):
            # Work that runs to completion is healthy before it has pods, and while suspended.
            if not (state.run and name in state.run.progress and now < patience):
                continue
            until = min(until, patience)
        if member and reported is not None:
            ready = max(ready, reported)
            if (made := _pods_made(member, traits)) is not None and made < share:
                if now >= patience or (member.status and member.status.pods_refused):
                    share = made
                else:
                    until = min(until, patience)
        if share > ready:
            waiting[name] = share - ready
            times.append(until)
    return waiting, min(times, default=0)


def _pods_made(member: MemberStatus, traits: Traits) -> int | None:
    """None where missing pods do not show that the member refuses them, as for a quota."""
    if member.status is None or traits.ordered:
        return None
    made: int | None = member.status.replicas
    return 0 if made is None and traits.counts_available else made


class Reservations:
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

    def with_peers(self, binding: Binding, info: BindingInfo) -> BindingInfo:
        if binding.spec.workload_affinity_groups == _NO_GROUPS:
            return info
        together, apart = self._peers.together(binding), self._peers.apart(binding)
        return replace(info, together=together, apart=apart)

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

    def fork(self) -> "Reservations":
        """A copy to try things on."""
        copy = Reservations(self._lapse, self._traits)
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
