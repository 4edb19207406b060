"""When the propagator may act on a binding's shares, and how far it may shrink a copy.

The scheduler lowers a share only once the replacement is available.

But shares also change by a restore, an eviction or a manual edit, so the propagator checks again
with `replicas_to_keep` and `is_replaced` before it shrinks or removes a copy.
"""

from collections.abc import Mapping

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


def replicas_to_keep(needed: int, member: str, shares: Shares, available: Mapping[str, int]) -> int:
    """The count that a divided workload's copy may fall to. It is never below its share.

    Another member counts only up to its share, so two copies that shrink at the same time cannot
    each rely on the other's surplus.
    """
    elsewhere = sum(
        min(available.get(name, 0), share) for name, share in shares.items() if name != member
    )
    return max(shares.get(member, 0), min(available.get(member, 0), needed - elsewhere))


def is_replaced(needed: int, member: str, shares: Shares, available: Mapping[str, int]) -> bool:
    """Whether a whole copy may be deleted.

    It may if it has no available replica, if no other member has a share, or if the other members
    together have all the replicas that are needed.
    """
    others = [available.get(name, 0) for name in shares if name != member]
    return not (available.get(member) and others) or sum(others) >= needed
