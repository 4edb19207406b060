"""What a division is asked."""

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
    """A cluster that is not named counts as all ready."""
    fresh: bool = False
    cooling: frozenset[str] = frozenset()
    """Clusters whose room is used last."""
    limits: Shares = field(default_factory=dict)
    """The most that these clusters may hold."""
    pinned: bool = False
    """Give up no eligible cluster for a roomier one, and move no replica for the spread."""
    lowers_min_groups: bool = False
    """Ask of each spread constraint only as many groups as can take a replica."""

    @property
    def whole(self) -> bool:
        return is_whole(self.binding, self.info.traits)

    @property
    def deleting(self) -> list[str]:
        """The clusters with a share that are being deleted."""
        fleet = self.fleet
        return [name for name in self.shares if fleet.deleting[fleet.index[name]]]

    def lasting(self, shares: Shares) -> Shares:
        """Without the clusters that are gone, being deleted or being evicted from."""
        fleet = self.fleet
        evicted = {task.from_cluster for task in self.binding.spec.graceful_eviction_tasks}
        return {
            name: share
            for name, share in shares.items()
            if name in fleet.index and not fleet.deleting[fleet.index[name]] and name not in evicted
        }

    def returnable(self, origin: Shares) -> Shares:
        """Without what would be more for a cluster that is not ready, and what does not last."""
        fleet, shares = self.fleet, self.shares
        return {
            name: share if ready else min(share, shares[name])
            for name, share in self.lasting(origin).items()
            if (ready := fleet.ready[fleet.index[name]]) or name in shares
        }


def context_of(
    binding: Binding, fleet: Fleet, room: Room, info: BindingInfo, state: State, now: float
) -> SchedulingContext:
    """A share in a cluster that is gone counts for nothing."""
    shares = {name: share for name, share in binding.shares.items() if name in fleet.index}
    ready = ready_replicas(binding, fleet, info, state, now)
    replicas = binding.spec.replicas
    return SchedulingContext(
        binding, fleet, info, room, now, replicas, shares, ready, cooling=cooling(state, now)
    )


def cooling(state: State, now: float) -> frozenset[str]:
    return frozenset(name for name, until in state.cooldowns.items() if now < until)


def is_divided(binding: Binding) -> bool:
    """Otherwise each chosen cluster gets a whole copy."""
    return binding.has_replicas and placement_of(binding).strategy is not Strategy.DUPLICATED


def is_whole(binding: Binding, traits: Traits) -> bool:
    """Whether it cannot be divided, so that a Divided policy sends all of it to one cluster."""
    uncounted = (binding.spec.components or traits.runs_to_completion) and not binding.has_replicas
    if not (traits.indivisible or uncounted):
        return False
    return placement_of(binding).strategy is not Strategy.DUPLICATED


def is_single_set(binding: Binding) -> bool:
    """Whether its components go, as one set, to exactly one cluster."""
    spreads = placement_of(binding).spread_constraints
    return bool(binding.spec.components) and (
        is_whole(binding, NO_TRAITS)
        or any(spread.by_cluster and spread.max_groups == 1 for spread in spreads)
    )
