"""Create and remove the service account that the hub uses in a member, and its RBAC rights."""

import base64
import time
from contextlib import suppress
from datetime import datetime

import msgspec

from restow.admin.objects import ensure_namespace, wait_for
from restow.admin.roles import (
    CLUSTER_ROLE_BINDINGS,
    CLUSTER_ROLES,
    RBAC_GROUP,
    READ,
    granting,
    rule,
)
from restow.kube.api import Api
from restow.kube.errors import ApiError
from restow.kube.resources import SECRETS, SERVICE_ACCOUNTS
from restow.model.cluster import MEMBER_NAMESPACE
from restow.model.errors import InputError, RestowError, quoted
from restow.model.meta import Key, Object
from restow.model.view import Tree, decode

_LIFETIME = 20 * 365 * 86400
EVERYTHING = "cluster-admin"


async def grant(member: Api, name: str, role: str) -> str:
    """Make the account, and give a token for it."""
    key = Key(MEMBER_NAMESPACE, name)
    # The ClusterRoleBinding owns the account, so the account can remove itself with one call.
    metadata = key._asdict() | {"ownerReferences": [await bind_role(member, key, role)]}
    await ensure_namespace(member, MEMBER_NAMESPACE)
    await member.apply(SERVICE_ACCOUNTS, {"metadata": metadata})
    return await _requested_token(member, key) or await _stored_token(member, key)


async def revoke(member: Api, name: str) -> None:
    await member.delete(CLUSTER_ROLE_BINDINGS, Key("", name))
    with suppress(ApiError):  # it has just lost its rights, if it is the account itself
        await member.delete(SERVICE_ACCOUNTS, Key(MEMBER_NAMESPACE, name))
        for resource in (CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES):
            await member.delete(resource, basics(name))


async def _requested_token(member: Api, key: Key) -> str | None:
    """A long-lived token from the TokenRequest API. None if the server shortens its lifetime."""
    body = msgspec.json.encode({"spec": {"expirationSeconds": _LIFETIME}})
    answer = await member.request("POST", SERVICE_ACCOUNTS.path(*key, "token"), body=body)
    status = decode(answer, dict)["status"]
    left = datetime.fromisoformat(status["expirationTimestamp"]).timestamp() - time.time()
    return str(status["token"]) if left > _LIFETIME / 2 else None


async def _stored_token(member: Api, key: Key) -> str:
    metadata = key._asdict() | {"annotations": {"kubernetes.io/service-account.name": key.name}}
    await member.apply(
        SECRETS, {"metadata": metadata, "type": "kubernetes.io/service-account-token"}
    )

    async def token() -> str:
        data = decode(await member.get(SECRETS, key), dict).get("data", {})
        return base64.b64decode(data.get("token", "")).decode()

    if not await wait_for(token, 60):
        raise RestowError(f"{member.address} put no token in the Secret {key}")
    return await token()


async def bind_role(member: Api, account: Key, role: str) -> Tree:
    """Bind the account to `role`, or else to its present one. Return an owner reference to that."""
    key = Key("", account.name)
    raw = await member.find(CLUSTER_ROLE_BINDINGS, key)
    before = decode(raw, dict)["roleRef"]["name"] if raw else ""
    role = role or before or EVERYTHING
    if role != EVERYTHING and await member.find(CLUSTER_ROLES, Key("", role)) is None:
        raise InputError(f"--cluster-role: {member.address} has no ClusterRole {quoted(role)}")
    if before not in ("", role):
        await _unbind(member, account, role)
    binding = {"metadata": {"name": account.name}} | granting("ClusterRole", role, account)
    uid = decode(await member.apply(CLUSTER_ROLE_BINDINGS, binding), Object).metadata.uid
    kind = {"apiVersion": CLUSTER_ROLE_BINDINGS.api_version, "kind": CLUSTER_ROLE_BINDINGS.kind}
    owner = kind | {"name": account.name, "uid": uid}
    if role != EVERYTHING:
        name = basics(account.name).name
        head = {"metadata": {"name": name, "ownerReferences": [owner]}}
        await member.apply(CLUSTER_ROLES, head | {"rules": _basic_rules(account.name)})
        await member.apply(CLUSTER_ROLE_BINDINGS, head | granting("ClusterRole", name, account))
    return owner


async def _unbind(member: Api, account: Key, role: str) -> None:
    """Delete the binding, whose role is immutable, once the new role is known to be allowed."""
    trial = {"metadata": {"generateName": "restow-"}} | granting("ClusterRole", role, account)
    await member.create(CLUSTER_ROLE_BINDINGS, trial, query={"dryRun": "All"})
    await member.apply(SERVICE_ACCOUNTS, {"metadata": account._asdict()})
    for resource in (CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES):
        await member.delete(resource, basics(account.name))
    await member.delete(CLUSTER_ROLE_BINDINGS, Key("", account.name))


def basics(account: str) -> Key:
    return Key("", f"{account}-basics")


def _basic_rules(account: str) -> list[Tree]:
    """The rights to probe and summarize a member, manage namespaces, track deletions and leave."""
    return [
        {"nonResourceURLs": ["/readyz", "/version", "/api", "/apis"], "verbs": ["get"]},
        rule("", "nodes pods", READ),
        rule("", "namespaces", f"{READ} create update patch delete"),
        rule("apps", "replicasets", "list"),
        rule("batch", "jobs", "list"),
        rule(RBAC_GROUP, "clusterrolebindings", "delete") | {"resourceNames": [account]},
    ]
