"""Print results and errors: tables for people, JSON for programs."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal

from cyclopts import Parameter

from restow.model.errors import RestowError, printable

Output = Annotated[
    Literal["table", "json"],
    Parameter(name=["--output", "-o"], help="A table for people, or JSON for programs."),
]

# What can steer a terminal, and JSON does not have to escape.
_STEERING = re.compile(r"[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_MOST_SHOWN = 100


def say(line: str = "") -> None:
    print(printable(line), flush=True)


def warn(line: str) -> None:
    """Print to standard error, so that progress and remarks stay out of a program's input."""
    print(printable(line), file=sys.stderr, flush=True)


def print_warning(text: str) -> None:
    warn(f"warning: {text}")


def print_error(text: str) -> None:
    warn(f"restow: {text}")


def print_json(value: object) -> None:
    import msgspec  # help answers faster without it

    text = msgspec.json.format(msgspec.json.encode(value)).decode()
    print(_STEERING.sub(lambda found: f"\\u{ord(found[0]):04x}", text), flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns as kubectl prints them: never cut or wrapped, so they can be piped."""
    cells = [[name.upper() for name in header]]
    cells += [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(table(header, rows), flush=True)


class BadInput:
    """Prints each bad input object. It is truthy after the first, for an exit status of 2."""

    def __init__(self) -> None:
        self._count = 0

    def __call__(self, error: RestowError | str) -> None:
        self._count += 1
        if self._count <= _MOST_SHOWN:
            print_error(str(error))
        elif self._count == _MOST_SHOWN + 1:
            print_error(f"only the first {_MOST_SHOWN} bad objects are named")

    def __bool__(self) -> bool:
        return self._count > 0
