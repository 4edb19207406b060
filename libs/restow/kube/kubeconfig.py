"""Find which API server to talk to, and as whom, by kubectl's rules."""

import base64
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from restow.manifests.files import read_documents
from restow.model.errors import InputError, blaming, quoted, shorten
from restow.model.view import decode

_POD_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_BASE64 = re.compile(rb'-data"\s*:\s*"[^"]*')
_OMITTED = {base64.b64decode("DATA+OMITTED"), base64.b64decode("REDACTED"), "REDACTED"}


class _Section(msgspec.Struct, frozen=True, rename="kebab"):
    def __repr__(self) -> str:
        return f"{type(self).__name__}(…)"  # it may hold credentials


class Server(_Section, frozen=True):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: bytes = b""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""


class User(_Section, frozen=True):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: bytes = b""
    client_key: str = ""
    client_key_data: bytes = b""
    username: str = ""
    password: str = ""
    exec: dict[str, Any] | None = None
    auth_provider: dict[str, Any] | None = None
    as_user: str = msgspec.field(default="", name="as")
    as_groups: tuple[str, ...] = ()


class _Context(_Section, frozen=True):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Entry(_Section, frozen=True):
    name: str = ""
    cluster: Server = Server()
    user: User = User()
    context: _Context = _Context()


class _File(_Section, frozen=True):
    current_context: str = ""
    clusters: tuple[_Entry, ...] = ()
    users: tuple[_Entry, ...] = ()
    contexts: tuple[_Entry, ...] = ()


@dataclass(frozen=True, slots=True)
class Connection:
    server: Server
    user: User = field(default_factory=User)
    namespace: str = "default"
    source: str = "kubeconfig"
    """The file or Cluster that the connection was read from, for error messages."""


def in_pod() -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ


def load_connection(
    kubeconfig: str | Path | None = None, context: str | None = None, master: str | None = None
) -> Connection:
    """From the given file, else $KUBECONFIG, else ~/.kube/config, else the pod's own account."""
    usual = os.environ.get("KUBECONFIG") or "~/.kube/config"
    candidates = [Path(path).expanduser() for path in usual.split(os.pathsep) if path]
    given = Path(kubeconfig or "")  # `--kubeconfig=` arrives as the empty path
    paths = [given] if given != Path() else [path for path in candidates if path.exists()]
    if paths:
        return Kubeconfig(*paths).connection(context, master)
    if in_pod():
        return _addressed(_from_pod(), master)
    if master:
        return _addressed(Connection(Server(), source="--master"), master)
    raise InputError(f"there is no kubeconfig at {usual}; give one with --kubeconfig")


class Kubeconfig:
    """Merged kubeconfig files, read once. If entries share a name, the first one wins."""

    def __init__(self, *paths: Path) -> None:
        self._files = [(path, _read(path)) for path in paths]
        self._source = os.pathsep.join(map(str, paths))

    def connection(self, context_name: str | None = None, master: str | None = None) -> Connection:
        current = (file.current_context for _, file in self._files if file.current_context)
        if not (name := context_name or next(current, None)):
            raise InputError(f"{self._source}: current-context: missing; set it, or give --context")
        context = self._find("contexts", name)[0].context
        entry, folder = self._find("clusters", context.cluster)
        server = replace(entry.cluster, **_resolved(entry.cluster, folder, "certificate_authority"))
        user = self._user(context.user) if context.user else User()
        if _OMITTED & {server.certificate_authority_data, user.client_key_data, user.token}:
            raise InputError(
                f"{self._source}: its credentials are left out; "
                "save it with `kubectl config view --raw`"
            )
        found = Connection(server, user, context.namespace or "default", self._source)
        return _addressed(found, master)

    def _user(self, name: str) -> User:
        entry, folder = self._find("users", name)
        changes = _resolved(entry.user, folder, "token_file", "client_certificate", "client_key")
        if entry.user.exec and os.sep in (command := str(entry.user.exec.get("command"))):
            changes["exec"] = entry.user.exec | {"command": str(folder / command)}
        return replace(entry.user, **changes)

    def _find(self, section: str, name: str) -> tuple[_Entry, Path]:
        entries = [(entry, path) for path, file in self._files for entry in getattr(file, section)]
        for entry, path in entries:
            if entry.name == name:
                return entry, path.absolute().parent
        names = shorten(", ".join(entry.name for entry, _ in entries), 200) or "none"
        cause = f"none is named {quoted(name)} (found: {names})"
        raise InputError(f"{self._source}: {section}: {cause}")


def _addressed(found: Connection, master: str | None) -> Connection:
    if not (address := master or found.server.server):
        raise InputError(f"{found.source}: cluster.server: missing")
    server = replace(found.server, server=address if "://" in address else f"https://{address}")
    return Connection(server, found.user, found.namespace, found.source)


def _from_pod() -> Connection:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.getenv("KUBERNETES_SERVICE_PORT", "443")
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    namespace = "default"
    with suppress(OSError):
        namespace = (_POD_ACCOUNT / "namespace").read_text().strip()
    server = Server(address, certificate_authority=str(_POD_ACCOUNT / "ca.crt"))
    user = User(token_file=str(_POD_ACCOUNT / "token"))
    return Connection(server, user, namespace, "the pod's service account")


def _read(path: Path) -> _File:
    first = bytes(next(iter(read_documents(path)), b"{}"))
    # Go reads base64 that is wrapped over several lines, as the base64 command prints it.
    unwrapped = _BASE64.sub(lambda found: re.sub(rb"\\[nr]", b"", found[0]), first)
    with blaming(path):
        return decode(unwrapped, _File)


def _resolved(section: _Section, folder: Path, *fields: str) -> dict[str, Any]:
    """A path in a kubeconfig is relative to that kubeconfig."""
    return {name: str(folder / path) for name in fields if (path := getattr(section, name))}
