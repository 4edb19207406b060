"""What the scheduler should write for one binding, and why."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from msgspec.structs import replace as with_fields

from restow.migration.blockers import Hold
from restow.model.state import Cause, Shares, State
from restow.scheduling.filters import Eligibility
from restow.scheduling.messages import bounded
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
    """The shares to write now."""
    target: Shares
    """The shares to end up with. They differ from `shares` only during a move."""
    state: State
    group: str
    reason: Reason = Reason.SUCCESS
    message: str = PLACED
    applied: bool = False
    """Whether a target was found, so that the placement is to be recorded as applied."""
    shortfall: int = 0
    eligibility: Eligibility | None = None
    hold: Hold | None = None
    """What keeps a wanted move from being made."""
    events: tuple[Event, ...] = ()
    """The events of moves and gaps, without the event of the Scheduled condition."""
    wake_at: float | None = None
    """When to decide again even if nothing changes."""
    waits_for_room: bool = False
    """Whether to decide again when room changes."""
    waits_for_status: bool = False
    """Whether to decide again when a member reports. A move always does."""

    def with_event(self, reason: str, message: str, *, warning: bool = False) -> "Decision":
        return replace(self, events=(*self.events, Event(reason, bounded(message), warning)))

    def with_state(self, **fields: object) -> "Decision":
        return replace(self, state=with_fields(self.state, **fields))

    def ending_move(self, shares: Shares, reason: str, message: str) -> "Decision":
        """Ends the move at these shares with an event, and forgets earlier failures."""
        ended = self.with_event(reason, message).with_state(move=None, taken_back=None)
        return replace(ended, shares=shares, target=shares)
