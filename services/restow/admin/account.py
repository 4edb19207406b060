"""The service account that the hub acts as in a member."""

import base64
import time
from contextlib import suppress
from datetime import datetime

import msgspec

from restow.admin.objects import ensure_namespace, wait_for
from restow.admin.rights import basics, bind_role
from restow.admin.roles import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES
from restow.kube.api import Api
from restow.kube.errors import ApiError
from restow.kube.resources import SECRETS, SERVICE_ACCOUNTS
from restow.model.cluster import MEMBER_NAMESPACE
from restow.model.errors import RestowError
from restow.model.meta import Key
from restow.model.view import decode

_LIFETIME = 20 * 365 * 86400


async def grant(member: Api, name: str, role: str) -> str:
    """Make the account, and give a token for it."""
    key = Key(MEMBER_NAMESPACE, name)
    # Owned by its rights, so that the account can remove itself with one call.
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
    """None where the server cuts a token's life short."""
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
