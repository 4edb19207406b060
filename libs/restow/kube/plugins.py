"""Ask a kubeconfig's credential plugin, by the protocol that kubectl speaks."""

import asyncio
import os
import sys
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress
from datetime import datetime
from typing import Literal

import msgspec

from restow.kube.errors import CredentialsError
from restow.kube.kubeconfig import Server, User
from restow.model.view import Tree, View, convert, decode

TIMEOUT = 120.0


class Grant(View):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _Answer(View):
    status: Grant = Grant()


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


async def ask_plugin(user: User, server: Server, authority: bytes) -> Grant:
    try:
        async with asyncio.timeout(TIMEOUT):
            if user.exec:
                grant = await _run(convert(user.exec, _Exec), server, authority)
            else:
                grant = await _ask_provider(user.auth_provider)
    except Exception as error:  # an auth provider's errors share no base
        raise CredentialsError(f"the plugin failed: {str(error) or 'no answer'}") from None
    if not (grant.token or grant.client_certificate_data):
        raise CredentialsError("the plugin gave neither a token nor a certificate")
    return grant


async def _run(plugin: _Exec, server: Server, authority: bytes) -> Grant:
    """It writes to our standard error, where a login plugin shows the address to visit."""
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
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            env=env,
            stdin=None if interactive else DEVNULL,
            stdout=PIPE,
        )
    except FileNotFoundError:
        raise CredentialsError(
            f"{plugin.command} is not installed. {plugin.install_hint}"
        ) from None
    try:
        output, _ = await process.communicate()
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    if process.returncode:
        raise CredentialsError(f"{plugin.command} ended with status {process.returncode}")
    return decode(output, _Answer).status


async def _ask_provider(provider: Tree | None) -> Grant:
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
    return Grant(loaded.api_key.get("BearerToken", "").removeprefix("Bearer "))
