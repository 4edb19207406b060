"""Decide when to ask the scheduler for a failback: once home has had room for long enough."""

import math
from dataclasses import dataclass

from msgspec.structs import replace as with_fields

from restow.descheduling.patch import DeschedulePatch
from restow.descheduling.stuck import half_done
from restow.migration.blockers import Hold, hold_on_move
from restow.migration.failback import away, homecoming
from restow.migration.rollback import retry_at
from restow.model.binding import Binding
from restow.model.duration import format_duration
from restow.model.state import Cause, Request
from restow.scheduling.binding_info import BindingInfo
from restow.scheduling.fleet import Fleet
from restow.scheduling.room import Room
from restow.scheduling.triggers import is_schedulable


@dataclass(frozen=True, slots=True)
class FailbackState:
    since: float | None = None
    """Since when home has had room at every look. Hand it on, unless the request is made."""
    wake_at: float = math.inf
    hold: Hold | None = None
    request: DeschedulePatch | None = None


def wants_failback(binding: Binding, fleet: Fleet, failback_after: float) -> bool:
    """It reads no room."""
    if math.isinf(failback_after) or not (is_schedulable(binding) and away(binding, fleet)):
        return False
    return not (half_done(binding) or binding.state.request)


def decide_failback(
    binding: Binding, fleet: Fleet, room: Room, info: BindingInfo, since: float | None, now: float
) -> FailbackState:
    """For a binding that `wants_failback`."""
    after, state, shares = info.settings.failback_after, binding.state, binding.shares
    target = homecoming(binding, fleet, room, info, now)
    if target is None:
        ends = (until for until in state.cooldowns.values() if until > now)
        return FailbackState(wake_at=min(ends, default=math.inf))
    since = now if since is None else since
    # Nobody tells of room that goes away, so it is looked for along the way.
    look_again = now + min(max(after / 5, 1), 30)
    if now < since + after:
        return FailbackState(since, min(since + after, look_again))
    touched = [name for name in shares | target if shares.get(name) != target.get(name)]
    hold = hold_on_move(binding, info, Cause.FAILBACK, touched)
    if hold or now < retry_at(state, info.options):
        return FailbackState(since, look_again, hold or Hold.TAKEN_BACK)
    request = Request(Cause.FAILBACK, message=f"there has been room for {format_duration(after)}")
    leaving = {name: n for name in touched if (n := shares.get(name, 0) - target.get(name, 0)) > 0}
    coming = {name: n for name in touched if (n := target.get(name, 0) - shares.get(name, 0)) > 0}
    asked = DeschedulePatch(shares, with_fields(state, request=request), leaving, coming)
    return FailbackState(since, look_again, request=asked)
