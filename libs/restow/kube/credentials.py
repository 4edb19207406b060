"""Turns a kubeconfig's user into request headers and a TLS context, and keeps them fresh."""

import asyncio
import base64
import math
import os
import ssl
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec
import structlog

from restow.kube.errors import CredentialsError
from restow.kube.kubeconfig import Connection, Server, User
from restow.model.view import Tree, View, convert, decode

log = structlog.get_logger()

_REREAD_AFTER = 60.0
_RETRY_AFTER = 5.0
_PLUGIN_TIMEOUT = 120.0


@dataclass(frozen=True, slots=True)
class _Identity:
    authorization: str = field(default="", repr=False)
    certificate: bytes = b""
    key: bytes = field(default=b"", repr=False)
    renew_at: float = 0.0
    expires_at: float = 0.0


class Credentials:
    """Rereads credential files every minute, and reruns a plugin before its token expires.

    If that fails, the last credentials are used until they expire. After that, requests fail:
    none is sent anonymously.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._identity = _Identity()
        self._tls_from: tuple[bytes, ...] = ()
        self._tls: ssl.SSLContext | None = None
        self._lock = asyncio.Lock()

    def refused(self, headers: list[tuple[str, str]], tls: ssl.SSLContext) -> None:
        """Drop credentials that got a 401, unless another request has renewed them already."""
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
        issued = await _ask_plugin(user, server, authority)
        token = issued.token.strip()
        certificate = issued.client_certificate_data.encode() or certificate
        key = issued.client_key_data.encode() or key
        if issued.expiration_timestamp:
            expires_at = issued.expiration_timestamp.timestamp()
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


class _PluginCredential(View):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _ExecCredential(View):
    status: _PluginCredential = _PluginCredential()


class _Variable(View):
    name: str
    value: str = ""


class _Exec(View):
    api_version: str
    command: str
    args: tuple[str, ...] = ()
    env: tuple[_Variable, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["Never", "IfAvailable", "Always"] = "IfAvailable"


async def _ask_plugin(user: User, server: Server, authority: bytes) -> _PluginCredential:
    try:
        async with asyncio.timeout(_PLUGIN_TIMEOUT):
            if user.exec:
                issued = await _run_exec_plugin(convert(user.exec, _Exec), server, authority)
            else:
                issued = await _ask_provider(user.auth_provider)
    except Exception as error:  # an auth provider's errors share no base
        raise CredentialsError(f"the plugin failed: {str(error) or 'no answer'}") from None
    if not (issued.token or issued.client_certificate_data):
        raise CredentialsError("the plugin gave neither a token nor a certificate")
    return issued


async def _run_exec_plugin(plugin: _Exec, server: Server, authority: bytes) -> _PluginCredential:
    """The plugin shares our standard error, where a login plugin shows the URL to visit."""
    interactive = plugin.interactive_mode != "Never" and bool(sys.stdin and sys.stdin.isatty())
    if plugin.interactive_mode == "Always" and not interactive:
        raise CredentialsError("it needs a terminal")
    spec: Tree = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = {
            "server": server.server,
            "tls-server-name": server.tls_server_name,
            "insecure-skip-tls-verify": server.insecure_skip_tls_verify,
            "certificate-authority-data": authority,
            "proxy-url": server.proxy_url,
        }
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    env = os.environ | {variable.name: variable.value for variable in plugin.env}
    env["KUBERNETES_EXEC_INFO"] = msgspec.json.encode(request).decode()
    stdin = None if interactive else DEVNULL
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command, *plugin.args, env=env, stdin=stdin, stdout=PIPE
        )
    except FileNotFoundError:
        message = f"{plugin.command} is not installed. {plugin.install_hint}"
        raise CredentialsError(message) from None
    try:
        output, _ = await process.communicate()
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    if process.returncode:
        raise CredentialsError(f"{plugin.command} ended with status {process.returncode}")
    return decode(output, _ExecCredential).status


async def _ask_provider(provider: Tree | None) -> _PluginCredential:
    # Importing `kubernetes` takes half a second, so only users with an auth provider pay for it.
    from kubernetes.aio.client import Configuration
    from kubernetes.aio.config import kube_config

    config = {
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": {}}],
        "users": [{"name": "it", "user": {"auth-provider": provider}}],
    }
    loaded = Configuration()
    await kube_config.load_kube_config_from_dict(config, "it", loaded)
    return _PluginCredential(loaded.api_key.get("BearerToken", "").removeprefix("Bearer "))
