"""Decide how many of a workload's due replicas to take out, given the room elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from msgspec.structs import replace as with_fields

from restow.descheduling.stuck import Finding, StuckState, cooldown
from restow.migration.refill import refill
from restow.model.binding import Binding
from restow.model.state import STATE_ANNOTATION, Cause, Request, Shares, State, write_state
from restow.model.view import Tree
from restow.scheduling.binding_info import BindingInfo
from restow.scheduling.context import cooling
from restow.scheduling.fleet import Fleet
from restow.scheduling.readiness import note_changes
from restow.scheduling.room import Room
from restow.scheduling.shares import add, take


@dataclass(frozen=True, slots=True)
class DeschedulePatch:
    """One patch of a binding. In a rollout it lowers no share, and asks for a move instead."""

    shares: Shares
    state: State
    taken: Shares
    destinations: Shares
    """Where the scheduler is expected to put them."""


def take_out(
    binding: Binding,
    fleet: Fleet,
    room: Room,
    info: BindingInfo,
    findings: Sequence[Finding],
    threshold: float,
    now: float,
) -> DeschedulePatch | None:
    """None if no due replica has anywhere to go. `findings` has one for each reporting cluster."""
    # Room that an autoscaler might add is no better than what the source's own might add. And
    # whatever an estimator says, a cluster where these pods are stuck has no room for more.
    usable = Room(room.now * ~fleet.named(found.cluster for found in findings))
    if not usable.now.any():
        return None
    due = [found for found in findings if found.verdict is StuckState.DUE]
    due.sort(key=lambda found: (found.report.stuck[0].since, found.cluster))
    closed = {found.cluster for found in findings if found.verdict is not StuckState.WAITING}
    state = _cooled(binding.state, closed, now + cooldown(threshold), now)
    taken = {found.cluster: found.count for found in due if not found.report.rolling}
    while taken:
        destinations = refill(binding, fleet, usable, info, now, taken)
        if sum(destinations.values()) >= sum(taken.values()):
            return _lower(binding, info, state, taken, destinations, now)
        taken = take(taken, sum(destinations.values()))
    destinations = {}
    for found in (found for found in due if found.report.rolling):
        more = taken | {found.cluster: found.count}
        placed = refill(binding, fleet, usable, info, now, more)
        if sum(placed.values()) >= sum(more.values()):
            taken, destinations = more, placed
    return (
        DeschedulePatch(binding.shares, _request(state, taken), taken, destinations)
        if taken
        else None
    )


def withdrawal(binding: Binding, findings: Sequence[Finding]) -> DeschedulePatch | None:
    """A request that has outlived its stuck rollout would move healthy replicas."""
    state, stuck = binding.state, {found.cluster for found in findings if found.report.rolling}
    if state.request and state.request.cause is Cause.STUCK and state.request.limits.keys() - stuck:
        return DeschedulePatch(binding.shares, with_fields(state, request=None), {}, {})
    return None


def without_room(binding: Binding, found: Finding, now: float) -> Finding:
    """What becomes of a due finding whose replicas have nowhere to go."""
    if found.verdict is not StuckState.DUE:
        return found
    why = "no other cluster that the policy allows has room for them"
    if found.report.rolling:
        why = "a rollout is under way, and no other cluster has room for the whole share"
    state = binding.state
    resting = sorted(cooling(state, now) - {found.cluster})
    if resting:
        why += f" (replicas left {', '.join(resting[:3])} too recently to go back)"
    wake_at = min([found.wake_at, *(state.cooldowns[name] for name in resting)])
    return replace(found, verdict=StuckState.NO_ROOM, why=why, count=0, wake_at=wake_at)


def patch_of(binding: Binding, takeout: DeschedulePatch) -> Tree:
    """A merge patch. An emptied cluster stays listed, until the scheduler has filled the gap."""
    patch: Tree = {"metadata": {"annotations": {STATE_ANNOTATION: write_state(takeout.state)}}}
    if takeout.shares != binding.shares:
        clusters = [{"name": name, "replicas": share} for name, share in takeout.shares.items()]
        patch["spec"] = {"clusters": clusters}
    return patch


def _cooled(state: State, clusters: set[str], until: float, now: float) -> State:
    kept = {name: state.cooldowns[name] for name in cooling(state, now)}
    return with_fields(state, cooldowns=kept | dict.fromkeys(sorted(clusters), until))


def _lower(
    binding: Binding,
    info: BindingInfo,
    state: State,
    taken: Shares,
    destinations: Shares,
    now: float,
) -> DeschedulePatch:
    shares = {name: share - taken.get(name, 0) for name, share in binding.shares.items()}
    changes = note_changes(binding, state, shares, info, now)
    aim = add(shares, destinations)
    state = with_fields(state, gaps=taken, aim=aim, changes=changes, request=None)
    return DeschedulePatch(shares, state, taken, destinations)


def _request(state: State, taken: Shares) -> State:
    message = f"the new revision does not fit in {', '.join(taken)}"
    request = Request(Cause.STUCK, dict.fromkeys(taken, 0), message=message)
    return with_fields(state, gaps={}, aim={}, request=request)
