"""Scale down where no target can be found. That needs none to be right."""

from dataclasses import replace

from restow.migration.decision import Decision
from restow.scheduling.affinity_groups import as_applied, placement_changed
from restow.scheduling.assignment import thinned
from restow.scheduling.context import SchedulingContext, is_divided


def scaled_down(context: SchedulingContext, decision: Decision) -> Decision:
    """The applied placement, not the edited one, tells whether the shares are parts or copies."""
    binding, shares, replicas = context.binding, context.shares, context.replicas
    applied = as_applied(binding) if placement_changed(binding) else binding
    if applied is None or not binding.has_replicas:
        return decision
    if not is_divided(applied):
        fewer = {name: min(share, replicas) for name, share in shares.items()}
    elif sum(shares.values()) > replicas:
        fewer = thinned(context.fleet, shares, context.ready, replicas)
    else:
        return decision
    return decision if fewer == shares else replace(decision, shares=fewer, target=fewer)
