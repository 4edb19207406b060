"""A running member as an inventory: listed once, or watched for as long as a service runs."""

import time
from functools import partial
from typing import Any

from restow.capacity.inventory import Inventory
from restow.capacity.kinds import KINDS
from restow.capacity.question import Estimate, Question
from restow.kube.api import Api
from restow.kube.errors import ApiError
from restow.kube.listing import Scope
from restow.kube.resources import Resource
from restow.kube.watch import Watch
from restow.kube.wire import views
from restow.member.blind import with_blind_spots
from restow.member.pod_wire import PodWire, cached_pods
from restow.member.sinks import ObjectSink, PodSink
from restow.model.admission import MutatingWebhookConfiguration, ResourceQuota
from restow.model.meta import Object
from restow.model.node import Node
from restow.model.pod import Pod
from restow.runtime.tasks import each, forever, running

_UNFINISHED = Scope(fields="status.phase!=Succeeded,status.phase!=Failed")
_NEEDED = (Node, Pod)
_SPARED = {kind.view for kind in KINDS if kind.spared}
# Each watch proves itself current this often, at the price of one request.
_PERIODS: dict[type[Object], float] = {Node: 5, Pod: 5, ResourceQuota: 5}
_USUAL_PERIOD = 15


class Member:
    def __init__(self, api: Api, inventory: Inventory) -> None:
        self.inventory = inventory
        self.pods = PodSink(inventory)
        self._forbidden: dict[type[Object], Resource] = {}
        self._watches: dict[type[Object], Watch[Any]] = {}
        for kind in sorted(KINDS, key=lambda kind: kind.view is not Pod):
            view, resource = kind.view, Resource(kind.api_version, kind.kind, kind.plural)
            period = _PERIODS.get(view, _USUAL_PERIOD)
            watch: Watch[Any]
            if view is Pod:
                cached = partial(cached_pods, api, _UNFINISHED)
                watch = Watch(
                    api, resource, PodWire(), self.pods, _UNFINISHED, period=period, cached=cached
                )
            else:
                sink, optional = ObjectSink(inventory, resource, view), view not in _NEEDED
                watch = Watch(api, resource, views(view), sink, optional=optional, period=period)
            self._watches[view] = watch

    async def run(self) -> None:
        async with running(*(watch.run() for watch in self._watches.values())):
            await forever()

    async def load(self) -> None:
        """List everything once, in place of `run`."""

        async def load(view: type[Object]) -> None:
            watch = self._watches[view]
            try:
                await watch.list()
            except ApiError as error:
                watch.failure = error
                if view in _NEEDED or not watch.forbidden:
                    raise

        started = time.monotonic()
        await each(self._watches, load, len(self._watches))
        self._check(at=started)

    def check(self) -> str:
        """Why the inventory is not in step with the member, or nothing if it is."""
        return self._check(at=time.monotonic())

    def _check(self, at: float) -> str:
        self._forbidden = {}
        for view, watch in self._watches.items():
            if at < watch.live_until:
                continue
            if watch.failure is None:
                doing = "catching up with" if watch.synced.is_set() else "reading"
                return f"still {doing} the member's {watch.resource}"
            if view in _NEEDED or not watch.forbidden:
                return f"cannot follow the member's {watch.resource}: {watch.failure}"
            if view not in _SPARED:
                self._forbidden[view] = watch.resource
        self.inventory.knows_webhooks = MutatingWebhookConfiguration not in self._forbidden
        return ""

    def qualified(self, estimate: Estimate, *questions: Question) -> Estimate:
        """The estimate, marked inexact if it needs a kind that the last check found forbidden."""
        if not self._forbidden:
            return estimate
        return with_blind_spots(estimate, questions, self._forbidden, self.inventory)
