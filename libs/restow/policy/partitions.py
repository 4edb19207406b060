"""Divide a rollout's partition (the replicas that stay at the old revision) among the members."""

from restow.model.state import Shares


def partitions_of(shares: Shares, replicas: int, partition: object, current: Shares) -> Shares:
    """Each member's own partition. Empty if the hub's needs no dividing.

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
