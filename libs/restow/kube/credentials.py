"""Turn a kubeconfig's user into what a request carries, and keep it fresh."""

import asyncio
import base64
import math
import os
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import structlog

from restow.kube.errors import CredentialsError
from restow.kube.kubeconfig import Connection, Server, User
from restow.kube.plugins import ask_plugin

log = structlog.get_logger()

_REREAD_AFTER = 60.0
_RETRY_AFTER = 5.0


@dataclass(frozen=True, slots=True)
class _Identity:
    authorization: str = field(default="", repr=False)
    certificate: bytes = b""
    key: bytes = field(default=b"", repr=False)
    renew_at: float = 0.0
    expires_at: float = 0.0


class Credentials:
    """Files are read again every minute, plugins run again before their answer expires.

    When that fails, the last answer serves while it is valid. Then calls fail: none goes out
    anonymously.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._identity = _Identity()
        self._tls_from: tuple[bytes, ...] = ()
        self._tls: ssl.SSLContext | None = None
        self._lock = asyncio.Lock()

    def refused(self, headers: list[tuple[str, str]], tls: ssl.SSLContext) -> None:
        """Of many calls that fail with the same credentials, only the first renews them."""
        if (headers, tls) == (self._headers(), self._tls):
            self._identity = _Identity()

    async def current(self) -> tuple[list[tuple[str, str]], ssl.SSLContext]:
        """The headers and the TLS context of the next request."""
        async with self._lock:
            if self._tls is None or time.time() >= self._identity.renew_at:
                try:
                    self._tls = await self._refresh()
                except CredentialsError as error:
                    if self._tls is None or time.time() >= self._identity.expires_at:
                        raise
                    log.warning("keeping the last good credentials", error=error)
                    self._identity = replace(self._identity, renew_at=time.time() + _RETRY_AFTER)
        return self._headers(), self._tls

    def _headers(self) -> list[tuple[str, str]]:
        user = self._connection.user
        headers = [
            ("Authorization", self._identity.authorization),
            ("Impersonate-User", user.as_user),
            *(("Impersonate-Group", group) for group in user.as_groups),
        ]
        return [header for header in headers if header[1]]

    async def _refresh(self) -> ssl.SSLContext:
        server, user = self._connection.server, self._connection.user
        try:
            authority = _content(server.certificate_authority_data, server.certificate_authority)
            identity = await _identify(user, server, authority)
            material = authority, identity.certificate, identity.key
            # A new context opens new connections, so keep the old one while nothing changed.
            tls = self._tls if material == self._tls_from else None
            tls = tls or _tls_context(server, *material)
        except (OSError, ValueError, CredentialsError) as error:
            raise CredentialsError(f"{self._connection.source}: credentials: {error}") from None
        self._identity, self._tls_from = identity, material
        return tls


async def _identify(user: User, server: Server, authority: bytes) -> _Identity:
    certificate = _content(user.client_certificate_data, user.client_certificate)
    key = _content(user.client_key_data, user.client_key)
    token = (Path(user.token_file).read_text() if user.token_file else user.token).strip()
    if user.token_file and not token:
        raise CredentialsError(f"{user.token_file} is empty")
    renew_at, expires_at = time.time() + _REREAD_AFTER, math.inf
    if not token and (user.exec or user.auth_provider):
        grant = await ask_plugin(user, server, authority)
        token = grant.token.strip()
        certificate = grant.client_certificate_data.encode() or certificate
        key = grant.client_key_data.encode() or key
        if grant.expiration_timestamp:
            expires_at = grant.expiration_timestamp.timestamp()
            renew_at = time.time() + 0.9 * (expires_at - time.time())
        elif user.exec:
            renew_at = math.inf
    authorization = f"Bearer {token}" if token else ""
    if user.username and not token:
        pair = f"{user.username}:{user.password}".encode()
        authorization = f"Basic {base64.b64encode(pair).decode()}"
    if not authorization.isprintable():
        raise CredentialsError("the token holds a line break or a control character")
    return _Identity(authorization, certificate, key, renew_at, expires_at)


def _content(data: bytes, path: str) -> bytes:
    return data or (Path(path).read_bytes() if path else b"")


def _tls_context(
    server: Server, authority: bytes, certificate: bytes, key: bytes
) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # As in Go, a cluster's CA is trusted even if it is not a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if server.insecure_skip_tls_verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif authority:
        context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
    else:
        context.load_default_certs()
    if certificate:
        with _as_file(certificate) as certificate_file, _as_file(key) as key_file:
            context.load_cert_chain(certificate_file, key_file, password="")
    return context


@contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """`ssl` reads keys from files only. A pipe keeps them off the disk."""
    reader, writer = os.pipe()
    try:
        os.set_blocking(writer, False)
        os.write(writer, content)
    finally:
        os.close(writer)
    try:
        yield f"/dev/fd/{reader}"
    finally:
        os.close(reader)
