"""Decide when to ask for a failback: once the preferred clusters have had room for long enough."""

import math
from dataclasses import dataclass

from msgspec.structs import replace as with_fields

from restow.descheduling.stuck import DeschedulePatch, move_or_gap_open
from restow.migration.blockers import Hold, hold_on_move
from restow.migration.failback import failback_target, is_displaced
from restow.migration.rollback import retry_at
from restow.model.binding import Binding
from restow.model.duration import format_duration
from restow.model.state import Cause, Request
from restow.scheduling.binding_info import BindingInfo
from restow.scheduling.context import context_of
from restow.scheduling.fleet import Fleet
from restow.scheduling.room import Room
from restow.scheduling.triggers import current_group, is_schedulable


@dataclass(frozen=True, slots=True)
class FailbackState:
    since: float | None = None
    """Since when every check found room. Pass it to the next call, unless `request` is set."""
    wake_at: float = math.inf
    hold: Hold | None = None
    request: DeschedulePatch | None = None


def wants_failback(binding: Binding, fleet: Fleet, failback_after: float) -> bool:
    """Whether the policy asks for failback and replicas are away. This needs no estimate."""
    if math.isinf(failback_after) or not (is_schedulable(binding) and is_displaced(binding, fleet)):
        return False
    return not (move_or_gap_open(binding) or binding.state.request)


def decide_failback(
    binding: Binding, fleet: Fleet, room: Room, info: BindingInfo, since: float | None, now: float
) -> FailbackState:
    """Check the room once more for a binding that `wants_failback`, and ask if it is time."""
    after, state, shares = info.settings.failback_after, binding.state, binding.shares
    context = context_of(binding, fleet, room, info, state, now)
    if (found := failback_target(context, current_group(binding, fleet, state))) is None:
        ends = (until for until in state.cooldowns.values() if until > now)
        return FailbackState(wake_at=min(ends, default=math.inf))
    since = now if since is None else since
    # No event announces that room has gone, so poll for it during the wait.
    next_check = now + min(max(after / 5, 1), 30)
    if now < since + after:
        return FailbackState(since, min(since + after, next_check))
    target = found.shares
    touched = [name for name in shares | target if shares.get(name) != target.get(name)]
    hold = hold_on_move(binding, info, Cause.FAILBACK, touched)
    if hold or now < retry_at(state, info.options):
        return FailbackState(since, next_check, hold or Hold.TAKEN_BACK)
    request = Request(Cause.FAILBACK, message=f"there has been room for {format_duration(after)}")
    leaving = {name: n for name in touched if (n := shares.get(name, 0) - target.get(name, 0)) > 0}
    coming = {name: n for name in touched if (n := target.get(name, 0) - shares.get(name, 0)) > 0}
    asked = DeschedulePatch(shares, with_fields(state, request=request), leaving, coming)
    return FailbackState(since, next_check, request=asked)
