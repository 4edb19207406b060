"""What the hub's account may do in a member: all that one ClusterRole allows, and a little more."""

from restow.admin.roles import (
    CLUSTER_ROLE_BINDINGS,
    CLUSTER_ROLES,
    RBAC_GROUP,
    READ,
    granting,
    rule,
)
from restow.kube.api import Api
from restow.kube.resources import SERVICE_ACCOUNTS
from restow.model.errors import InputError
from restow.model.meta import Key, Object
from restow.model.text import quoted
from restow.model.view import Tree, decode

EVERYTHING = "cluster-admin"


async def bind_role(member: Api, account: Key, role: str) -> Tree:
    """No role keeps the one that it has. Gives a reference to the binding, which owns the rest."""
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
    """A binding's role cannot change. The account must not go with it, or for a refused role."""
    trial = {"metadata": {"generateName": "restow-"}} | granting("ClusterRole", role, account)
    await member.create(CLUSTER_ROLE_BINDINGS, trial, query={"dryRun": "All"})
    await member.apply(SERVICE_ACCOUNTS, {"metadata": account._asdict()})
    for resource in (CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES):
        await member.delete(resource, basics(account.name))
    await member.delete(CLUSTER_ROLE_BINDINGS, Key("", account.name))


def basics(account: str) -> Key:
    return Key("", f"{account}-basics")


def _basic_rules(account: str) -> list[Tree]:
    """To probe and sum up the member, make namespaces, see deletions through, and leave."""
    return [
        {"nonResourceURLs": ["/readyz", "/version", "/api", "/apis"], "verbs": ["get"]},
        rule("", "nodes pods", READ),
        rule("", "namespaces", f"{READ} create update patch delete"),
        rule("apps", "replicasets", "list"),
        rule("batch", "jobs", "list"),
        rule(RBAC_GROUP, "clusterrolebindings", "delete") | {"resourceNames": [account]},
    ]
