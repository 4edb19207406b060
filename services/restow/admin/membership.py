"""Register a member with a hub, and remove it."""

import base64
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from restow.admin import account
from restow.admin.objects import ensure_namespace, require_hub, wait_for
from restow.kube.api import Api
from restow.kube.errors import ConflictError, KubeError, NotFoundError
from restow.kube.hub_config import MEMBER_FINALIZER, member_connection
from restow.kube.listing import list_objects
from restow.kube.resources import BINDINGS, CLUSTER_BINDINGS, CLUSTERS, NAMESPACES, SECRETS
from restow.model.binding import Binding
from restow.model.cluster import ESTIMATOR_ANNOTATION, Cluster
from restow.model.errors import InputError, RestowError, quoted, shorten
from restow.model.meta import Key, NamespacedName, Object, find_condition
from restow.model.view import decode

SECRET_NAMESPACE = "karmada-cluster"

_UNJOINING = "restow.dev/unjoin"
"""Keeps the member's address until its account is gone, however many runs that takes."""
_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,46}[a-z0-9])?")


@dataclass(frozen=True, slots=True)
class JoinOptions:
    """The properties of a member that are given to `restow join`."""

    provider: str = ""
    region: str = ""
    zones: tuple[str, ...] = ()
    labels: dict[str, str] = field(default_factory=dict)
    estimator: str = ""
    role: str = ""
    """The ClusterRole of the hub's account in the member."""


async def join(hub: Api, member: Api, name: str, description: JoinOptions) -> None:
    """Joining again renews the credentials."""
    if not _NAME.fullmatch(name):
        raise InputError(f"{quoted(name)} is not a name of up to 48 of a-z, 0-9 and -")
    await require_hub(hub)
    identity = await _identity(member)
    await _refuse_clashes(hub, name, identity)
    server = member.connection.server
    has_password = "@" in server.proxy_url
    spec = {
        "id": identity,
        "apiEndpoint": member.address,
        "secretRef": {"namespace": SECRET_NAMESPACE, "name": name},
        "insecureSkipTLSVerification": server.insecure_skip_tls_verify,
        "proxyURL": "" if has_password else server.proxy_url,
    }
    place = {
        "provider": description.provider,
        "region": description.region,
        "zones": description.zones,
    }
    spec |= {"syncMode": "Push"} | {key: value for key, value in place.items() if value}
    annotations = {ESTIMATOR_ANNOTATION: description.estimator} if description.estimator else {}
    metadata = {"name": name, "labels": description.labels, "annotations": annotations}
    cluster = {"metadata": metadata, "spec": spec}
    is_new = await hub.find(CLUSTERS, Key("", name)) is None
    if is_new:  # a bad label is refused before the member is touched
        await hub.create(CLUSTERS, cluster, query={"dryRun": "All"})
    authority = server.certificate_authority
    data = {
        "token": (await account.grant(member, await _account_name(hub), description.role)).encode(),
        "caBundle": server.certificate_authority_data
        or (Path(authority).read_bytes() if authority else b""),
        "tlsServerName": server.tls_server_name.encode(),
        "proxyURL": server.proxy_url.encode() if has_password else b"",
    }
    encoded = {key: base64.b64encode(value).decode() for key, value in data.items() if value}
    await ensure_namespace(hub, SECRET_NAMESPACE)
    await hub.apply(SECRETS, {"metadata": spec["secretRef"], "data": encoded})
    await (hub.create(CLUSTERS, cluster) if is_new else hub.patch(CLUSTERS, Key("", name), cluster))


async def unjoin(hub: Api, member: Api | None, name: str, wait: float, force: bool) -> list[str]:
    """Remove a member once its workloads have left, or at once with `force`. Gives warnings."""
    await require_hub(hub)
    key = Key("", name)
    if (raw := await hub.find(CLUSTERS, key)) is None:
        raise InputError(f"the hub has no member named {quoted(name)}")
    cluster = decode(raw, Cluster)
    if member and cluster.spec.id not in ("", await _identity(member)):
        raise InputError(f"{member.address} is not the cluster that joined as {name}")

    async def is_released() -> bool:
        raw = await hub.find(CLUSTERS, key)
        return raw is None or set(decode(raw, Object).metadata.finalizers) <= {_UNJOINING}

    if not cluster.deleting:
        await _change_finalizers(hub, key, lambda now: now | {_UNJOINING})
        await hub.delete(CLUSTERS, key)
    if not (force or await wait_for(is_released, wait)):
        raise RestowError(await _why_it_stays(hub, name))
    news = "" if force else await _remaining_in(hub, name)
    warnings = [*filter(None, [news]), *await _revoke(hub, member, cluster)]
    if cluster.spec.secret_ref == NamespacedName(SECRET_NAMESPACE, name):
        await hub.delete(SECRETS, Key(SECRET_NAMESPACE, name))
    await _change_finalizers(hub, key, lambda now: now - {_UNJOINING, MEMBER_FINALIZER})
    return warnings


async def _change_finalizers(hub: Api, key: Key, change: Callable[[set[str]], set[str]]) -> None:
    while raw := await hub.find(CLUSTERS, key):
        meta = decode(raw, Object).metadata
        patch = {"metadata": {"finalizers": sorted(change(set(meta.finalizers)))}}
        with suppress(ConflictError, NotFoundError):
            await hub.patch(CLUSTERS, key, patch, version=meta.resource_version)
            return


async def _revoke(hub: Api, member: Api | None, cluster: Cluster) -> list[str]:
    name = await _account_name(hub)
    try:
        if member:
            await account.revoke(member, name)
        else:
            async with Api(await member_connection(hub, cluster)) as own:
                await account.revoke(own, name)
    except (KubeError, InputError) as error:
        return [f"the member may still have the ClusterRoleBinding {name}; delete it ({error})"]
    return []


async def _remaining_in(hub: Api, name: str) -> str:
    """What is still in a leaving member, according to the propagator."""
    raw = await hub.find(CLUSTERS, Key("", name))
    found = find_condition(decode(raw, Cluster).status.conditions, "Vacated") if raw else None
    return found.message if found else ""


async def _why_it_stays(hub: Api, name: str) -> str:
    held = [
        str(binding.key)
        for resource in (BINDINGS, CLUSTER_BINDINGS)
        for binding in await list_objects(hub, resource, Binding)
        if name in binding.shares
    ]
    cause = (
        f"these have not moved away yet: {shorten(', '.join(held), 300)}"
        if held
        else await _remaining_in(hub, name)
        or "the propagator has not removed its copies; is it running?"
    )
    return (
        f"{name} is still leaving: {cause}\n"
        "Run this again to wait longer, or with --force to leave what runs there as it is."
    )


async def _refuse_clashes(hub: Api, name: str, identity: str) -> None:
    if identity == await _identity(hub):
        raise InputError("--cluster-kubeconfig leads to the hub itself")
    for cluster in await list_objects(hub, CLUSTERS, Cluster):
        if cluster.name != name and cluster.spec.id == identity:
            raise InputError(f"this cluster has already joined as {cluster.name}")
        if cluster.name == name and cluster.spec.id not in ("", identity):
            raise InputError(f"another cluster has joined as {name}; unjoin it first")
        if cluster.name == name and cluster.deleting:
            raise InputError(f"{name} is leaving; finish with `restow unjoin {name}` first")


async def _identity(api: Api) -> str:
    return decode(await api.get(NAMESPACES, Key("", "kube-system")), Object).metadata.uid


async def _account_name(hub: Api) -> str:
    """The account's name differs by hub, so that leaving one hub does not cut off another."""
    return f"restow-hub-{(await _identity(hub))[:8]}"
