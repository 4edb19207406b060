"""Decodes list pages and watch events, so that one malformed object does not stop the others."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Generic, NamedTuple, Protocol, TypeVar

import msgspec

from restow.kube.api import JSON
from restow.kube.errors import Status, api_error
from restow.model.errors import InputError
from restow.model.meta import Key
from restow.model.view import Json, View, decode

T = TypeVar("T")
V = TypeVar("V")

# A custom resource may be nested 10,000 deep, and the decoder cannot even skip 1,000 levels.
_DEEPEST = 500
_CUT = b'"\\u0000cut"'
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|([\[{])|([\]}])')


class Malformed(NamedTuple):
    """Stands for an object that exists but cannot be read."""

    key: Key
    error: str


class Page(NamedTuple, Generic[T]):
    version: str
    next: str
    """The continue token, empty on the last page."""
    items: Iterable[T | Malformed]
    """May be decoded lazily, while the next page is being fetched."""


class Event(NamedTuple, Generic[T]):
    version: str
    item: T | Malformed | None
    """None for a bookmark."""
    deleted: bool = False


class Wire(Protocol[T]):
    """An encoding: the Accept headers that ask for it, and its decoders."""

    list_accept: str
    watch_accept: str

    def page(self, body: bytes) -> Page[T]: ...

    def events(self, buffer: bytearray) -> Iterator[Event[T]]:
        """Take the whole events off the buffer's front. An error event is raised."""


class Identity(View):
    """The part of `metadata` that names an object and its version."""

    name: str = ""
    namespace: str = ""
    resource_version: str = ""

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.name)


class _Meta(Identity):
    next: str = msgspec.field(default="", name="continue")


class _Head(View):
    metadata: _Meta = _Meta()


class _List(_Head):
    items: list[msgspec.Raw] | None = None


class _Event(View):
    type: str
    object: msgspec.Raw


@dataclass
class JsonWire(Generic[T]):
    read: Callable[[Json], T]
    """Raises InputError for a malformed object. It must copy what it keeps of the bytes."""
    list_accept: str = JSON
    watch_accept: str = JSON

    def page(self, body: bytes) -> Page[T]:
        page, item = self._framed(body, _List)
        items = map(item, page.items or ())
        return Page(page.metadata.resource_version, page.metadata.next, items)

    def events(self, buffer: bytearray) -> Iterator[Event[T]]:
        while (end := buffer.find(b"\n")) >= 0:
            line = bytes(memoryview(buffer)[:end])
            del buffer[: end + 1]
            if not line.strip():
                continue
            event, read = self._framed(line, _Event)
            if event.type == "ERROR":
                raise api_error(decode(event.object, Status))
            item = None if event.type == "BOOKMARK" else read(event.object)
            # Most views have the version, which saves a pass over the object.
            version = getattr(getattr(item, "metadata", None), "resource_version", "")
            version = version or _head(event.object).resource_version
            yield Event(version, item, event.type == "DELETED")

    def item(self, raw: Json) -> T | Malformed:
        try:
            return self.read(raw)
        except InputError as error:
            return Malformed(_head(raw).key, str(error))

    def _framed(self, body: bytes, frame: type[V]) -> tuple[V, Callable[[Json], T | Malformed]]:
        """A list or an event, and how to read its objects, even if one is too deep to skip."""

        def unless_cut(raw: Json) -> T | Malformed:
            if _CUT in bytes(raw):
                return Malformed(_head(raw).key, "nested too deeply")
            return self.item(raw)

        try:
            return decode(body, frame), self.item
        except InputError:
            return decode(_shallow(body), frame), unless_cut


def _head(raw: Json) -> _Meta:
    try:
        return decode(raw, _Head).metadata
    except InputError:
        return decode(_shallow(bytes(raw)), _Head).metadata


def _shallow(body: bytes) -> bytes:
    """The same JSON, with a marker in place of each value that is nested too deeply."""
    parts: list[bytes] = []
    depth = start = 0
    for token in _TOKEN.finditer(body):
        if token[1] and (depth := depth + 1) == _DEEPEST:
            parts += body[start : token.start()], _CUT
        elif token[2] and (depth := depth - 1) == _DEEPEST - 1:
            start = token.end()
    return b"".join([*parts, body[start:]])


def views(view: type[T]) -> JsonWire[T]:
    return JsonWire(partial(decode, view=view))


def metadata_only(view: type[T]) -> JsonWire[T]:
    """Asks the server to leave out everything but `metadata`."""
    accept = f"{JSON};as=PartialObjectMetadata{{}};g=meta.k8s.io;v=v1,{JSON}"
    return JsonWire(views(view).read, accept.format("List"), accept.format(""))
