"""List a kind, page by page."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from typing import TypeVar

import structlog

from restow.kube.api import Api
from restow.kube.resources import Resource
from restow.kube.wire import Malformed, Page, Wire, views

T = TypeVar("T")

log = structlog.get_logger()

_FIRST_PAGE = 256
_PAGE_BYTES = 16 << 20


@dataclass(frozen=True, slots=True)
class Scope:
    """Which objects of a kind. Put users' text into `fields` through `field_equals`."""

    namespace: str = ""
    labels: str = ""
    fields: str = ""
    page_size: int = 2000
    recent: bool = False
    """A list may come from the server's cache and lag a little. An exact one may scan etcd."""

    @property
    def query(self) -> dict[str, str]:
        return {"labelSelector": self.labels, "fieldSelector": self.fields}


EVERYTHING = Scope()


def field_equals(field: str, value: str) -> str:
    return f"{field}=" + "".join(f"\\{mark}" if mark in "\\,=" else mark for mark in value)


async def pages(
    api: Api, resource: Resource, wire: Wire[T], scope: Scope = EVERYTHING
) -> AsyncGenerator[Page[T], None]:
    """One consistent list. The server prepares the next page while the caller reads this one."""

    def fetch(token: str, limit: int) -> asyncio.Task[bytes]:
        query = scope.query | {"limit": str(limit), "continue": token}
        query["resourceVersion"] = "0" if scope.recent and not token else ""
        path = resource.collection(scope.namespace)
        return asyncio.create_task(api.request("GET", path, query=query, accept=wire.list_accept))

    coming = fetch("", limit := min(scope.page_size, _FIRST_PAGE))
    try:
        while (page := wire.page(body := await coming)).next:
            # Objects may have a megabyte each, so pages are sized by the bytes of the last.
            limit = min(scope.page_size, 1 + limit * _PAGE_BYTES // len(body))
            coming = fetch(page.next, limit)
            await asyncio.sleep(0.001)  # lets the request leave before the caller holds the loop
            yield page
        yield page
    finally:
        coming.cancel()
        await asyncio.gather(coming, return_exceptions=True)


async def list_objects(
    api: Api, resource: Resource, view: type[T] | Wire[T], scope: Scope = EVERYTHING
) -> list[T]:
    """Every object that can be read. The others are logged."""
    found: list[T] = []
    wire = views(view) if isinstance(view, type) else view
    async with aclosing(pages(api, resource, wire, scope)) as listed:
        async for page in listed:
            for item in page.items:
                if isinstance(item, Malformed):
                    report_malformed(resource, item)
                else:
                    found.append(item)
    return found


def report_malformed(resource: Resource, item: Malformed) -> None:
    log.warning("cannot read an object", kind=resource.kind, name=item.key, error=item.error)
