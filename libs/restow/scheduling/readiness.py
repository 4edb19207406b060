"""How many replicas are known to be ready, from a status that may be late or missing."""

from collections.abc import Iterable

from restow.model.binding import Binding, MemberStatus
from restow.model.state import Change, Shares, State
from restow.model.traits import Traits
from restow.scheduling.binding_info import BindingInfo
from restow.scheduling.fleet import Fleet

_NO_CHANGE = Change()
_JUDGED = ("Healthy", "Unhealthy")


def counted(binding: Binding, shares: Shares) -> Shares:
    """`shares`, but 1 for each cluster if the binding has no replica count."""
    return shares if binding.has_replicas else dict.fromkeys(shares, 1)


def occupied(binding: Binding) -> Shares:
    """The binding's counted shares. Suspended work has none, as it resumes with new pods."""
    run = binding.state.run
    return {} if run and run.suspended else counted(binding, binding.shares)


def statuses(binding: Binding) -> dict[str, MemberStatus]:
    return {member.cluster_name: member for member in binding.status.aggregated_status}


def available_replicas(member: MemberStatus | None, traits: Traits) -> int | None:
    """The replicas that have been ready for `minReadySeconds`. None if the status has no count.

    A kind that does not count available replicas is taken at its ready ones.
    """
    if member is None or member.status is None:
        return None
    available: int | None = member.status.available_replicas
    ready: int | None = member.status.ready_replicas
    if available is None:
        return 0 if traits.counts_available else ready
    return available if ready is None else min(available, ready)


def is_healthy(member: MemberStatus, like: Iterable[MemberStatus] = ()) -> bool:
    """Whether the copy is Healthy and its Ready condition, if it has one, agrees.

    Karmada calls any kind that it cannot interpret Healthy. So if a copy in `like` has a true Ready
    condition, this copy needs one too.
    """
    if member.health != "Healthy":
        return False
    if member.status and member.status.says_ready is not None:
        return member.status.says_ready
    return not any(other.status and other.status.says_ready for other in like)


def ready_replicas(
    binding: Binding, fleet: Fleet, info: BindingInfo, state: State, now: float
) -> Shares:
    """Count each share's ready replicas. Without a status, old ones count and new ones do not."""
    members, ready = statuses(binding), {}
    by_count = binding.has_replicas and not info.retains_replicas
    old = counted(binding, state.move.kept) if state.move else None
    sources = [members[name] for name in old or () if name in members]
    for name, share in counted(binding, binding.shares).items():
        member, change = members.get(name), state.changes.get(name, _NO_CHANGE)
        count = available_replicas(member, info.traits) if by_count else None
        if name not in fleet.index or not fleet.ready[fleet.index[name]]:
            count = 0  # replicas in a NotReady cluster do not count as ready
        elif info.traits.runs_to_completion or not binding.is_workload:
            count = share
        elif count is not None:
            count = min(count, change.trusted) if now < change.trust_at else count
        elif member and is_healthy(member, like=() if name in (old or ()) else sources):
            count = change.before if now < change.at + info.options.status_lag else share
        elif member and (member.health in _JUDGED or member.status or member.applied_message):
            count = 0
        else:
            count = change.before if now < change.at + info.options.reservation_ttl else share
            count = count if old is None else min(count, old.get(name, 0))
        ready[name] = min(count, share)
    return ready


def mixed_revisions(binding: Binding, traits: Traits) -> set[str]:
    """The clusters where pods of an older revision still run."""
    return {
        member.cluster_name
        for member in binding.status.aggregated_status
        if (counts := member.status)
        and (counts.updated_replicas is not None or traits.counts_updated)
        and (counts.updated_replicas or 0) < (counts.replicas or 0)
    }


def stopping(binding: Binding, fleet: Fleet, state: State, now: float) -> Shares:
    """The pods that may still run in each cluster beyond its share."""
    members, shares, beyond = statuses(binding), binding.shares, {}
    # With a new target, a move also lowers shares that it did not start from.
    for name in {**state.move.origin, **shares, **state.changes} if state.move else ():
        member, share = members.get(name), shares.get(name, 0)
        if name not in fleet.index or not fleet.ready[fleet.index[name]]:
            continue
        if member and member.status and (member.status.replicas or 0) > share:
            beyond[name] = member.status.replicas - share
        elif not share and now < state.changes.get(name, _NO_CHANGE).trust_at:
            # The status disappears with the copy, while the copy's pods may still be stopping.
            beyond[name] = 1
    return beyond


def note_changes(
    binding: Binding, state: State, shares: Shares, info: BindingInfo, now: float
) -> dict[str, Change]:
    """The state's `changes` after writing `shares`, which say how long to distrust each status."""
    if not binding.is_workload:
        return {}
    options = info.options
    changes = {
        name: change
        for name, change in state.changes.items()
        if now < max(change.at + options.reservation_ttl, change.trust_at)
    }
    old, new = occupied(binding), counted(binding, shares)
    members, first_rise = statuses(binding), Change(now)
    for name in old | new:
        was, share = old.get(name, 0), new.get(name, 0)
        if share == was:
            continue
        last = changes.get(name)
        if not (was or last or name in members):
            changes[name] = first_rise
            continue
        last, low = last or Change(before=was), min(was, share)
        trust_at, trusted = (last.trust_at, last.trusted) if now < last.trust_at else (0, low)
        if share < was or (available_replicas(members.get(name), info.traits) or 0) > was:
            trust_at = now + options.status_lag
        at = now if share > was else last.at
        changes[name] = Change(at, min(last.before, low), trust_at, min(trusted, low))
    return changes
