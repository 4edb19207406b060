"""Find the tenants and their owners, from Capsule's Tenant objects and from namespace labels."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from restow.model.errors import quoted
from restow.model.meta import Meta, Object
from restow.model.view import View

TENANT = "restow.dev/tenant"
WEIGHT = "restow.dev/api-weight"
MAX_WEIGHT = 1000
ACCOUNT_PREFIX = "system:serviceaccount:"

_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_NUMBER = re.compile(r"[0-9]{1,9}(\.[0-9]{1,9})?")
# Below 1, so that one new tenant does not get the platform team charged to another tenant.
_NEARLY_ALL = 0.8


class Named(View):
    kind: str = ""
    name: str = ""


class _TenantSpec(View):
    owners: tuple[Named, ...] = ()


class _TenantStatus(View):
    owners: tuple[Named, ...] = ()
    spaces: tuple[Named, ...] = ()
    namespaces: tuple[str, ...] = ()


class CapsuleTenant(Object):
    spec: _TenantSpec = _TenantSpec()
    status: _TenantStatus = _TenantStatus()


class _ConfigurationSpec(View):
    administrators: tuple[Named, ...] = ()


class CapsuleConfiguration(Object):
    spec: _ConfigurationSpec = _ConfigurationSpec()


class TenantOwner(NamedTuple):
    kind: Literal["User", "Group"]
    name: str
    """A service account goes by its user name."""


@dataclass(frozen=True, slots=True)
class Tenant:
    name: str
    namespaces: tuple[str, ...] = ()
    owners: tuple[TenantOwner, ...] = ()
    weight: float = 1
    created: float = 0
    selected: bool = True
    notes: tuple[str, ...] = ()
    """Warnings about the invalid parts of the tenant's objects, which are ignored."""


def find_tenants(
    capsules: Iterable[CapsuleTenant],
    namespaces: Iterable[Meta],
    selected: Collection[str] | None = None,
) -> list[Tenant]:
    """The tenants, sorted by name.

    `selected` holds the uids of the objects that --selector matches.

    A namespace has one tenant. Capsule's record wins over the label, which an owner could set.
    """
    by_name = {each.metadata.name: each for each in capsules}
    sources = {name: [each.metadata] for name, each in by_name.items()}
    home: dict[str, str] = {}
    for name, capsule in sorted(by_name.items()):
        for space in [each.name for each in capsule.status.spaces] or capsule.status.namespaces:
            if _NAMESPACE.fullmatch(space):
                home.setdefault(space, name)
    for meta in namespaces:
        name = meta.labels.get(TENANT, "")
        if name and meta.name not in home and not is_capsules(meta):
            home[meta.name] = name
            if name not in by_name:
                sources.setdefault(name, []).append(meta)
    spaces: dict[str, list[str]] = {}
    for space, name in sorted(home.items()):
        spaces.setdefault(name, []).append(space)
    return [
        _tenant(name, spaces.get(name, []), by_name.get(name), metas, selected)
        for name, metas in sorted(sources.items())
    ]


def is_capsules(namespace: Meta) -> bool:
    """Capsule marks a tenant's namespace at its birth, before the Tenant's status lists it."""
    return "capsule.clastix.io/tenant" in namespace.labels


def owner_of(named: Named) -> TenantOwner | None:
    """None for a name that stands for other people, or for the control plane."""
    name = named.name
    if named.kind == "ServiceAccount":
        name = ACCOUNT_PREFIX + ":".join(name.split(":")[-2:])
    if named.kind in ("User", "ServiceAccount") and name.startswith(ACCOUNT_PREFIX):
        parts = name.split(":")
        return TenantOwner("User", name) if len(parts) == 4 and parts[2] != "kube-system" else None
    if name in ("", "*") or name.startswith("system:") or named.kind not in ("User", "Group"):
        return None
    return TenantOwner("User" if named.kind == "User" else "Group", name)


def _tenant(
    name: str,
    spaces: list[str],
    capsule: CapsuleTenant | None,
    sources: list[Meta],
    selected: Collection[str] | None,
) -> Tenant:
    listed = (capsule.status.owners or capsule.spec.owners) if capsule else ()
    owners = {named: owner_of(named) for named in listed}
    notes = [
        f"owner {named.kind} {quoted(named.name)} is left out: it is not one tenant's alone"
        for named, owner in owners.items()
        if owner is None
    ]
    weights = []
    for meta in sources:
        given = meta.annotations.get(WEIGHT, meta.labels.get(WEIGHT))
        if given is not None and _NUMBER.fullmatch(given) and 0 < float(given) <= MAX_WEIGHT:
            weights.append(float(given))
        elif given is not None:
            wanted = f"a number above 0 and up to {MAX_WEIGHT}"
            notes.append(f"{meta.name}: {WEIGHT}: {quoted(given)} is not {wanted}")
    created = (meta.creation_timestamp for meta in sources)
    return Tenant(
        name,
        tuple(spaces),
        tuple(sorted({owner for owner in owners.values() if owner})),
        max(weights, default=1),
        min(time.timestamp() if time else 0 for time in created),
        selected is None or any(meta.uid in selected for meta in sources),
        tuple(notes),
    )


class Fallback(NamedTuple):
    tenant: str
    wide: bool = False
    """A group of several tenants. Its members may have tenants of their own, which come first."""


def fallback_tenants(
    tenants: Sequence[Tenant], administrators: Collection[TenantOwner] = ()
) -> dict[TenantOwner, Fallback]:
    """For each owner, the tenant that is charged for requests outside its tenants' namespaces.

    It is the first of the owner's tenants, in the order given. These owners have none:
    - an owner of nearly all tenants, whose requests are no single tenant's;
    - an owner of a tenant that is not selected, whose requests there would be charged wrongly;
    - a service account in a tenant's namespace, which counts for that tenant already.
    """
    owned: dict[TenantOwner, list[Tenant]] = {}
    for tenant in tenants:
        for owner in tenant.owners:
            owned.setdefault(owner, []).append(tenant)
    with_owners = sum(bool(tenant.owners) for tenant in tenants)
    spaces = {space for tenant in tenants for space in tenant.namespaces}
    return {
        owner: Fallback(its[0].name, wide=owner.kind == "Group" and len(its) > 1)
        for owner, its in owned.items()
        if owner not in administrators
        and not _is_shared(owner, len(its), with_owners)
        and all(tenant.selected for tenant in its)
        and not (owner.name.startswith(ACCOUNT_PREFIX) and owner.name.split(":")[2] in spaces)
    }


def _is_shared(owner: TenantOwner, owned: int, tenants: int) -> bool:
    """Whether the owner owns nearly all tenants. A single user needs at least three for that."""
    return owned >= max(2 if owner.kind == "Group" else 3, _NEARLY_ALL * tenants)
