"""HTTP to one API server: credentials, pacing, deadlines and named failures."""

import asyncio
import errno
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Self
from urllib.parse import urlencode

import aiohttp
import msgspec
from prometheus_client import Counter
from yarl import URL

from restow.kube.credentials import Credentials
from restow.kube.errors import (
    PROTOBUF_MAGIC,
    ApiError,
    CutShortError,
    Status,
    UnreachableError,
    api_error,
)
from restow.kube.kubeconfig import Connection, User
from restow.kube.proxies import proxy_for
from restow.model.errors import InputError
from restow.model.text import shorten
from restow.model.view import decode
from restow.runtime.address import is_loopback
from restow.runtime.backoff import TokenBucket

JSON = "application/json"

_CONNECT_TIMEOUT = 10.0
_TRIES = 10
_CUT_SHORT = aiohttp.ClientPayloadError, aiohttp.ServerDisconnectedError, aiohttp.SocketTimeoutError

_REQUESTS = Counter("restow_api_requests", "Requests to API servers.", ["method", "code"])


class Transport:
    def __init__(self, connection: Connection, *, qps: float = 0, burst: int = 0) -> None:
        """With no `qps`, pacing is left to the API server."""
        self.connection = connection
        self.before_write: Callable[[], None] = lambda: None
        """Raises when this process may no longer write. A Lease sets it."""
        self.writes_in_flight = 0
        try:
            self._url = URL(connection.server.server).with_user(None)
            self._proxy = proxy_for(self._url, connection.server.proxy_url)
        except ValueError as error:
            raise InputError(f"{connection.source}: cluster.server: {error}") from None
        self.address = str(self._url).rstrip("/")
        # As in kubectl, credentials do not cross a network in plaintext.
        private = self._url.scheme == "https" or is_loopback(self._url.host or "")
        self._credentials = Credentials(connection if private else replace(connection, user=User()))
        self._bucket = TokenBucket(qps, max(burst, 1)) if qps > 0 else None
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "restow"},
            # Compression costs the API server more time than it saves on a cluster's network.
            skip_auto_headers=["Accept-Encoding"],
            read_bufsize=2**20,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._session.close()

    async def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: bytes | None = None,
        content_type: str = JSON,
        accept: str = JSON,
        timeout: float = 70,
        retry_throttled: bool = True,
    ) -> bytes:
        """The body of a successful answer. A refusal is tried again if the server asks so."""
        if self._bucket and (wait := self._bucket.take(time.monotonic())):
            await asyncio.sleep(wait)
        headers = {"Accept": accept, "Content-Type": content_type}
        is_write = method != "GET"
        self.writes_in_flight += is_write
        try:
            async with self.stream(
                method, path, query, headers, body, timeout, retry_throttled
            ) as response:
                return await response.read()
        finally:
            self.writes_in_flight -= is_write

    @asynccontextmanager
    async def stream(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        timeout: float = 70,
        retry_throttled: bool = True,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful answer, unread. `timeout` is the longest silence, not the whole time."""
        given = urlencode({name: value for name, value in (query or {}).items() if value})
        url = URL(f"{self.address}{path}?{given}".removesuffix("?"), encoded=True)
        limits = aiohttp.ClientTimeout(connect=_CONNECT_TIMEOUT, sock_read=timeout)
        tries, refreshed = 0, False
        try:
            while True:
                identity, tls = await self._credentials.current()
                if method != "GET":
                    self.before_write()
                async with self._session.request(
                    method,
                    url,
                    headers=[*identity, *(headers or {}).items()],
                    data=body,
                    ssl=tls,
                    server_hostname=self.connection.server.tls_server_name or None,
                    proxy=self._proxy,
                    timeout=limits,
                    allow_redirects=False,
                ) as response:
                    _REQUESTS.labels(method, response.status).inc()
                    if response.status < 300:
                        yield response
                        return
                    error = _response_error(response.status, await response.read())
                    error.retry_after = pause_after(error, response.headers.get("Retry-After", ""))
                tries += 1
                if error.code == 401 and not refreshed:
                    self._credentials.refused(identity, tls)
                    refreshed = True
                elif error.retry_after is not None and retry_throttled and tries < _TRIES:
                    await asyncio.sleep(error.retry_after)
                else:
                    raise error
        except aiohttp.ClientError as failure:
            _REQUESTS.labels(method, "none").inc()
            # A response error prints its URL, which for a proxy may hold a password.
            cause = failure.message if isinstance(failure, aiohttp.ClientResponseError) else failure
            reset = isinstance(failure, OSError) and failure.errno == errno.ECONNRESET
            kind = CutShortError if reset or isinstance(failure, _CUT_SHORT) else UnreachableError
            raise kind(f"cannot reach {self.address}: {cause}") from None


def pause_after(error: ApiError, retry_after: str) -> int | None:
    """Seconds until the next try, if the server is busy, starting or shutting down."""
    if error.is_ahead:  # the caller has a better way: a list of the latest version
        return None
    if retry_after.isdecimal() and (error.code == 429 or error.code >= 500):
        return min(int(retry_after), 30)
    return 1 if error.code == 429 else None


def _response_error(code: int, body: bytes) -> ApiError:
    try:
        if body.startswith(PROTOBUF_MAGIC):
            from restow.kube.protobuf import read_status  # most callers never load protobuf

            status = read_status(body)
        else:
            status = decode(body, Status)
    except InputError:
        status = Status(message=f"HTTP {code}: {shorten(body.decode(errors='replace'), 300)}")
    return api_error(msgspec.structs.replace(status, code=code))
