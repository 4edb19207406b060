"""Tracks the replicas that are assigned to a cluster but do not run yet, and so reserve room.

A reservation ends when its replicas are available, when they cannot start, or when its TTL ends.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from restow.model.binding import Binding, MemberStatus, WorkloadGroups
from restow.model.meta import Key
from restow.model.state import RESERVATION_TTL, Change, Shares, State
from restow.model.traits import NO_TRAITS, Progress, Traits
from restow.scheduling.binding_info import BindingInfo
from restow.scheduling.readiness import available_replicas, counted, occupied, statuses
from restow.scheduling.room import Summaries
from restow.scheduling.workload_affinity import WorkloadAffinityIndex

_TIME_TO_CREATE_PODS = 30.0
_NO_GROUPS = WorkloadGroups()


class Reservations:
    """The reservations of all bindings, and the clusters of their workload affinity groups.

    Both are derived from the bindings alone, so a restart loses nothing.
    """

    def __init__(
        self,
        ttl: float = RESERVATION_TTL,
        traits: Callable[[Binding], Traits] = lambda _: NO_TRAITS,
    ) -> None:
        """`traits` looks up the traits of a binding's kind."""
        self.summaries = Summaries()
        self.totals: Counter[str] = Counter()
        """The reserved replicas in each cluster."""
        self.on_change: Callable[[Key], object] = lambda _: None
        """Called with each binding whose reservation may have changed."""
        self.on_room: Callable[[], object] = lambda: None
        """Called when a reservation shrinks or a peer moves, so another binding may now fit."""
        self._ttl, self._traits = ttl, traits
        self._peers = WorkloadAffinityIndex()
        self._held: dict[Key, tuple[Binding, Shares]] = {}
        self._assumed: set[Key] = set()
        self._due: dict[Key, float] = {}
        self._expiries: list[tuple[float, Key]] = []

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
        """Update from the binding on the hub, unless our own write to it is still in flight."""
        if key not in self._assumed:
            self._derive(key, binding, now)

    def assume(self, binding: Binding, now: float) -> None:
        """Count a decision before it is written. The hub's version is ignored until `settle`."""
        self._assumed.add(binding.key)
        self._derive(binding.key, binding, now)

    def settle(self, key: Key, binding: Binding | None, now: float) -> None:
        self._assumed.discard(key)
        self._derive(key, binding, now)

    def expire(self, now: float) -> None:
        while self._expiries and self._expiries[0][0] <= now:
            due, key = heapq.heappop(self._expiries)
            if self._due.get(key) == due:
                del self._due[key]
                if held := self._held.get(key):
                    self._derive(key, held[0], now)

    def fork(self) -> "Reservations":
        """A copy that a plan can change without affecting the scheduler."""
        copy = Reservations(self._ttl, self._traits)
        for key, (binding, counts) in self._held.items():
            copy.put(key, binding, counts)
        return copy

    def put(self, key: Key, binding: Binding | None, counts: Shares) -> None:
        """Reserve exactly these replicas."""
        old, before = self._held.pop(key, (None, {}))
        if old and binding and counts == before and old.spec == binding.spec:
            self._held[key] = binding, counts  # the common case: only the status changed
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
        if shrunk or _peer_state(old) != _peer_state(binding):
            self.on_room()

    def _derive(self, key: Key, binding: Binding | None, now: float) -> None:
        counts, due = dict[str, int](), 0.0
        is_placed_workload = binding and binding.spec.clusters and binding.is_workload
        if binding and is_placed_workload and not binding.metadata.deletion_timestamp:
            counts, due = pending(binding, self._traits(binding), now, self._ttl)
        self.put(key, binding, counts)
        if not counts:
            self._due.pop(key, None)
        elif due != self._due.get(key):
            self._due[key] = due
            heapq.heappush(self._expiries, (due, key))


def growth(binding: Binding, shares: Shares) -> Shares:
    """The replicas, or sets, that these shares add in each cluster."""
    before = occupied(binding)
    return {
        name: share - before.get(name, 0)
        for name, share in counted(binding, shares).items()
        if share > before.get(name, 0) and binding.is_workload
    }


def able_to_start(binding: Binding, state: State, counts: Shares) -> Shares:
    """The part of `counts` whose pods may soon appear: not suspended, refused or started."""
    suspension, run = binding.spec.suspension, state.run
    if suspension.dispatching or (run and (run.finished or run.suspended)):
        return {}
    closed = {one.cluster_name for one in binding.status.aggregated_status if one.failed_to_apply}
    closed.update(suspension.dispatching_on_clusters.cluster_names)
    if run:  # The pods of a part that has started count by themselves, for as long as they run.
        closed.update(name for name, it in run.progress.items() if it is not Progress.NOT_STARTED)
    return {name: n for name, n in counts.items() if name not in closed} if closed else counts


def pending(
    binding: Binding, traits: Traits, now: float, ttl: float = RESERVATION_TTL
) -> tuple[Shares, float]:
    """The replicas (or sets) to reserve in each cluster, and when the first of them expires."""
    state, last = binding.state, binding.status.last_scheduled_time
    changes, by_us = state.changes, state.scheduled_by_restow or bool(state.changes)
    if not by_us and last and now < last.timestamp() + ttl:
        # Another scheduler placed it, and only the status says when.
        changes = dict.fromkeys(binding.shares, Change(last.timestamp()))
    if not changes:
        return {}, 0
    members, waiting, times = statuses(binding), {}, []
    for name, share in able_to_start(binding, state, counted(binding, binding.shares)).items():
        if (change := changes.get(name)) is None or now >= change.at + ttl:
            continue
        ready, member, until = change.before, members.get(name), change.at + ttl
        reported = available_replicas(member, traits) if binding.has_replicas else None
        pods_due_at = change.at + _TIME_TO_CREATE_PODS
        if member and member.health == "Healthy" and not ready and (reported is None or not by_us):
            # Work that runs to completion is healthy before it has pods, and while suspended.
            if not (state.run and name in state.run.progress and now < pods_due_at):
                continue
            until = min(until, pods_due_at)
        if member and reported is not None:
            ready = max(ready, reported)
            if (made := _pods_made(member, traits)) is not None and made < share:
                if now >= pods_due_at or (member.status and member.status.pods_refused):
                    share = made
                else:
                    until = min(until, pods_due_at)
        if share > ready:
            waiting[name] = share - ready
            times.append(until)
    return waiting, min(times, default=0)


def _pods_made(member: MemberStatus, traits: Traits) -> int | None:
    """How many pods the member has created. None if missing pods do not imply a refusal."""
    if member.status is None or traits.ordered:
        return None
    made: int | None = member.status.replicas
    return 0 if made is None and traits.counts_available else made


def _peer_state(binding: Binding | None) -> object:
    """The part of a binding that its workload affinity peers depend on."""
    if binding is None or binding.spec.workload_affinity_groups == _NO_GROUPS:
        return None
    return binding.spec.workload_affinity_groups, binding.shares.keys()
