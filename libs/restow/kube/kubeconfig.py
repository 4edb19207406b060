"""Find which API server to talk to, and as whom, by kubectl's rules."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from restow.model.errors import InputError
from restow.model.manifests import blaming, read_documents
from restow.model.text import quoted
from restow.model.view import decode

_POD_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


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
    """Where it came from, for errors."""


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
        found = _from_files(paths, context)
    elif in_pod():
        found = _from_pod()
    elif master:
        found = Connection(Server(), source="--master")
    else:
        raise InputError(f"there is no kubeconfig at {usual}; give one with --kubeconfig")
    address = master or found.server.server
    if not address:
        raise InputError(f"{found.source}: cluster.server: missing")
    server = replace(found.server, server=address if "://" in address else f"https://{address}")
    return Connection(server, found.user, found.namespace, found.source)


def _from_pod() -> Connection:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.getenv("KUBERNETES_SERVICE_PORT", "443")
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    return Connection(
        Server(address, certificate_authority=str(_POD_ACCOUNT / "ca.crt")),
        User(token_file=str(_POD_ACCOUNT / "token")),
        source="the pod's service account",
    )


def _from_files(paths: list[Path], context_name: str | None) -> Connection:
    files = [(path, _read(path)) for path in paths]
    source = os.pathsep.join(map(str, paths))

    def find(section: str, name: str) -> tuple[_Entry, Path]:
        entries = [(entry, path) for path, file in files for entry in getattr(file, section)]
        for entry, path in entries:
            if entry.name == name:
                return entry, path.absolute().parent
        names = ", ".join(entry.name for entry, _ in entries) or "none"
        raise InputError(f"{source}: {section}: none is named {quoted(name)} (found: {names})")

    current = (file.current_context for _, file in files if file.current_context)
    name = context_name or next(current, None)
    if not name:
        raise InputError(f"{source}: current-context: missing; set it, or give --context")
    context = find("contexts", name)[0].context
    entry, folder = find("clusters", context.cluster)
    server = replace(entry.cluster, **_anchored(entry.cluster, folder, "certificate_authority"))
    user = User()
    if context.user:
        entry, folder = find("users", context.user)
        changes = _anchored(entry.user, folder, "token_file", "client_certificate", "client_key")
        if entry.user.exec and os.sep in (command := str(entry.user.exec.get("command"))):
            changes["exec"] = entry.user.exec | {"command": str(folder / command)}
        user = replace(entry.user, **changes)
    return Connection(server, user, context.namespace or "default", source)


def _read(path: Path) -> _File:
    documents = read_documents(path)
    with blaming(path):
        return decode(documents[0], _File) if documents else _File()


def _anchored(section: _Section, folder: Path, *fields: str) -> dict[str, Any]:
    """A path in a kubeconfig is relative to that kubeconfig."""
    return {name: str(folder / path) for name in fields if (path := getattr(section, name))}
