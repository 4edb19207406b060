"""Keep from the YAML parser what nobody will read: finding a block's end takes only its indent.

Each value costs microseconds to parse, and most of what kubectl prints is of no use to a count.
"""

import re
from collections.abc import Iterator

_CHUNK = 2**16
_BLOCK = rb"""
    \n (\ *+) (-\ )? (?:%s) : \r?
    ( (?: \n (?:
        \1 (?(2)\ \ ) (?: \  | -(?!\S) ) .*+  # further in, or an item of a list at the same indent
      | [\ \t\r]*+ (?: \#.*+ )? (?=\n)        # an empty line or a comment
    ) )++ )
"""


def chunks(data: memoryview, unread: tuple[str, ...] = ()) -> Iterator[bytes]:
    """The text, with empty lines for what is indented under the `unread` keys."""
    start = 0
    blocks = re.compile(_BLOCK % "|".join(unread).encode(), re.VERBOSE)
    for found in blocks.finditer(data) if unread else ():
        if not _needed(block := found[3]):
            yield from _pieces(data[start : found.start(3)])
            yield b"\n" * block.count(b"\n")
            start = found.end()
    yield from _pieces(data[start:])


def _needed(block: bytes) -> bool:
    """Whether it may hold an anchor, or end a collection in brackets that began before it."""
    return b"&" in block or any(block.count(a) != block.count(b) for a, b in (b"[]", b"{}"))


def _pieces(data: memoryview) -> Iterator[bytes]:
    return (bytes(data[start : start + _CHUNK]) for start in range(0, len(data), _CHUNK))
