"""The errors that a user is meant to read."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn, TypeAlias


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
