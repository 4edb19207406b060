"""When the propagator may act on a binding's shares, and how far it may shrink a copy."""

from restow.model.binding import Binding
from restow.model.state import Shares


def is_scheduled(binding: Binding) -> bool:
    """Whether the scheduler has succeeded with the binding as it is now."""
    return binding.status.scheduler_observed_generation == binding.metadata.generation


def covers(binding: Binding) -> bool:
    """Whether the shares add up to at least the binding's replicas."""
    needed = binding.spec.replicas if binding.has_replicas else 0
    return bool(binding.spec.clusters) and sum(binding.shares.values()) >= needed


def may_shrink(binding: Binding) -> bool:
    """Whether lower shares were decided on, and do not merely await the scheduler."""
    if is_scheduled(binding) or covers(binding):
        return True
    state = binding.state
    accounted = sum(binding.shares.values()) + sum(state.gaps.values())
    return state.move is not None or (bool(state.gaps) and accounted >= binding.spec.replicas)


def is_suspended(binding: Binding, member: str) -> bool:
    suspension = binding.spec.suspension
    return suspension.dispatching or member in suspension.dispatching_on_clusters.cluster_names


def completions_of(member: str, shares: Shares, completions: int) -> int:
    """The member's part of a Job's completions, in proportion. The parts add up exactly."""
    total = sum(shares.values()) or 1
    before = sum(share for name, share in shares.items() if name < member)
    return completions * (before + shares[member]) // total - completions * before // total
