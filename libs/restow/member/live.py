"""A running member as an inventory: listed once, or watched for as long as a service runs.

Which answers are in doubt when a role may not read some of a member's kinds.
"""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from restow.capacity.inventory import KINDS, Inventory
from restow.capacity.request import Estimate, EstimateRequest, Inexactness
from restow.kube.api import Api
from restow.kube.errors import ApiError
from restow.kube.listing import Scope
from restow.kube.resources import Resource
from restow.kube.watch import Watch
from restow.kube.wire import views
from restow.member.pod_wire import PodWire, cached_pods
from restow.member.sinks import ObjectSink, PodSink
from restow.model import storage
from restow.model.admission import (
    MutatingWebhookConfiguration,
    PriorityClass,
    ResourceQuota,
    RuntimeClass,
)
from restow.model.meta import Object
from restow.model.node import Node, ResourceSlice
from restow.model.pod import Pod
from restow.runtime.tasks import each, forever, running

_UNFINISHED = Scope(fields="status.phase!=Succeeded,status.phase!=Failed")
_NEEDED = (Node, Pod)
_SPARED = {kind.view for kind in KINDS if kind.spared}
# Each watch proves itself current this often, at the price of one request.
_PERIODS: dict[type[Object], float] = {Node: 5, Pod: 5, ResourceQuota: 5}
_USUAL_PERIOD = 15


def with_blind_spots(
    estimate: Estimate,
    questions: Sequence[EstimateRequest],
    forbidden: Mapping[type[Object], Resource],
    inventory: Inventory,
) -> Estimate:
    missed = [
        str(resource)
        for view, resource in forbidden.items()
        if any(_needs(question, view, inventory) for question in questions)
    ]
    if not missed:
        return estimate
    doubt = Inexactness(
        "forbidden", f"the role in the member may not list and watch {', '.join(missed)}"
    )
    return replace(estimate, exact=False, doubts=(*estimate.doubts, doubt))


def _needs(question: EstimateRequest, view: type[Object], inventory: Inventory) -> bool:
    spec = question.template.spec
    if view is RuntimeClass:
        return bool(spec.runtime_class_name)
    if view is ResourceSlice:
        return bool(spec.resource_claims)
    if view is PriorityClass:
        quotas = inventory.objects.named(ResourceQuota, question.namespace)
        return bool(quotas) and not spec.priority_class_name
    if view.__module__ == storage.__name__:
        mounts = any(each.persistent_volume_claim or each.ephemeral for each in spec.volumes)
        return mounts or bool(question.claim_templates)
    return True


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

    def qualified(self, estimate: Estimate, *questions: EstimateRequest) -> Estimate:
        """The estimate, marked inexact if it needs a kind that the last check found forbidden."""
        if not self._forbidden:
            return estimate
        return with_blind_spots(estimate, questions, self._forbidden, self.inventory)
