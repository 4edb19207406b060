"""Serve /metrics, /healthz and /readyz."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import TypeVar

import prometheus_client
import structlog
from aiohttp import web

from restow.model.errors import RestowError
from restow.runtime.address import Address
from restow.runtime.stalls import in_own_thread

T = TypeVar("T")

log = structlog.get_logger()


class Readiness:
    """A process is ready once it has named its checks and all of them hold."""

    def __init__(self) -> None:
        self._checks: dict[str, Callable[[], bool]] = {}

    def require(self, name: str, check: Callable[[], bool]) -> None:
        self._checks[name] = check

    def missing(self) -> list[str]:
        if not self._checks:
            return ["start"]
        return [name for name, check in self._checks.items() if not check()]


@asynccontextmanager
async def serving_probes(
    readiness: Readiness, metrics_at: Address | None, health_at: Address | None
) -> AsyncIterator[None]:
    """Serves from a separate thread, so that a busy process still passes its liveness probe."""
    if not (metrics_at or health_at):
        yield
        return
    serve = partial(_serving, asyncio.get_running_loop(), readiness, metrics_at, health_at)
    async with in_own_thread(serve):
        yield


@asynccontextmanager
async def _serving(
    main: asyncio.AbstractEventLoop,
    readiness: Readiness,
    metrics_at: Address | None,
    health_at: Address | None,
    hangs: Callable[[], bool],
) -> AsyncIterator[None]:
    async def on_main_loop(read: Callable[[], T]) -> T:
        """The service's state may be read only on the main event loop."""

        async def call() -> T:
            return read()

        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call(), main))

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(
            body=await on_main_loop(prometheus_client.generate_latest),
            headers={"Content-Type": prometheus_client.CONTENT_TYPE_PLAIN_0_0_4},
        )

    async def healthz(_: web.Request) -> web.Response:
        if hangs():
            return web.Response(status=500, text="the event loop hangs")
        return web.Response(text="ok")

    async def readyz(_: web.Request) -> web.Response:
        if missing := await on_main_loop(readiness.missing):
            return web.Response(status=503, text=f"waiting for: {', '.join(missing)}")
        return web.Response(text="ok")

    sites: dict[Address, tuple[str, list[web.RouteDef]]] = {}
    if metrics_at:
        sites[metrics_at] = "--metrics-bind-address", [web.get("/metrics", metrics)]
    if health_at:
        _, routes = sites.setdefault(health_at, ("--health-probe-bind-address", []))
        routes += web.get("/healthz", healthz), web.get("/readyz", readyz)

    async with AsyncExitStack() as stack:
        for address, (flag, routes) in sites.items():
            app = web.Application()
            app.add_routes(routes)
            runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            try:
                await web.TCPSite(runner, address.host or None, address.port).start()
            except OSError as error:
                raise RestowError(
                    f"cannot listen on {address}: {error.strerror}. "
                    f"Give another address with {flag}, or 0 to turn it off."
                ) from None
            paths = ",".join(route.path for route in routes)
            log.info("serving", paths=paths, address=Address(*runner.addresses[0][:2]))
        yield
