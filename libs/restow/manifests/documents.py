"""A file is split into JSON documents, in little more memory than its own size."""

import codecs
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from restow.manifests.yaml_reader import YamlReader
from restow.model.errors import InputError, Report, refuse
from restow.model.view import TOO_DEEP, Json

T = TypeVar("T")

MAX_FILE_BYTES = 2**31

_TOO_LARGE = f"larger than {MAX_FILE_BYTES >> 30} GiB"
_CHUNK = 2**18
_MAX_HANDWRITTEN_BYTES = 2**20
_SEPARATOR = re.compile(rb"\n---(?!\S)")
_ONLY_DIRECTIVES = re.compile(rb"(?:\s|[#%].*+)*+")
_JSON_START = re.compile(rb'(?:---)?\s*+(?=(?:\[\s*+)?\{\s*+")')
_json_values = msgspec.json.Decoder(msgspec.Raw).decode_lines


class Document(NamedTuple):
    place: str
    """The file and where in it, for errors."""
    raw: Json


def source_of(path: str | Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


def documents(
    path: str | Path, bad: Report = refuse, unpack: bool = False, unread: tuple[str, ...] = ()
) -> Iterator[Document]:
    """Yield a file's non-empty documents. `YamlReader` explains `unpack` and `unread`."""
    source = source_of(path)
    try:
        data = _utf8(path)
    except (OSError, InputError) as error:
        bad(InputError(f"{source}: {error.strerror if isinstance(error, OSError) else error}"))
        return
    reader = YamlReader(len(data), unpack, unread)
    for first_line, part in _parts(data):
        try:
            for where, raw in _values(part, first_line, reader):
                yield Document(f"{source}: {where}", raw)
        except InputError as error:
            bad(InputError(f"{source}: {error}"))
        except RecursionError:
            bad(InputError(f"{source}: line {first_line}: {TOO_DEEP}"))


def _utf8(path: str | Path) -> bytearray:
    """Read a file as UTF-8, in chunks: as one string, a single emoji would quadruple its size."""
    is_input, data = str(path) == "-", bytearray()
    if not is_input and Path(path).stat().st_size > MAX_FILE_BYTES:
        raise InputError(_TOO_LARGE)
    with nullcontext(sys.stdin.buffer) if is_input else open(path, "rb") as file:
        first = file.read(_CHUNK)
        chunks = chain([first], iter(partial(file.read, _CHUNK), b""))
        try:
            for text in codecs.iterdecode(chunks, json.detect_encoding(first)):
                data += text.encode()
                if len(data) > MAX_FILE_BYTES:
                    raise InputError(_TOO_LARGE)
        except UnicodeDecodeError as error:
            line = 1 + data.count(b"\n") + error.object.count(b"\n", 0, error.start)
            raise InputError(f"line {line}: not UTF-8 or UTF-16; save it as UTF-8") from None
    return data


def _parts(data: bytearray) -> Iterator[tuple[int, memoryview]]:
    """Split a file at `---` lines, so that a syntax error in one part spares the others."""
    start, line = 0, 1
    for end in chain((found.start() + 1 for found in _SEPARATOR.finditer(data)), [len(data)]):
        if not _ONLY_DIRECTIVES.fullmatch(data, start, end):
            yield line, memoryview(data)[start:end]
        if end < len(data):
            start, line = end, line + data.count(b"\n", start, end)


def _values(part: memoryview, first_line: int, reader: YamlReader) -> Iterator[tuple[str, Json]]:
    trees: Iterable[tuple[int, Any]] = reader.read(part, first_line)
    if start := _JSON_START.match(part):
        try:
            values = _json_values(part[start.end() :])  # several, if jq printed them
        except msgspec.DecodeError as error:
            cause, _, offset = str(error).removesuffix(")").partition(" (byte ")
            before = part[: start.end() + int(offset)] if offset else part
            line = first_line + bytes(before).count(b"\n")
            trees = _reparsed_as_yaml(trees, len(part), InputError(f"line {line}: {cause}"))
        else:
            for number, raw in enumerate(values, 1):
                yield f"value {number}" if len(values) > 1 else f"line {first_line}", raw
            return
    for line, tree in trees:
        if tree is not None:
            yield f"line {line}", msgspec.json.encode(tree)


def _reparsed_as_yaml(as_yaml: Iterable[T], size: int, not_json: InputError) -> list[T]:
    """kubectl reads broken JSON as YAML, which allows comments and a stray comma."""
    with suppress(InputError):
        if size <= _MAX_HANDWRITTEN_BYTES:
            return list(as_yaml)
    raise not_json from None
