"""The input of the scheduling stages: one binding, with all that is known when it is decided."""

from dataclasses import dataclass, field

from restow.model.binding import Binding
from restow.model.placement import Strategy
from restow.model.state import Shares, State
from restow.model.traits import NO_TRAITS, Traits
from restow.scheduling.binding_info import BindingInfo
from restow.scheduling.filters import placement_of
from restow.scheduling.fleet import Fleet
from restow.scheduling.readiness import ready_replicas
from restow.scheduling.room import Room


@dataclass(frozen=True, slots=True)
class SchedulingContext:
    binding: Binding
    fleet: Fleet
    info: BindingInfo
    room: Room
    now: float
    replicas: int
    shares: Shares
    """The shares to start from. The room is on top of these."""
    ready: Shares
    """The ready replicas. In a cluster that is not listed, the whole share counts as ready."""
    fresh: bool = False
    """Divide from scratch, as for a rebalance, rather than on top of the present shares."""
    cooling: frozenset[str] = frozenset()
    """The clusters that replicas left recently. Their room is used last."""
    limits: Shares = field(default_factory=dict)
    """The highest share allowed in each of these clusters."""
    pinned: bool = False
    """Keep every eligible cluster in use, even if another has more room or spreads better."""
    lowers_min_groups: bool = False
    """Lower each `minGroups` to the number of groups that can take a replica."""

    @property
    def whole(self) -> bool:
        return is_whole(self.binding, self.info.traits)

    @property
    def deleting(self) -> list[str]:
        """The clusters with a share that are being deleted."""
        fleet = self.fleet
        return [name for name in self.shares if fleet.deleting[fleet.index[name]]]

    def lasting(self, shares: Shares) -> Shares:
        """`shares` without the clusters that are gone, being deleted or being evicted from."""
        fleet = self.fleet
        evicted = {task.from_cluster for task in self.binding.spec.graceful_eviction_tasks}
        return {
            name: share
            for name, share in shares.items()
            if name in fleet.index and not fleet.deleting[fleet.index[name]] and name not in evicted
        }

    def returnable(self, origin: Shares) -> Shares:
        """The part of `origin` that a rollback can restore. A NotReady cluster gets no more."""
        fleet, shares = self.fleet, self.shares
        return {
            name: share if ready else min(share, shares[name])
            for name, share in self.lasting(origin).items()
            if (ready := fleet.ready[fleet.index[name]]) or name in shares
        }


def context_of(
    binding: Binding, fleet: Fleet, room: Room, info: BindingInfo, state: State, now: float
) -> SchedulingContext:
    """Build the context, leaving out any share in a cluster that no longer exists."""
    shares = {name: share for name, share in binding.shares.items() if name in fleet.index}
    ready = ready_replicas(binding, fleet, info, state, now)
    replicas = binding.spec.replicas
    return SchedulingContext(
        binding, fleet, info, room, now, replicas, shares, ready, cooling=cooling(state, now)
    )


def cooling(state: State, now: float) -> frozenset[str]:
    return frozenset(name for name, until in state.cooldowns.items() if now < until)


def is_divided(binding: Binding) -> bool:
    """Whether the replicas are split among clusters, rather than copied to each."""
    return binding.has_replicas and placement_of(binding).strategy is not Strategy.DUPLICATED


def is_whole(binding: Binding, traits: Traits) -> bool:
    """Whether a Divided policy must send the whole workload to one cluster."""
    uncounted = (binding.spec.components or traits.runs_to_completion) and not binding.has_replicas
    if not (traits.indivisible or uncounted):
        return False
    return placement_of(binding).strategy is not Strategy.DUPLICATED


def is_single_set(binding: Binding) -> bool:
    """Whether the binding's components go, as one set, to exactly one cluster."""
    spreads = placement_of(binding).spread_constraints
    return bool(binding.spec.components) and (
        is_whole(binding, NO_TRAITS)
        or any(spread.by_cluster and spread.max_groups == 1 for spread in spreads)
    )
