"""The errors that a user is meant to read, and how users' own text is shown safely in messages."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn, TypeAlias

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


class RestowError(Exception):
    """Something failed, and the message says what to do next."""


class InputError(RestowError, ValueError):
    """A file, flag, request or object is wrong. The message names the field and the cause."""


OnError: TypeAlias = Callable[[InputError], object]
"""A callback for each bad object. Unless it raises, the other objects are still processed."""


def refuse(error: InputError) -> NoReturn:
    raise error from None


@contextmanager
def blaming(where: object) -> Iterator[None]:
    """Put a file, object or field in front of any InputError from the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


@contextmanager
def reporting(bad: OnError) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        bad(error)


def printable(text: str) -> str:
    """Escape control characters, so that the text cannot steer a terminal or forge a log line."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def quoted(value: object) -> str:
    """Quote a value for an error message, cut to 80 characters."""
    return shorten(repr(value), 80)
