"""Keep the API server's priority levels and flow schemas in step with the tenants."""

import asyncio
from functools import partial

import structlog
from prometheus_client import Counter, Gauge

from restow.fairness.objects import ApfObject, ApfRef
from restow.fairness.settings import FairnessSettings
from restow.fairness.sources import Sources
from restow.fairness.tenants import TENANT, Tenant
from restow.kube.api import Api
from restow.kube.cache import Cache, watching
from restow.kube.flowcontrol import LEVELS, SCHEMAS
from restow.kube.lease import Election, leading
from restow.kube.resources import Resource
from restow.model.meta import Key
from restow.model.view import Tree
from restow.runtime.probes import Readiness
from restow.runtime.queue import WorkQueue
from restow.runtime.tasks import running

log = structlog.get_logger()

LEASE = "restow-fairness"

_WORKERS = 8
_GATHER_CHANGES = 0.05
_TENANTS = Gauge("restow_fairness_tenants", "Tenants whose traffic is managed.")
_WRITES = Counter("restow_fairness_writes", "Writes of levels and schemas.", ["verb"])


async def run(
    api: Api,
    readiness: Readiness,
    settings: FairnessSettings,
    selector: str,
    election: Election | None,
) -> None:
    sources = Sources(api, selector)
    await sources.check_selector()
    controller = FairnessController(api, sources, settings)
    caches = [*sources.caches, *controller.stored.values()]
    readiness.require("watches", lambda: all(cache.watch.live for cache in caches))
    async with watching(*caches), leading(api, election):
        await controller.run()


class FairnessController:
    def __init__(self, api: Api, sources: Sources, settings: FairnessSettings) -> None:
        self._api, self._sources, self._settings = api, sources, settings
        self.stored = {resource: Cache(api, resource, ApfObject) for resource in (LEVELS, SCHEMAS)}
        self._wanted: dict[ApfRef, Tree] = {}
        self._ours: set[str] = set()
        """The uids of our objects, so that an edit which drops our mark is repaired too."""
        self._notes: set[tuple[str, str]] = set()
        self._queue = WorkQueue[ApfRef]("fairness")
        self._outdated = asyncio.Event()

    async def run(self) -> None:
        """The caches must be filled: whatever they lack is taken to be deleted."""
        self._plan()
        for resource, cache in self.stored.items():
            cache.subscribe(partial(self._stored_changed, resource))
        self._sources.on_change(self._outdated.set)
        self._outdated.clear()  # the next plan covers the changes so far
        async with running(self._queue.run(self._reconcile, _WORKERS)):
            while await self._outdated.wait():
                await asyncio.sleep(_GATHER_CHANGES)
                self._outdated.clear()
                self._plan()

    def _plan(self) -> None:
        tenants = self._sources.tenants()
        before, self._wanted = self._wanted, self._sources.wanted(tenants, self._settings)
        for ref in before | self._wanted:
            if before.get(ref) != self._wanted.get(ref):
                self._enqueue(ref)
        self._report([tenant for tenant in tenants if tenant.selected])

    def _report(self, tenants: list[Tenant]) -> None:
        _TENANTS.set(len(tenants))
        notes = {(tenant.name, note) for tenant in tenants for note in tenant.notes}
        for name, note in sorted(notes - self._notes):
            log.warning("part of a tenant is ignored", tenant=name, cause=note)
        self._notes = notes

    def _stored_changed(
        self, resource: Resource, old: ApfObject | None, new: ApfObject | None
    ) -> None:
        if old and (new is None or new.metadata.uid != old.metadata.uid):
            self._ours.discard(old.metadata.uid)
        if new and new.is_marked:
            self._ours.add(new.metadata.uid)
        if changed := new or old:
            self._enqueue(ApfRef(resource, changed.metadata.name))

    def _enqueue(self, ref: ApfRef) -> None:
        """Queue a write. New levels go first, then schemas, then changed shares and removals."""
        if ref.resource is SCHEMAS:
            self._queue.add(ref, priority=1)
        else:
            self._queue.add(ref, priority=0 if ref.key in self.stored[LEVELS] else 2)

    async def _reconcile(self, ref: ApfRef) -> None:
        api, cache, wanted = self._api, self.stored[ref.resource], self._wanted.get(ref)
        stored = cache.get(ref.key)
        if stored is None:
            if wanted:
                cache.observe(await api.create(ref.resource, wanted))
                _wrote("create", ref)
        elif stored.metadata.uid not in self._ours:
            if wanted:
                log.warning("somebody else's object has this name; leaving it alone", object=ref)
        elif wanted is None:
            unreadable = Key("", stored.metadata.annotations.get(TENANT, ""))
            if unreadable in self._sources.capsules.malformed:
                self._queue.add_after(ref, 10)
            elif await api.delete(ref.resource, ref.key, uid=stored.metadata.uid):
                _wrote("delete", ref)
        elif not stored.satisfies(wanted):
            # A merge would keep a field that an edit added, so those are cleared.
            patch = wanted | {"spec": dict.fromkeys(stored.spec) | wanted["spec"]}
            version = stored.metadata.resource_version
            cache.observe(await api.patch(ref.resource, ref.key, patch, version=version))
            _wrote("update", ref)


def _wrote(verb: str, ref: ApfRef) -> None:
    _WRITES.labels(verb).inc()
    log.info(f"{verb}d", object=ref)
