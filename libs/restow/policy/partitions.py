"""Divide a rollout's partition, which is how many replicas stay at the old revision."""

from restow.model.state import Shares


def partition_of(member: str, shares: Shares, replicas: int, partition: object) -> int | None:
    """The member's own partition, or None if the hub's needs no dividing.

    The members' replicas are counted as one row, in the order of the members' names, and are
    updated from its end. A move's extra replicas add no canary, since an update is not undone.
    """
    held = _held_back(partition, replicas)
    if not held:
        return None
    updated = min(replicas, sum(shares.values())) - held
    after = sum(share for name, share in shares.items() if name > member)
    share = shares.get(member, 0)
    return share - min(max(updated - after, 0), share)


def _held_back(partition: object, replicas: int) -> int:
    """As in Kruise, a percentage is rounded up, but one under 100% lets one replica be updated."""
    if type(partition) is int:
        return max(partition, 0)
    digits = partition.removesuffix("%") if isinstance(partition, str) else ""
    if digits == partition or not digits.isdecimal() or len(digits) > 9:
        return 0
    held = -(-replicas * int(digits) // 100)
    return held - 1 if held == replicas > 1 and int(digits) < 100 else held
