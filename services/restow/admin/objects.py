"""Helpers that the admin commands share: check for a hub, create a namespace, and poll."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from restow.kube.api import Api
from restow.kube.errors import ConflictError, NotFoundError
from restow.kube.resources import BINDINGS, NAMESPACES
from restow.model.errors import RestowError


async def require_hub(api: Api) -> None:
    try:
        await api.request("GET", f"/apis/{BINDINGS.api_version}")
    except NotFoundError:
        raise RestowError(
            f"{api.address} is not a hub: it serves no ResourceBindings. "
            "Give the hub's --kubeconfig, or run `restow install`."
        ) from None


async def ensure_namespace(api: Api, name: str) -> None:
    with suppress(ConflictError):
        await api.create(NAMESPACES, {"metadata": {"name": name}})


async def wait_for(holds: Callable[[], Awaitable[object]], seconds: float) -> bool:
    deadline = asyncio.get_running_loop().time() + seconds
    while not await holds():
        if asyncio.get_running_loop().time() >= deadline:
            return False
        await asyncio.sleep(0.1)
    return True
