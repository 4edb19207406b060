"""Reads the settings that a hub stores: each member's credentials, and the propagator's gates."""

from restow.kube.api import Api
from restow.kube.errors import ApiError
from restow.kube.kubeconfig import Connection, Server, User
from restow.kube.resources import CONFIG_MAPS, SECRETS
from restow.model.cluster import SYSTEM_NAMESPACE, Cluster
from restow.model.errors import InputError
from restow.model.meta import Key, Object
from restow.model.view import decode
from restow.policy.ownership import GATE

MEMBER_FINALIZER = "restow.dev/member"
"""Keeps a deleted Cluster until its workloads have left."""
PROPAGATOR_SETTINGS = Key(SYSTEM_NAMESPACE, "restow-propagator")
"""The ConfigMap in which the leading propagator publishes its feature gates."""


class _Secret(Object):
    data: dict[str, bytes] = {}


async def member_connection(hub: Api, cluster: Cluster) -> Connection:
    """From the Secret that the Cluster names, in Karmada's format."""
    spec, source = cluster.spec, f"Cluster {cluster.name}"
    if not (spec.api_endpoint and spec.secret_ref):
        raise InputError(f"{source}: spec.apiEndpoint or spec.secretRef is missing; join it again")
    key = Key(spec.secret_ref.namespace, spec.secret_ref.name)
    raw = await hub.find(SECRETS, key)
    data = decode(raw, _Secret).data if raw else {}
    if not data.get("token"):
        raise InputError(f"{source}: the Secret {key} holds no token; join it again")
    server = Server(
        spec.api_endpoint,
        certificate_authority_data=data.get("caBundle", b""),
        insecure_skip_tls_verify=spec.insecure_skip_tls_verification,
        tls_server_name=data.get("tlsServerName", b"").decode(errors="replace"),
        proxy_url=data.get("proxyURL", b"").decode(errors="replace") or spec.proxy_url,
    )
    return Connection(server, User(token=data["token"].decode(errors="replace")), source=source)


async def preemption_enabled(hub: Api) -> bool | None:
    """Whether policies may preempt. None if no propagator has published it or RBAC hides it."""
    try:
        settings = decode(await hub.get(CONFIG_MAPS, PROPAGATOR_SETTINGS), dict)
    except ApiError:
        return None
    return bool(settings.get("data", {}).get(GATE) == "true")
