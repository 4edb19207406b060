"""A proxy in front of a real API server, with a fault for the requests that a test picks."""

import asyncio
import json
from contextlib import asynccontextmanager

from aiohttp import web

from restow.kube.api import connect
from restow.kube.errors import ApiError, UnreachableError
from restow.sandbox.processes import LOOPBACK, free_port


class Proxy:
    def __init__(self, plane, kubeconfig):
        self.plane, self.kubeconfig = plane, kubeconfig
        self.api = connect(kubeconfig)
        self.requests = []
        self.fault = lambda request: None
        """Gives a handler that takes the place of `forward` for a request, or None."""
        self.hangs = lambda request: False
        """Whether an answer that is under way stays open and says no more."""

    async def handle(self, request):
        self.requests.append(request)
        return await (self.fault(request) or Proxy.forward)(self, request)

    def upstream(self, request):
        headers = {name: request.headers.get(name, "") for name in ("Accept", "Content-Type")}
        path, query = request.rel_url.raw_path, request.query
        return self.plane.api.stream(request.method, path, query, headers, None, 600, False)

    async def forward(self, request):
        answer = web.StreamResponse()
        try:
            async with self.upstream(request) as upstream:
                await answer.prepare(request)
                async for chunk in upstream.content.iter_any():
                    await self._hang_if_told(request)
                    await answer.write(chunk)
                await self._hang_if_told(request)
        except ApiError as error:
            status = {
                "message": str(error),
                "metadata": {"continue": error.next},
                "details": {"causes": [{"reason": each.reason} for each in error.causes]},
            }
            return web.json_response(status, status=error.code)
        except (UnreachableError, ConnectionError):
            if request.transport:
                request.transport.abort()
        return answer

    async def _hang_if_told(self, request):
        if self.hangs(request):
            await asyncio.Event().wait()


def refuse(code, retry_after=""):
    async def handle(proxy, request):
        return web.Response(status=code, text="made to fail", headers={"Retry-After": retry_after})

    return handle


def cut(cleanly):
    """Send half of the answer. Then end it as if it were whole, or break the connection."""

    async def handle(proxy, request):
        async with proxy.upstream(request) as upstream:
            body = await upstream.read()
        answer = web.StreamResponse()
        await answer.prepare(request)
        await answer.write(body[: len(body) // 2])
        if not cleanly:
            request.transport.close()
        return answer

    return handle


async def drop(proxy, request):
    request.transport.abort()
    return web.Response()


def is_watch(request, plural=""):
    return "watch" in request.query and request.path.endswith(plural)


@asynccontextmanager
async def proxying(plane):
    port = free_port()
    kubeconfig = plane.kubeconfig.with_suffix(f".proxy-{port}")
    config = {
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it"}}],
        "clusters": [{"name": "it", "cluster": {"server": f"http://{LOOPBACK}:{port}"}}],
    }
    kubeconfig.write_text(json.dumps(config))
    proxy = Proxy(plane, kubeconfig)
    server = web.Server(proxy.handle, handler_cancellation=True, access_log=None)
    runner = web.ServerRunner(server, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, LOOPBACK, port).start()
    try:
        async with proxy.api:
            yield proxy
    finally:
        await runner.cleanup()
