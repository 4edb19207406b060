"""What the scheduler should write for one binding, and why."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from restow.migration.blockers import Hold
from restow.model.state import Cause, Shares, State
from restow.scheduling.filters import Eligibility
from restow.scheduling.target import Reason

PLACED = "It is placed as its policy asks."


class Event(NamedTuple):
    reason: str
    message: str
    warning: bool = False


@dataclass(frozen=True, slots=True)
class Decision:
    cause: Cause | None
    """None if there was nothing to decide."""
    shares: Shares
    """To write now."""
    target: Shares
    """Where the shares will end. It differs from them only during a move."""
    state: State
    group: str
    reason: Reason = Reason.SUCCESS
    message: str = PLACED
    applied: bool = False
    """Whether the placement is to be recorded as applied."""
    shortfall: int = 0
    eligibility: Eligibility | None = None
    hold: Hold | None = None
    """What keeps a wanted move from being made."""
    events: tuple[Event, ...] = ()
    """Of moves and gaps, each given once. The Scheduled condition's own event is not among them."""
    wake_at: float | None = None
    """When to decide again even if nothing changes."""
    waits_for_room: bool = False
    """Whether to decide again when room changes."""
    waits_for_status: bool = False
    """Whether to decide again when a member reports. A move always does."""

    def telling(self, event: Event) -> "Decision":
        return replace(self, events=(*self.events, event))
