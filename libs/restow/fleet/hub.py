"""A live hub, watched: all that a decision reads, but for the estimators' answers."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from restow.fleet.anchors import Anchors
from restow.fleet.bindings import Bindings
from restow.fleet.ledger import Ledger
from restow.fleet.live_workloads import Workloads
from restow.fleet.policies import Policies
from restow.fleet.templates import Templates
from restow.fleet.workloads import Case, Workload, facts_of, kind_traits
from restow.interpreter.hub import following
from restow.interpreter.interpreter import Interpreter
from restow.interpreter.operations import Target
from restow.kube.api import Api
from restow.kube.cache import Cache
from restow.kube.errors import NotFoundError
from restow.kube.listing import Scope, field_equals
from restow.kube.resources import CLUSTERS, CONFIG_MAPS
from restow.model.binding import Binding, follows_workloads
from restow.model.cluster import Cluster
from restow.model.errors import RestowError
from restow.model.meta import Key
from restow.model.pause import NO_PAUSE, PAUSE_KEY, PauseRecord
from restow.placement.facts import Facts, Options
from restow.placement.fleet import Fleet
from restow.placement.needs import cause
from restow.runtime.tasks import running

_GATHER_CHANGES = 0.02
_OPTIONS = Options()
_UNKNOWN = Workload()


class Hub:
    """Open one with `watching_hub`."""

    def __init__(
        self, api: Api, interpreter: Interpreter, options: Options, namespace: str
    ) -> None:
        self.api, self.interpreter, self.options = api, interpreter, options
        self._handlers: list[Callable[[Collection[Key]], object]] = []
        self._changed_policies: set[Key] = set()
        self._all_changed = False
        self._news = asyncio.Event()
        self._fleet, self._fleet_is_current = Fleet(()), True

        self.clusters = Cache(api, CLUSTERS, Cluster)
        self.bindings = Bindings(api, namespace)
        self.policies = Policies(api, self._policy_changed)
        self.templates = Templates(api, self._workload_changed)
        self.workloads = Workloads(api, self.templates, interpreter, self._everything_changed)
        self.ledger = Ledger(options.reservation_lapse, partial(kind_traits, interpreter))
        self.pause = NO_PAUSE
        one = Scope(PAUSE_KEY.namespace, fields=field_equals("metadata.name", PAUSE_KEY.name))
        self.pauses = Cache(api, CONFIG_MAPS, PauseRecord, one)
        self.pauses.subscribe(self._pause_changed)
        self.clusters.subscribe(self._cluster_changed)
        self.bindings.subscribe(self._binding_changed)

    @property
    def fleet(self) -> Fleet:
        if not self._fleet_is_current:
            self._fleet, self._fleet_is_current = Fleet(self.clusters, self._fleet), True
        return self._fleet

    @property
    def live(self) -> bool:
        return self.clusters.watch.live and self.bindings.namespaced.watch.live

    def on_change(self, handler: Callable[[Collection[Key]], object]) -> None:
        """Call `handler` with the bindings whose settings, workload or pause may have changed."""
        self._handlers.append(handler)

    def facts(self, binding: Binding, workload: Workload = _UNKNOWN) -> Facts:
        """Without the workload they still tell whether the binding needs a decision."""
        settings = self.policies.settings(binding)
        facts = facts_of(binding, workload, self.interpreter, settings, self.pause, self.options)
        facts = self.ledger.with_peers(binding, facts)
        if (
            binding.spec.clusters
            and follows_workloads(binding, facts.traits)
            and cause(binding, self.fleet, facts)
        ):
            return replace(facts, anchors=self._anchors.of(binding))
        return facts

    @cached_property
    def _anchors(self) -> Anchors:
        """They take memory for each binding, so they are counted only from the first need on."""
        anchors = Anchors(lambda: self.ledger.on_room())
        self.bindings.subscribe(anchors.changed)
        return anchors

    async def case(self, binding: Binding, *, progress: bool = False) -> Case:
        """With `progress` it also reads how far work that runs to completion has come."""
        read = self.workloads.get_with_progress if progress else self.workloads.get
        workload = await read(binding, self.fleet)
        return Case(binding, workload, self.facts(binding, workload))

    async def keep_up(self) -> None:
        """Lapse reservations, and pass on the changes that take a look at every binding."""
        while True:
            self.ledger.lapse(time.time())
            try:
                await asyncio.wait_for(self._news.wait(), 1)
            except TimeoutError:
                continue
            await asyncio.sleep(_GATHER_CHANGES)
            self._news.clear()
            policies, everything = self._changed_policies, self._all_changed
            self._changed_policies, self._all_changed = set(), False
            self._tell([one.key for one in self.bindings if everything or one.policy in policies])

    def _tell(self, keys: Collection[Key]) -> None:
        for handler in self._handlers if keys else ():
            handler(keys)

    def _cluster_changed(self, old: Cluster | None, new: Cluster | None) -> None:
        self._fleet_is_current = False
        if any(map(len, self.workloads.overrides)) and reshaped(old, new):
            self.workloads.forget_all()

    def _binding_changed(self, old: Binding | None, new: Binding | None) -> None:
        if binding := new or old:
            self.ledger.observe(binding.key, new, time.time())

    def _pause_changed(self, _old: PauseRecord | None, new: PauseRecord | None) -> None:
        self.pause = new.pause if new else NO_PAUSE
        self._everything_changed()

    def _policy_changed(self, key: Key) -> None:
        self._changed_policies.add(key)
        self._news.set()

    def _everything_changed(self) -> None:
        self._all_changed = True
        self._news.set()

    def _workload_changed(self, target: Target, key: Key) -> None:
        self._tell([binding.key for binding in self.bindings.of_workload(target.kind, *key)])


def reshaped(old: Cluster | None, new: Cluster | None) -> bool:
    """Whether a cluster has changed in more than its room."""
    return not (old and new and Fleet([old]).same_shape(Fleet([new])))


@asynccontextmanager
async def watching_hub(
    api: Api,
    options: Options = _OPTIONS,
    *,
    patient: bool = True,
    all_workloads: bool = True,
    namespace: str = "",
) -> AsyncIterator[Hub]:
    """Enters once the hub has been read. It does without any kind that the role may not read,
    but for clusters and ResourceBindings.

    A command is not `patient`: it fails where a service waits for the hub. One that looks at few
    workloads turns `all_workloads` off, and reads each on demand. With a `namespace` it lacks the
    bindings of the others, and so their reservations.
    """
    async with following(api) if patient else _following_at_once(api) as interpreter:
        hub = Hub(api, interpreter, options, namespace)
        needed: list[Cache[Any]] = [hub.clusters, hub.bindings.namespaced]
        others: list[Cache[Any]] = [hub.bindings.cluster_scoped, hub.pauses]
        others += [*hub.policies.caches, *hub.workloads.overrides]
        watches = [cache.watch.run() for cache in needed + others]
        async with running(*watches, hub.templates.run(), hub.workloads.run(), hub.keep_up()):
            for cache in needed + others:
                while failure := await cache.watch.first_try():
                    if cache.watch.forbidden and cache not in needed:
                        break
                    if not patient:
                        raise RestowError(f"cannot list {cache.watch.resource}: {failure}")
                    await asyncio.sleep(0.05)
            if all_workloads:
                hub.bindings.subscribe(lambda _old, new: hub.templates.follow(new) if new else None)
                await hub.templates.filled()
            yield hub


@asynccontextmanager
async def _following_at_once(api: Api) -> AsyncIterator[Interpreter]:
    try:
        await api.request("GET", CLUSTERS.collection(), query={"limit": "1"})
    except NotFoundError:
        raise RestowError(
            f"{api.address} is not a hub: it serves no {CLUSTERS}. "
            "Give the hub's --kubeconfig, or run `restow install`."
        ) from None
    async with following(api) as interpreter:
        yield interpreter
