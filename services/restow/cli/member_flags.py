"""Flags that give something for each member, as NAME=FILE."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from restow.model.errors import InputError
from restow.model.text import quoted

if TYPE_CHECKING:
    from restow.capacity.inventory import Inventory

MemberSnapshots = Annotated[
    tuple[str, ...],
    Parameter(
        show_default=False,
        metavar="NAME=FILE",
        help="What `restow snapshot` saved of a member, for exact estimates. Repeat for each.",
    ),
]


def by_member(flag: str, values: Iterable[str], clusters: Collection[str]) -> dict[str, str]:
    """A value that names no member goes under the empty name."""
    files = {}
    for value in values:
        name, file = value.split("=", 1) if "=" in value else ("", value)
        if name and name not in clusters:
            raise InputError(f"{flag}: there is no cluster {quoted(name)}")
        files[name] = file
    return files


def read_member_snapshots(
    values: Iterable[str], clusters: Collection[str]
) -> "dict[str, Inventory]":
    from restow.member.snapshot import read_snapshot

    files = by_member("--member-snapshot", values, clusters)
    if "" in files:
        raise InputError(f"--member-snapshot: write NAME={files['']}, with the cluster's name")
    return {name: read_snapshot([file]) for name, file in files.items()}
