"""A proxy in front of a real API server that can hang watches and answer with errors."""

import asyncio
import json
from contextlib import asynccontextmanager

from aiohttp import web

from restow.kube.errors import ApiError, UnreachableError
from restow.sandbox.processes import LOOPBACK, free_port


class Proxy:
    def __init__(self, plane, random):
        self.plane, self._random = plane, random
        self.port = free_port()
        self.kubeconfig = plane.kubeconfig.with_suffix(".proxied")
        config = {
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it"}}],
            "clusters": [{"name": "it", "cluster": {"server": f"http://{LOOPBACK}:{self.port}"}}],
        }
        self.kubeconfig.write_text(json.dumps(config))
        self.refusing = 0.0
        """The part of all requests that get a 429 or a 5xx."""
        self.spares_leases = False
        self._era = 0

    def hang_watches(self):
        """The watches that are open stay open, and never say anything again."""
        self._era += 1

    @asynccontextmanager
    async def serving(self):
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, LOOPBACK, self.port).start()
        try:
            yield self
        finally:
            await runner.cleanup()

    async def _handle(self, request):
        refused = self._random.random() < self.refusing
        refused &= not (self.spares_leases and "/leases" in request.path)
        code = self._random.choice([429, 500, 503, 504])
        # A 504 is the worst kind: the write has happened, and the caller cannot know.
        if refused and (code != 504 or request.method == "GET"):
            return web.Response(status=code, text="made to fail", headers={"Retry-After": "1"})
        headers = {name: request.headers.get(name, "") for name in ("Accept", "Content-Type")}
        arguments = request.rel_url.raw_path, request.query, headers, await request.read() or None
        era, answer = self._era, web.StreamResponse()
        try:
            async with self.plane.api.stream(request.method, *arguments, 600, False) as upstream:
                if refused:
                    return web.Response(status=code, text="made to fail")
                answer.set_status(upstream.status)
                answer.headers["Content-Type"] = upstream.headers.get("Content-Type", "")
                await answer.prepare(request)
                async for chunk in upstream.content.iter_any():
                    await self._hang_if_old(request, era)
                    await answer.write(chunk)
                await self._hang_if_old(request, era)
        except ApiError as error:
            causes = [{"reason": each.reason, "message": each.message} for each in error.causes]
            status = {"reason": error.reason, "message": str(error), "details": {"causes": causes}}
            return web.json_response(status, status=error.code)
        except (UnreachableError, ConnectionError):
            if request.transport:
                request.transport.abort()
        return answer

    async def _hang_if_old(self, request, era):
        if era != self._era and "watch" in request.query:
            await asyncio.Event().wait()
