"""An interpreter that follows a hub's customizations, webhooks and scale subresources."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from typing import Any

import structlog

from restow.interpreter.customizations import API_VERSION, KIND, Customization
from restow.interpreter.definitions import Definition
from restow.interpreter.interpreter import Interpreter
from restow.interpreter.tiers import Tiers
from restow.interpreter.webhooks import WebhookConfiguration
from restow.kube.api import Api
from restow.kube.cache import Cache, watching
from restow.kube.errors import ApiError, KubeError, NotFoundError
from restow.kube.listing import list_objects
from restow.kube.resources import CRDS, Resource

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
    """Enters once the hub has been read, so that no answer comes from the wrong tier."""
    customizations = Cache(hub, CUSTOMIZATIONS, Customization, optional=True)
    webhooks = Cache(hub, WEBHOOKS, WebhookConfiguration, optional=True)
    definitions = Cache(hub, CRDS, Definition)
    async with Interpreter() as interpreter:
        customizations.subscribe(interpreter.tiers.change_customization)
        webhooks.subscribe(interpreter.tiers.change_webhooks)
        definitions.subscribe(interpreter.tiers.change_definition)
        caches: list[Cache[Any]] = [customizations, webhooks, definitions]
        async with watching(
            *[each for each in caches if await _may_list(hub, each.watch.resource)]
        ):
            yield interpreter


async def read_once(hub: Api, tiers: Tiers) -> None:
    """Take in what the hub has now, for a command."""
    with suppress(NotFoundError):
        for customization in await list_objects(hub, CUSTOMIZATIONS, Customization):
            tiers.change_customization(None, customization)
    with suppress(NotFoundError):
        for configuration in await list_objects(hub, WEBHOOKS, WebhookConfiguration):
            tiers.change_webhooks(None, configuration)
    for definition in await list_objects(hub, CRDS, Definition):
        tiers.change_definition(None, definition)


async def _may_list(hub: Api, resource: Resource) -> bool:
    """Under a narrow role a service goes on without that tier, rather than wait for ever."""
    try:
        await hub.request("GET", resource.collection(), query={"limit": "1"})
    except KubeError as error:
        if isinstance(error, ApiError) and error.code == HTTPStatus.FORBIDDEN:
            log.warning("interpreting without these; grant list and watch", resource=str(resource))
            return False
    return True
