"""Which of a binding's replicas hold room: those that were assigned lately and can still start."""

from restow.model.binding import Binding
from restow.model.binding_status import MemberStatus
from restow.model.state import LAPSE, Change, Shares, State
from restow.model.traits import Progress, Traits
from restow.placement.readiness import available_replicas, counted, statuses

_TIME_TO_CREATE_PODS = 30.0


def able_to_start(binding: Binding, state: State, counts: Shares) -> Shares:
    """Of these new replicas, or sets, those whose pods may be about to appear."""
    suspension, run = binding.spec.suspension, state.run
    if suspension.dispatching or (run and (run.finished or run.suspended)):
        return {}
    closed = {one.cluster_name for one in binding.status.aggregated_status if one.failed_to_apply}
    closed.update(suspension.dispatching_on_clusters.cluster_names)
    if run:  # The pods of a part that has started count by themselves, for as long as they run.
        closed.update(name for name, it in run.progress.items() if it is not Progress.NOT_STARTED)
    return {name: n for name, n in counts.items() if name not in closed} if closed else counts


def pending(
    binding: Binding, traits: Traits, now: float, lapse: float = LAPSE
) -> tuple[Shares, float]:
    """The replicas, or sets, to reserve for, and when time alone next changes that."""
    state, last = binding.state, binding.status.last_scheduled_time
    changes, by_us = state.changes, state.rebalanced is not None or bool(state.changes)
    if not by_us and last and now < last.timestamp() + lapse:
        # Another scheduler placed it, and only the status says when.
        changes = dict.fromkeys(binding.shares, Change(last.timestamp()))
    if not changes:
        return {}, 0
    members, waiting, times = statuses(binding), {}, []
    for name, share in able_to_start(binding, state, counted(binding, binding.shares)).items():
        if (change := changes.get(name)) is None or now >= change.at + lapse:
            continue
        ready, member, until = change.before, members.get(name), change.at + lapse
        reported = available_replicas(member, traits) if binding.has_replicas else None
        patience = change.at + _TIME_TO_CREATE_PODS
        if member and member.health == "Healthy" and not ready and (reported is None or not by_us):
            # Work that runs to completion is healthy before it has pods, and while suspended.
            if not (state.run and name in state.run.progress and now < patience):
                continue
            until = min(until, patience)
        if member and reported is not None:
            ready = max(ready, reported)
            if (made := _pods_made(member, traits)) is not None and made < share:
                if now >= patience or (member.status and member.status.pods_refused):
                    share = made
                else:
                    until = min(until, patience)
        if share > ready:
            waiting[name] = share - ready
            times.append(until)
    return waiting, min(times, default=0)


def _pods_made(member: MemberStatus, traits: Traits) -> int | None:
    """None where missing pods do not show that the member refuses them, as for a quota."""
    if member.status is None or traits.ordered:
        return None
    made: int | None = member.status.replicas
    return 0 if made is None and traits.counts_available else made
