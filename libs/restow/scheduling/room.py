"""How many more replicas of one workload each cluster can take."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from restow.model.binding import Binding
from restow.model.placement import Strategy
from restow.model.traits import Traits
from restow.scheduling.fleet import Column

MAX_ROOM = 2**31 - 1


@dataclass(frozen=True, slots=True)
class Room:
    """By the fleet's rows, on top of the shares. For components it counts whole sets."""

    now: Column
    later: Column | None = None
    """What autoscalers could add on top of that."""
    notes: Mapping[str, str] = field(default_factory=dict)
    """What limits a cluster, by its name, in its estimator's words."""

    @property
    def total(self) -> Column:
        now: Column = self.now.clip(0)
        return now if self.later is None else now + self.later.clip(0)

    def less(self, used: Column) -> "Room":
        """Real room is used first."""
        left = self.now.clip(0) - used
        later = None if self.later is None else (self.later + left.clip(None, 0)).clip(0)
        return Room(left.clip(0), later, self.notes)


def needs_room(binding: Binding, traits: Traits, *, failback: bool = False) -> bool:
    """Whether its decision reads the room at all. If not, any room will do."""
    placement = binding.spec.placement
    if placement is None or not binding.is_workload:
        return False
    limited = any(spread.max_groups for spread in placement.spread_constraints)
    may_stop = traits.ordered and bool(binding.spec.clusters)
    in_one_piece = traits.indivisible or traits.runs_to_completion or not binding.has_replicas
    if in_one_piece and placement.strategy is not Strategy.DUPLICATED:
        return True
    return (
        failback or limited or may_stop or (binding.has_replicas and placement.strategy.uses_room)
    )
