"""Decodes an API server's protobuf responses: objects, lists, watch events and errors."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, TypeVar

from google.protobuf.message import DecodeError, Message

from restow.kube import envelope_pb2 as pb
from restow.kube.errors import PROTOBUF_MAGIC, Details, ListMeta, Status, StatusCause, api_error
from restow.model.errors import InputError
from restow.model.meta import timestamp
from restow.model.view import Tree

M = TypeVar("M", bound=Message)

PROTOBUF = "application/vnd.kubernetes.protobuf"
_NOT_PROTOBUF = "the API server's answer is not Kubernetes protobuf"


def parsed(kind: type[M], raw: bytes | memoryview) -> M:
    try:
        return kind.FromString(raw)  # type: ignore[arg-type]
    except DecodeError as error:
        raise InputError(f"cannot read the API server's answer: {error}") from None


def unwrapped(body: bytes) -> bytes:
    if not body.startswith(PROTOBUF_MAGIC):
        raise InputError(_NOT_PROTOBUF)
    return parsed(pb.Envelope, memoryview(body)[len(PROTOBUF_MAGIC) :]).raw


def events(buffer: bytearray) -> Iterator[tuple[str, bytes]]:
    """Take whole events off the buffer's front, as types and objects. An error event is raised."""
    while len(buffer) >= 4 and len(buffer) >= (end := 4 + int.from_bytes(buffer[:4])):
        event = parsed(pb.WatchEvent, bytes(buffer[4:end]))
        del buffer[:end]
        if event.type == "ERROR":
            raise api_error(read_status(event.object.raw))
        yield event.type, unwrapped(event.object.raw)


class ListCutter:
    """Splits a list response into shorter lists as it arrives, so it is never whole in memory."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._left: int | None = None
        """The bytes of the list that are still to be cut, once its envelope has been passed."""

    @property
    def done(self) -> bool:
        return self._left == 0

    def cut(self, chunk: bytes) -> bytes:
        """The whole fields that have come since the last call, which make a list of their own."""
        buffer, end = self._buffer, 0
        buffer += chunk
        if self._left is None:
            self._open()
        if self._left is None:
            return b""
        while end < self._left and (field := _field(buffer, end)) and field[1] <= len(buffer):
            end = field[1]
        part = bytes(memoryview(buffer)[:end])
        del buffer[:end]
        self._left -= end
        return part

    def _open(self) -> None:
        buffer, at = self._buffer, len(PROTOBUF_MAGIC)
        if not PROTOBUF_MAGIC.startswith(buffer[:at]):
            raise InputError(_NOT_PROTOBUF)
        while field := _field(buffer, at):
            if buffer[at] >> 3 == pb.Envelope.RAW_FIELD_NUMBER:
                self._left = field[1] - field[0]
                del buffer[: field[0]]
                return
            at = field[1]


def read_status(body: bytes) -> Status:
    status = parsed(pb.Status, unwrapped(body))
    causes = tuple(StatusCause(cause.reason, cause.message) for cause in status.details.causes)
    details, metadata = Details(causes), ListMeta(status.metadata.next)
    return Status(status.code, status.reason, str(status.message), details, metadata)


def tree_of(message: Message) -> Tree:
    """The tree that the JSON form of the same object would give."""
    tree: Tree = {}
    for field, value in message.ListFields():
        name, read = _reader(field)
        if name == "volumeSource":
            tree |= read(value)
        else:
            tree[name] = read(value)
    return tree


def _field(buffer: bytearray, at: int) -> tuple[int, int] | None:
    """Where a field's content starts and ends. Lists have only one-byte tags and sized fields."""
    size = shift = 0
    for byte in buffer[at + 1 : at + 11]:
        size |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            start = at + 1 + shift // 7
            return start, start + size
    return None


@cache
def _reader(field: Any) -> tuple[str, Callable[[Any], Any]]:
    kind = field.message_type.name if field.message_type else ""
    if not kind:
        return field.name, list if field.is_repeated else _scalar
    special: dict[str, Callable[[Any], Any]] = {"Label": _labels, "Amount": _amounts, "Time": _time}
    return field.name, special.get(kind, _trees if field.is_repeated else tree_of)


def _labels(entries: Any) -> Tree:
    return {entry.key: _scalar(entry.value) for entry in entries}


def _amounts(entries: Any) -> Tree:
    return {entry.key: entry.value.string for entry in entries}


def _time(time: Any) -> str | None:
    return timestamp(time.seconds) if time.seconds else None


def _trees(messages: Any) -> list[Tree]:
    return [tree_of(message) for message in messages]


def _scalar(value: object) -> object:
    """Text that is not UTF-8 arrives as bytes."""
    return value.decode(errors="replace") if isinstance(value, bytes) else value
