"""The scheduler lowers a share only once the replacement is available.

But shares also change by a restore, an eviction or a manual edit, so the propagator checks again
with `replicas_to_keep` and `is_replaced` before it shrinks or removes a copy.
"""

from collections.abc import Mapping

from restow.model.state import Shares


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
