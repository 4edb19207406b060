"""Name and hold objects of any kind, which are kept as the bytes that the API server sent."""

import hashlib
from collections.abc import Hashable
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import msgspec

from restow.kube.events import InvolvedObject as EventSubject
from restow.kube.resources import Resource
from restow.kube.wire import JsonWire
from restow.model.meta import Key, Object, group_of
from restow.model.view import Json, Tree, decode

K = TypeVar("K", bound=Hashable)
M = TypeVar("M", bound=Hashable)
V = TypeVar("V", bound=Object, covariant=True)

_ENVELOPE = ("apiVersion", "kind", "metadata", "status")


class Groups(dict[K, set[M]]):
    """A set for each key. A key is removed when its set becomes empty."""

    def put(self, key: K, value: M, is_in: bool = True) -> None:
        if is_in:
            self.setdefault(key, set()).add(value)
        elif key in self:
            self[key].discard(value)
            if not self[key]:
                del self[key]


class Kind(NamedTuple):
    """A group and a kind. It has no version, since all versions show the same objects."""

    group: str
    name: str

    @classmethod
    def of(cls, api_version: str, kind: str) -> "Kind":
        return cls(group_of(api_version), kind)

    def __str__(self) -> str:
        return f"{self.name}.{self.group}".removesuffix(".")


NAMESPACE = Kind("", "Namespace")


class Ref(NamedTuple):
    """Names a resource on the hub, and its copy in any member."""

    kind: Kind
    key: Key

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"


class Stored(Generic[V]):
    """An object, as a typed view to decide with and as the whole tree to write back."""

    __slots__ = ("_raw", "content", "metadata", "resource", "unwritten", "view")

    def __init__(self, resource: Resource, view: type[V], raw: Json) -> None:
        self.resource, self.view, self._raw = resource, decode(raw, view), bytes(raw)
        self.metadata = self.view.metadata
        self.content = ""
        """Cache of `Hub.content`."""
        self.unwritten: Tree | None = None
        """Cache of `authorship.unwritten`."""

    def __eq__(self, other: object) -> bool:
        # The items of a list lack the apiVersion and kind that the objects of events have.
        return isinstance(other, Stored) and (
            self._raw == other._raw or self.tree() == other.tree()
        )

    def __hash__(self) -> int:
        return hash((self.metadata.key, self.metadata.resource_version))

    def tree(self, *, managed_fields: bool = False) -> Tree:
        """An object that is written back without managedFields keeps those that it has."""
        tree = decode(self._raw, dict)
        if not managed_fields:
            tree["metadata"].pop("managedFields", None)
        return {"apiVersion": self.resource.api_version, "kind": self.resource.kind} | tree

    @property
    def event_subject(self) -> EventSubject:
        return event_subject(self.resource.api_version, self.resource.kind, self.view)


Item = Stored[Object]


def storing(resource: Resource, view: type[V]) -> JsonWire[Stored[V]]:
    return JsonWire(partial(Stored, resource, view))


def event_subject(api_version: str, kind: str, view: Object) -> EventSubject:
    return EventSubject(api_version, kind, *view.metadata.key, view.metadata.uid)


def body(tree: Tree) -> Tree:
    """The object without its type, metadata and status. For most kinds that is the spec."""
    return {name: value for name, value in tree.items() if name not in _ENVELOPE}


def digest(value: object, key: str = "") -> str:
    encoded = msgspec.json.encode(value, order="sorted")
    return hashlib.blake2b(encoded, digest_size=12, key=key.encode()).hexdigest()
