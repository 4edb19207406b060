"""The objects that say who the tenants are, watched or listed once."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from restow.fairness.objects import ApfRef, wanted_objects
from restow.fairness.settings import FairnessSettings
from restow.fairness.tenants import (
    TENANT,
    CapsuleConfiguration,
    CapsuleTenant,
    Tenant,
    find_tenants,
    is_capsules,
    owner_of,
)
from restow.kube.api import Api
from restow.kube.cache import Cache
from restow.kube.errors import blaming_selector
from restow.kube.listing import Scope
from restow.kube.resources import NAMESPACES, SERVICE_ACCOUNTS, Resource
from restow.kube.wire import metadata_only
from restow.model.meta import Key, Object
from restow.model.view import Tree

_CAPSULE = "capsule.clastix.io/v1beta2"
TENANTS = Resource(_CAPSULE, "Tenant", "tenants", namespaced=False)
CONFIGURATIONS = Resource(
    _CAPSULE, "CapsuleConfiguration", "capsuleconfigurations", namespaced=False
)

_CAPSULE_NAMESPACE = "capsule-system"
_CAPSULE_CHART = Scope(labels="app.kubernetes.io/name=capsule")


class Sources:
    def __init__(self, api: Api, selector: str = "") -> None:
        self._api, self._selector = api, selector
        heads = metadata_only(Object)
        self.capsules = Cache(api, TENANTS, CapsuleTenant, optional=True)
        self._configurations = Cache(api, CONFIGURATIONS, CapsuleConfiguration, optional=True)
        self._namespaces = Cache(api, NAMESPACES, heads)
        self._accounts = Cache(api, SERVICE_ACCOUNTS, heads, _CAPSULE_CHART)
        # All tenants are read even so: only they show which owners are shared.
        self._selected = [
            Cache(api, resource, heads, Scope(labels=selector), optional=True)
            for resource in ((TENANTS, NAMESPACES) if selector else ())
        ]
        self.caches: list[Cache[Any]] = [
            self.capsules,
            self._configurations,
            self._namespaces,
            self._accounts,
            *self._selected,
        ]

    async def check_selector(self) -> None:
        if self._selector:
            with blaming_selector("--selector"):
                query = {"labelSelector": self._selector, "limit": "1"}
                await self._api.request("GET", NAMESPACES.collection(), query=query)

    def on_change(self, listener: Callable[[], object]) -> None:
        """Call `listener` on relevant changes only, since each plan goes through all tenants."""

        def changed(cache: Cache[Any], old: Object | None, new: Object | None) -> None:
            if self._relevant_part(cache, old) != self._relevant_part(cache, new):
                listener()

        for cache in self.caches:
            cache.subscribe(partial(changed, cache))

    def _relevant_part(self, cache: Cache[Any], item: Object | None) -> Object | None:
        """The part of an object that can affect the plan."""
        if item is None:
            return None
        meta = item.metadata
        if cache.watch.resource is NAMESPACES and TENANT not in meta.labels:
            hosts = (_CAPSULE_NAMESPACE, *(each.metadata.namespace for each in self._accounts))
            if meta.name not in hosts:
                return None
        return replace(item, metadata=replace(meta, resource_version="", generation=0))

    def tenants(self) -> list[Tenant]:
        selected = {each.metadata.uid for cache in self._selected for each in cache}
        namespaces = (each.metadata for each in self._namespaces)
        return find_tenants(self.capsules, namespaces, selected if self._selector else None)

    def wanted(self, tenants: Sequence[Tenant], settings: FairnessSettings) -> dict[ApfRef, Tree]:
        named = (each for found in self._configurations for each in found.spec.administrators)
        administrators = {owner for owner in map(owner_of, named) if owner}
        return wanted_objects(tenants, settings, administrators, self._capsule_accounts(tenants))

    def _capsule_accounts(self, tenants: Sequence[Tenant]) -> list[Key]:
        """Capsule's accounts. Tenants' namespaces are skipped: an owner could forge the label."""
        if not (self._configurations or self.capsules):
            return []
        taken = {space for tenant in tenants for space in tenant.namespaces}
        return sorted(
            key
            for key in [Key(_CAPSULE_NAMESPACE, "*"), *(a.metadata.key for a in self._accounts)]
            if (space := self._namespaces.get(Key("", key.namespace)))
            and key.namespace not in taken
            and not is_capsules(space.metadata)
        )
