"""An interpreter that follows a hub's customizations, webhooks and scale subresources."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import structlog

from restow.interpreter.customizations import API_VERSION, KIND, Customization
from restow.interpreter.definitions import Definition
from restow.interpreter.interpreter import Interpreter
from restow.interpreter.tiers import Tiers, WebhookConfiguration
from restow.kube.api import Api
from restow.kube.cache import Cache
from restow.kube.resources import CRDS, Resource
from restow.kube.watch import Watch
from restow.runtime.tasks import running

log = structlog.get_logger()

CUSTOMIZATIONS = Resource(API_VERSION, KIND, "resourceinterpretercustomizations", namespaced=False)
WEBHOOKS = Resource(
    API_VERSION,
    "ResourceInterpreterWebhookConfiguration",
    "resourceinterpreterwebhookconfigurations",
    namespaced=False,
)


@asynccontextmanager
async def following(hub: Api) -> AsyncIterator[Interpreter]:
    """Yield an interpreter once the hub has been read, so that no answer uses the wrong tier."""
    async with Interpreter() as interpreter:
        watches = _watches(hub, interpreter.tiers)
        async with running(*(watch.run() for watch in watches)):
            for watch in watches:
                await watch.filled_or_forbidden()
                if watch.forbidden:
                    kind = str(watch.resource)
                    log.warning("interpreting without these; grant list and watch", resource=kind)
            yield interpreter


async def read_once(hub: Api, tiers: Tiers) -> None:
    """Load the hub's customizations, webhooks and CRDs once, for a command."""
    for watch in _watches(hub, tiers):
        await watch.list()


def _warn_of_problems(_: Customization | None, new: Customization | None) -> None:
    if new:
        for problem in new.declarations.problems:
            log.warning("a customization is faulty", name=new.metadata.name, problem=problem)


def _watches(hub: Api, tiers: Tiers) -> list[Watch[Any]]:
    customizations = Cache(hub, CUSTOMIZATIONS, Customization, optional=True)
    webhooks = Cache(hub, WEBHOOKS, WebhookConfiguration, optional=True)
    definitions = Cache(hub, CRDS, Definition)
    customizations.subscribe(tiers.change_customization)
    customizations.subscribe(_warn_of_problems)
    webhooks.subscribe(tiers.change_webhooks)
    definitions.subscribe(tiers.change_definition)
    return [customizations.watch, webhooks.watch, definitions.watch]
