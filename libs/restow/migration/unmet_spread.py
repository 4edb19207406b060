"""Keep a placed workload's replicas when it loses a cluster that its spread needs."""

from dataclasses import replace

import numpy as np
from msgspec.structs import replace as with_fields

from restow.migration.decision import PLACED, Decision, Event
from restow.model.state import Cause, Request, State
from restow.scheduling.affinity_groups import as_applied, known_to_run, placement_changed
from restow.scheduling.context import SchedulingContext, is_divided
from restow.scheduling.filters import candidates, placement_of
from restow.scheduling.messages import bounded
from restow.scheduling.spread import breaks_spread
from restow.scheduling.target import Reason, Target, target


def best_target(context: SchedulingContext, state: State, request: Request, group: int) -> Target:
    """The target that keeps the spread, or else one in as many groups as are left."""
    found = target(context, 0 if request.fresh else group)
    if found.reason is Reason.SUCCESS:
        recovers = state.spread_unmet and not state.move and is_divided(context.binding)
        if recovers and breaks_spread(context, context.shares, found.shares):
            # Keeping the shares would send a single replica to the group that has come back.
            afresh = target(replace(context, fresh=True), group)
            return afresh if afresh.reason is Reason.SUCCESS else found
        return found
    if not _has_lost_a_cluster(context, state, request, found):
        return found
    narrower = target(replace(context, lowers_min_groups=True), group)
    return narrower if narrower.reason is Reason.SUCCESS or not found.shares else found


def noting_spread(context: SchedulingContext, decision: Decision, found: Target) -> Decision:
    """Scheduled stays True, because an eviction ends only after a decision that succeeded."""
    was, rule = decision.state.spread_unmet, found.unmet
    if not (decision.applied and (was or rule)):
        return decision
    if not (rule or decision.state.move or breaks_spread(context, decision.shares, found.shares)):
        return replace(decision, state=with_fields(decision.state, spread_unmet=False))
    text = "Its spread is not met yet."
    if rule:
        text = (
            f"The spread by {rule.constraint}, with minGroups {rule.least}, is not met: too few "
            "groups can take it. It runs in those that can, and spreads again when it can."
        )
    if not was:
        decision = decision.telling(Event("SpreadUnmet", bounded(text), warning=True))
    return replace(
        decision,
        state=with_fields(decision.state, spread_unmet=True),
        message=bounded(text if decision.message == PLACED else f"{decision.message} {text}"),
        waits_for_room=decision.waits_for_room or bool(rule and context.binding.is_workload),
    )


def _has_lost_a_cluster(
    context: SchedulingContext, state: State, request: Request, failure: Target
) -> bool:
    """A first placement, or an edit that asks for too many groups, fails as it should."""
    binding, fleet, spec = context.binding, context.fleet, context.binding.spec
    constraints = placement_of(binding).spread_constraints
    if not constraints:
        return False
    if known_to_run(binding):
        placed = True
    elif placement_changed(binding):
        before = placement_of(as_applied(binding) or binding)
        placed = state.spread_unmet and before.spread_constraints == constraints
    else:
        placed = bool(spec.clusters or spec.graceful_eviction_tasks) or state.rebalanced is not None
    if not placed:
        return False
    if state.spread_unmet or spec.graceful_eviction_tasks or request.cause is Cause.CLUSTER_DELETED:
        return True
    # Healthy replicas in a cluster that no longer matches are not worth the spread.
    allowed = fleet.names_of(np.flatnonzero(candidates(binding, fleet, context.info)))
    in_place = context.lasting(context.shares).keys() <= set(allowed)
    return in_place and failure.reason is Reason.NO_CLUSTER_FIT
