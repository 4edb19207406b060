"""Whether a binding needs a decision at all, and why. It reads no room."""

import math

import numpy as np
from msgspec.structs import replace

from restow.model.binding import Binding
from restow.model.state import Cause, Request, State
from restow.scheduling.affinity_groups import current_group, group_at, placement_changed
from restow.scheduling.binding_info import BindingInfo
from restow.scheduling.context import is_divided, is_whole
from restow.scheduling.filters import FilterResult, eligibility, placement_of
from restow.scheduling.fleet import Fleet
from restow.scheduling.readiness import available_replicas, mixed_revisions, statuses
from restow.scheduling.spread import Rule, rules_of, unmet, widen


def cause(binding: Binding, fleet: Fleet, info: BindingInfo) -> Cause | None:
    """None if the shares stay whatever the room is."""
    found = request(binding, fleet, info, binding.state)
    return found.cause if found else None


def is_schedulable(binding: Binding) -> bool:
    spec = binding.spec
    ending = binding.metadata.deletion_timestamp is not None
    return spec.placement is not None and not spec.suspension.scheduling and not ending


def request(binding: Binding, fleet: Fleet, info: BindingInfo, state: State) -> Request | None:
    """What is wanted of the binding now. Of several causes it names the one with most rights."""
    if not is_schedulable(binding):
        return None
    waiting = state.request
    fresh = rebalance_triggered(binding, state) or bool(waiting and waiting.fresh)
    if placement_changed(binding):
        return Request(Cause.PLACEMENT, fresh=fresh)
    if waiting and waiting.cause is Cause.PLACEMENT and not lost_clusters(binding, fleet):
        return replace(waiting, fresh=fresh)
    if state.move and (not fresh or state.move.cause in (Cause.PLACEMENT, Cause.CLUSTER_DELETED)):
        return Request(state.move.cause, fresh=fresh)
    if lost_clusters(binding, fleet):
        return Request(Cause.CLUSTER_DELETED, fresh=fresh)
    if fresh:
        return Request(Cause.REBALANCE, fresh=True)
    if waiting:
        return waiting
    if state.run and state.run.uid != binding.spec.resource.uid:
        return Request(Cause.SCALE)
    if state.run and state.run.finished:
        return None
    if state.gaps or is_resumed(state, info) or _replicas_changed(binding):
        return Request(Cause.SCALE)
    if state.spread_unmet or _fleet_changed(binding, fleet, info, state):
        return Request(Cause.FLEET)
    return None


def is_resumed(state: State, info: BindingInfo) -> bool:
    """Whether work that was suspended at the last decision is to run now."""
    was_read = info.progress is not None
    return bool(was_read and state.run and state.run.suspended and not info.traits.suspended)


def outlived(binding: Binding, info: BindingInfo, state: State, now: float) -> bool:
    """Whether the descheduler's request is too old to trust. It asks again if it must."""
    if state.request is None or state.request.cause is not Cause.STUCK:
        return False
    return any(
        now >= state.cooldowns.get(name, math.inf) or _rolled_out(binding, info, name)
        for name in state.request.limits
    )


def _rolled_out(binding: Binding, info: BindingInfo, name: str) -> bool:
    member, share = statuses(binding).get(name), binding.shares.get(name, 0)
    updated = member.status.updated_replicas if member and member.status else None
    done = min(updated or 0, available_replicas(member, info.traits) or 0)
    return done >= share and name not in mixed_revisions(binding, info.traits)


def trigger_time(binding: Binding) -> float:
    triggered = binding.spec.reschedule_triggered_at
    return triggered.timestamp() if triggered else 0


def rebalance_triggered(binding: Binding, state: State) -> bool:
    triggered, last = trigger_time(binding), binding.status.last_scheduled_time
    if not triggered or triggered == state.rebalanced or last is None:
        return False
    # Both times are whole seconds. Only our own record can tell which of two equal ones was first.
    return triggered > last.timestamp() or (
        triggered == last.timestamp() and state.rebalanced is not None
    )


def lost_clusters(binding: Binding, fleet: Fleet) -> list[str]:
    """Those with a share that are gone or being deleted."""
    return [
        cluster.name
        for cluster in binding.spec.clusters
        if (row := fleet.index.get(cluster.name)) is None or fleet.deleting[row]
    ]


def _replicas_changed(binding: Binding) -> bool:
    spec = binding.spec
    if is_divided(binding):
        return sum(cluster.replicas for cluster in spec.clusters) != spec.replicas
    share = spec.replicas if binding.has_replicas else 0
    return not spec.clusters or any(cluster.replicas != share for cluster in spec.clusters)


def _fleet_changed(binding: Binding, fleet: Fleet, info: BindingInfo, state: State) -> bool:
    """Karmada leaves divided shares where they no longer belong. Those stay until next decided."""
    divided = is_divided(binding)
    if divided and state.rebalanced is None and not info.relabelled:
        return False
    group = group_at(binding, current_group(binding, fleet, state))
    filtered = eligibility(binding, fleet, info, group)
    eligible, held = filtered.eligible, fleet.named(binding.shares)
    misplaced = filtered.verdicts[held & ~eligible]
    # Karmada does not look at the label that a workload is spread by.
    if (misplaced != FilterResult.NO_GROUP).any() or (
        len(misplaced) and state.rebalanced is not None
    ):
        return True
    if is_whole(binding, info.traits):
        return False
    rules = rules_of(placement_of(binding).spread_constraints, fleet)
    if rules and state.rebalanced is not None and _spread_broken(binding, fleet, rules):
        return True
    if divided:
        return False
    rows, others = np.flatnonzero(held).tolist(), np.flatnonzero(eligible & ~held).tolist()
    too_few = unmet(rules, rows) is not None
    unconfirmed = binding.metadata.generation != binding.status.scheduler_observed_generation
    if too_few and unconfirmed:
        return True
    return len(widen(rules, rows, others, open_groups=too_few)) > len(rows)


def _spread_broken(binding: Binding, fleet: Fleet, rules: list[Rule]) -> bool:
    """Too few groups count only if there are surely replicas enough for one in each."""
    divided = is_divided(binding)
    rows = [fleet.index[one.name] for one in binding.spec.clusters if one.replicas or not divided]
    if any(0 < rule.most < rule.covered(rows).bit_count() for rule in rules):
        return True
    groups = sum(rule.least for rule in rules if not rule.constraint.by_cluster)
    enough = not divided or binding.spec.replicas >= max(groups, *(rule.least for rule in rules))
    return enough and unmet(rules, rows) is not None
