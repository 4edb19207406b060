"""The priority levels and flow schemas that a set of tenants should have."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from restow.fairness.settings import FairnessSettings
from restow.fairness.shares import digest, divide
from restow.fairness.tenants import TENANT, Fallback, Tenant, TenantOwner, fallback_tenants
from restow.kube.flowcontrol import LEVELS, SCHEMAS, account, platform_spec, schema_spec
from restow.kube.resources import Resource
from restow.model.meta import Key, Object
from restow.model.view import Tree

MANAGED_BY = {"app.kubernetes.io/managed-by": "restow-fairness"}
MARK = "restow.dev/fairness"

# After the control plane's schemas and ours at 1000, and before `service-accounts` at 9000.
_IN_NAMESPACE, _ANYWHERE, _WIDE_GROUPS = 8000, 8100, 8200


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
    division, fallbacks = (
        divide(selected, settings.budget),
        fallback_tenants(tenants, administrators),
    )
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
        return [
            _subject(o) for o in tenant.owners if fallbacks.get(o) == Fallback(tenant.name, wide)
        ]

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
