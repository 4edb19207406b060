"""Bindings whose shares no scheduler gave: the propagator wrote down what runs in the members."""

from dataclasses import replace

from msgspec.structs import replace as with_fields

from restow.migration.decision import Decision
from restow.model.binding import Binding
from restow.model.state import STATE_ANNOTATION, write_state
from restow.scheduling.context import SchedulingContext
from restow.scheduling.messages import bounded, listed
from restow.scheduling.readiness import counted, statuses


def without_stale_plans(binding: Binding) -> Binding:
    """A restored hub remembers moves and gaps that were about other shares than these."""
    state, meta = binding.state, binding.metadata
    fresh = with_fields(state, move=None, gaps={}, aim={}, request=None, taken_back=None)
    if fresh == state:
        return binding
    annotations = meta.annotations | {STATE_ANNOTATION: write_state(fresh)}
    return with_fields(binding, metadata=with_fields(meta, annotations=annotations))


def awaiting_reports(context: SchedulingContext, kept: Decision, decision: Decision) -> Decision:
    """Put off a decision that chooses which replicas go, until it is known which are available."""
    binding, fleet = context.binding, context.fleet
    old, new = counted(binding, context.shares), counted(binding, decision.shares)
    chooses = len(old) > 1 and any(new.values()) and any(n > new.get(c, 0) for c, n in old.items())
    if not (chooses and binding.is_workload):
        return decision
    reported = {
        name
        for name, member in statuses(binding).items()
        if member.status or member.failed_to_apply or member.health in ("Healthy", "Unhealthy")
    }
    silent = [
        name for name in sorted(old) if name not in reported and fleet.ready[fleet.index[name]]
    ]
    if not silent:
        return decision
    text = f"It keeps its replicas until it is known how many are available in {listed(silent)}."
    success = decision.reason is kept.reason
    return replace(
        kept,
        target=decision.target,
        reason=decision.reason,
        message=bounded(text) if success else decision.message,
        eligibility=decision.eligibility,
        waits_for_status=True,
    )
