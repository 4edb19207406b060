"""What a share means for a member's copy: when it is sent, how far it shrinks, and its partition.

The scheduler lowers a share only once the replacement is available. But shares also change by a
restore, an eviction or a manual edit, so the propagator checks again with `replicas_to_keep` and
`is_replaced` before it shrinks or removes a copy.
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


def partitions_of(shares: Shares, replicas: int, partition: object, current: Shares) -> Shares:
    """Divide the replicas that a rollout keeps at the old revision. Empty if it keeps none.

    Members keep their `current` partitions as far as the sum allows, so that scaling updates no
    running pod. Beyond that they are updated in the reverse order of their names. A move's extra
    replicas add no canary, since an update is not undone.
    """
    if not (held := _held_back(partition, replicas)):
        return {}
    total = sum(shares.values())
    left = total - max(min(replicas, total) - held, 0)
    own = dict.fromkeys(sorted(shares), 0)
    for limits in (current, shares):
        for name in own:
            more = min(min(limits.get(name, 0), shares[name]) - own[name], left)
            own[name], left = own[name] + more, left - more
    return own


def _held_back(partition: object, replicas: int) -> int:
    """As in Kruise, a percentage is rounded up, but one under 100% lets one replica be updated."""
    if type(partition) is int:
        return max(partition, 0)
    digits = partition.removesuffix("%") if isinstance(partition, str) else ""
    if digits == partition or not digits.isdecimal() or len(digits) > 9:
        return 0
    held = -(-replicas * int(digits) // 100)
    return held - 1 if held == replicas > 1 and int(digits) < 100 else held
