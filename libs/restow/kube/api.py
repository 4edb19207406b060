"""The verbs of the Kubernetes API. Objects come back as raw JSON, to decode into a view."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec

from restow.kube.errors import NotFoundError
from restow.kube.kubeconfig import load_connection
from restow.kube.resources import Resource
from restow.kube.transport import Transport
from restow.model.meta import Key
from restow.model.view import Tree

FIELD_MANAGER = "restow"

# An applied object is read as YAML, which folds or refuses these where JSON keeps them.
_NOT_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_UNCHECKED = {"fieldValidation": "Ignore"}
"""Spares the API server a second pass over each write, for warnings that nobody would read."""
_NO_SUCH_VERSION = str(2**63 - 1)

PatchType = Literal["merge", "json", "strategic-merge"]


class Api(Transport):
    async def get(self, resource: Resource, key: Key, subresource: str = "") -> bytes:
        return await self.request("GET", resource.path(*key, subresource))

    async def find(self, resource: Resource, key: Key) -> bytes | None:
        try:
            return await self.get(resource, key)
        except NotFoundError:
            return None

    async def create(
        self, resource: Resource, tree: Tree, *, query: Mapping[str, str] | None = None
    ) -> bytes:
        path = resource.collection(_key(tree).namespace)
        return await self.request(
            "POST", path, query={**_UNCHECKED, **(query or {})}, body=_typed(resource, tree)
        )

    async def replace(self, resource: Resource, tree: Tree, subresource: str = "") -> bytes:
        """Write a whole object, never a view."""
        path = resource.path(*_key(tree), subresource)
        return await self.request("PUT", path, query=_UNCHECKED, body=_typed(resource, tree))

    async def patch(
        self,
        resource: Resource,
        key: Key,
        patch: Any,
        *,
        version: str = "",
        subresource: str = "",
        type: PatchType = "merge",
        query: Mapping[str, str] | None = None,
    ) -> bytes:
        """With `version`, raise ConflictError unless the object is still at that version."""
        if version and type == "json":
            patch = [*patch, {"op": "add", "path": "/metadata/resourceVersion", "value": version}]
        elif version:
            patch = {**patch, "metadata": {**patch.get("metadata", {}), "resourceVersion": version}}
        return await self.request(
            "PATCH",
            resource.path(*key, subresource),
            query={**_UNCHECKED, **(query or {})},
            body=msgspec.json.encode(patch),
            content_type=f"application/{type}-patch+json",
        )

    async def apply(
        self, resource: Resource, tree: Tree, *, manager: str = FIELD_MANAGER, subresource: str = ""
    ) -> bytes:
        """Server-side apply: create the object, or take over the fields that `tree` has.

        With a `metadata.uid` it never creates: a resourceVersion alone does not prevent that.
        """
        body = _typed(resource, tree)
        if not body.isascii() or b"\x7f" in body:
            body = _NOT_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", body.decode()).encode()
        return await self.request(
            "PATCH",
            resource.path(*_key(tree), subresource),
            query={**_UNCHECKED, "fieldManager": manager, "force": "true"},
            body=body,
            content_type="application/apply-patch+yaml",
        )

    async def apply_new(self, resource: Resource, tree: Tree) -> bytes:
        """Create by server-side apply, or raise ConflictError if the object exists.

        An API server ignores the version when it creates, and no object has this one.
        """
        metadata = tree["metadata"] | {"resourceVersion": _NO_SUCH_VERSION}
        return await self.apply(resource, tree | {"metadata": metadata})

    async def delete(
        self,
        resource: Resource,
        key: Key,
        *,
        uid: str = "",
        version: str = "",
        grace: int | None = None,
        cascade: Literal["Background", "Foreground", "Orphan"] = "Background",
    ) -> bool:
        """False if it was gone already. `uid` and `version` are preconditions."""
        options = {
            "preconditions": {"uid": uid or None, "resourceVersion": version or None},
            "gracePeriodSeconds": grace,
            "propagationPolicy": cascade,
        }
        try:
            await self.request("DELETE", resource.path(*key), body=msgspec.json.encode(options))
        except NotFoundError:
            return False
        return True


def connect(kubeconfig: str | Path | None = None, context: str | None = None) -> Api:
    """Use as `async with connect(path) as api`."""
    return Api(load_connection(kubeconfig, context))


def _key(tree: Tree) -> Key:
    metadata = tree.get("metadata", {})
    return Key(metadata.get("namespace", ""), metadata.get("name", ""))


def _typed(resource: Resource, tree: Tree) -> bytes:
    return msgspec.json.encode({"apiVersion": resource.api_version, "kind": resource.kind, **tree})
