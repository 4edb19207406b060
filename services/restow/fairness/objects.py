"""Divide the budget of shares among tenants, and build their priority levels and flow schemas."""

import hashlib
import heapq
import math
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from restow.fairness.settings import FairnessSettings
from restow.fairness.tenants import TENANT, Fallback, Tenant, TenantOwner, fallback_tenants
from restow.kube.flowcontrol import LEVELS, SCHEMAS, account, platform_spec, schema_spec
from restow.kube.resources import Resource
from restow.model.meta import Key, Object
from restow.model.view import Tree

MANAGED_BY = {"app.kubernetes.io/managed-by": "restow-fairness"}
MARK = "restow.dev/fairness"

# After the control plane's schemas and ours at 1000, and before `service-accounts` at 9000.
_IN_NAMESPACE, _ANYWHERE, _WIDE_GROUPS = 8000, 8100, 8200
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class ApfRef(NamedTuple):
    resource: Resource
    name: str

    def __str__(self) -> str:
        return f"{self.resource.kind} {self.name}"

    @property
    def key(self) -> Key:
        return Key("", self.name)


class ApfObject(Object):
    """A priority level or flow schema of API Priority and Fairness (APF), with its whole spec."""

    spec: Tree = {}

    @property
    def is_marked(self) -> bool:
        """The mark holds the object's name, so a copy that somebody made is not taken for ours."""
        version, _, name = self.metadata.annotations.get(MARK, "").partition("/")
        return bool(version) and name == self.metadata.name

    def satisfies(self, wanted: Tree) -> bool:
        meta = wanted["metadata"]
        return bool(
            self.spec == wanted["spec"]
            and meta["labels"].items() <= self.metadata.labels.items()
            and meta["annotations"].items() <= self.metadata.annotations.items()
        )


class LevelShares(NamedTuple):
    shares: dict[str, int]
    """The shares of each tenant that has its own level. They add up to the budget."""
    hosts: dict[str, str]
    """For every tenant, the tenant whose level it uses."""


def wanted_objects(
    tenants: Sequence[Tenant],
    settings: FairnessSettings,
    administrators: Collection[TenantOwner] = (),
    capsule_accounts: Sequence[Key] = (),
) -> dict[ApfRef, Tree]:
    """Levels first, so that no schema is written before the level that it names."""
    names = {tenant.name: object_name(tenant.name) for tenant in tenants}
    # Someone in two tenants' groups gets the schema whose name sorts first. So do all others.
    tenants = sorted(tenants, key=lambda tenant: names[tenant.name])
    selected = [tenant for tenant in tenants if tenant.selected]
    division = divide(selected, settings.budget)
    fallbacks = fallback_tenants(tenants, administrators)
    found = [
        _object(LEVELS, names[name], _level_spec(shares, settings), name)
        for name, shares in division.shares.items()
    ]
    for tenant in selected:
        for suffix, spec in _schema_specs(tenant, names[division.hosts[tenant.name]], fallbacks):
            found.append(_object(SCHEMAS, names[tenant.name] + suffix, spec, tenant.name))
    if capsule_accounts:
        spec = platform_spec([account(*key) for key in capsule_accounts])
        found.append(_object(SCHEMAS, "restow-capsule", spec))
    return dict(found)


def object_name(tenant: str) -> str:
    """Readable, valid and unique for any tenant. The two dashes make `a` sort before `a-b`."""
    words = re.sub("[^a-z0-9]+", "-", tenant.lower())[:63].strip("-")
    return f"restow-tenant-{words}--{digest(tenant).hex()[:10]}"


def _level_spec(shares: int, settings: FairnessSettings) -> Tree:
    queuing = {"queues": 64, "handSize": 6, "queueLengthLimit": 50}
    return {
        "type": "Limited",
        "limited": {
            "nominalConcurrencyShares": shares,
            "lendablePercent": settings.lendable_percent,
            "borrowingLimitPercent": settings.borrowing_limit_percent,
            "limitResponse": {"type": "Queue", "queuing": queuing},
        },
    }


def _schema_specs(
    tenant: Tenant, level: str, fallbacks: dict[TenantOwner, Fallback]
) -> Iterator[tuple[str, Tree]]:
    def falling_back_here(wide: bool) -> list[Tree]:
        here = Fallback(tenant.name, wide)
        return [_subject(owner) for owner in tenant.owners if fallbacks.get(owner) == here]

    if tenant.owners and tenant.namespaces:
        owners = [_subject(owner) for owner in tenant.owners]
        yield "-namespaces", schema_spec(level, _IN_NAMESPACE, owners, tenant.namespaces)
    if subjects := [*map(account, tenant.namespaces), *falling_back_here(wide=False)]:
        yield "", schema_spec(level, _ANYWHERE, subjects)
    if groups := falling_back_here(wide=True):
        yield "-groups", schema_spec(level, _WIDE_GROUPS, groups)


def _subject(owner: TenantOwner) -> Tree:
    return {"kind": owner.kind, owner.kind.lower(): {"name": owner.name}}


def _object(resource: Resource, name: str, spec: Tree, tenant: str = "") -> tuple[ApfRef, Tree]:
    annotations = {MARK: f"v1/{name}"} | ({TENANT: tenant} if tenant else {})
    return ApfRef(resource, name), {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {"name": name, "labels": dict(MANAGED_BY), "annotations": annotations},
        "spec": spec,
    }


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
