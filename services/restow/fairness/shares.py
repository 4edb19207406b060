"""Divide the budget of concurrency shares among the tenants' priority levels."""

import hashlib
import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from restow.fairness.tenants import Tenant

_MIXER = np.uint64(0x9E3779B97F4A7C15)


class LevelShares(NamedTuple):
    shares: dict[str, int]
    """The shares of each tenant that has its own level. They add up to the budget."""
    hosts: dict[str, str]
    """For every tenant, the tenant whose level it uses."""


def divide(tenants: Sequence[Tenant], budget: int) -> LevelShares:
    """Divide the budget by weight. With more tenants than shares, some tenants share a level.

    Then a tenant whose weight earns two shares keeps its own level. Each remaining share makes a
    level for one of the oldest tenants, and younger ones join these, so a new tenant moves nobody.
    """
    by_age = sorted(tenants, key=lambda tenant: (tenant.created, tenant.name))
    if len(by_age) <= budget:
        return LevelShares(_by_weight(by_age, budget), {each.name: each.name for each in by_age})
    total = sum(tenant.weight for tenant in by_age)
    earned = {tenant.name: math.floor(budget * tenant.weight / total) for tenant in by_age}
    shares = {name: count for name, count in earned.items() if count >= 2}
    rest = [name for name in earned if name not in shares]
    left = budget - sum(shares.values())
    hosts, guests = rest[:left], rest[left:]
    shares |= dict.fromkeys(hosts, 1)
    return LevelShares(shares, {name: name for name in shares} | _assign_hosts(guests, hosts))


def digest(name: str) -> bytes:
    return hashlib.sha256(name.encode()).digest()


def _by_weight(tenants: Sequence[Tenant], budget: int) -> dict[str, int]:
    """Webster's method, after one share for each. Ties go to the older tenant."""
    shares = [1] * len(tenants)
    claims = [(-tenant.weight / 3, index) for index, tenant in enumerate(tenants)]
    heapq.heapify(claims)
    for _ in range(budget - len(tenants) if tenants else 0):
        index = claims[0][1]
        shares[index] += 1
        heapq.heapreplace(claims, (-tenants[index].weight / (2 * shares[index] + 1), index))
    return {tenant.name: count for tenant, count in zip(tenants, shares, strict=True)}


def _assign_hosts(guests: Sequence[str], hosts: Sequence[str]) -> dict[str, str]:
    """Rendezvous hashing: a guest moves only to a new host, or when its own is gone."""
    of_guests, of_hosts = (
        np.frombuffer(b"".join(digest(name)[:8] for name in names), "<u8")
        for names in (guests, hosts)
    )
    best = ((of_guests[:, None] ^ of_hosts) * _MIXER).argmax(axis=1)
    return {guest: hosts[index] for guest, index in zip(guests, best.tolist(), strict=True)}
