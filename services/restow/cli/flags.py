"""Flags that several commands share. Go's spelling parses: `--flag=false`, `1m30s`, `:8080`."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter, Token

from restow.model.duration import format_duration, parse_duration
from restow.model.errors import InputError, quoted

if TYPE_CHECKING:
    from restow.capacity.inventory import Inventory
    from restow.kube.api import Api


def _seconds(_type: Any, tokens: Sequence[Token]) -> float:
    return parse_duration(tokens[-1].value)


def _show_seconds(seconds: float | None) -> str | None:
    return None if seconds is None else format_duration(seconds)


Duration = Annotated[
    float, Parameter(converter=_seconds, metavar="DURATION", show_default=_show_seconds)
]
"""Seconds, given as 1m30s."""

Name = Annotated[str, Parameter(metavar="NAME")]
OptionalName = Annotated[str | None, Parameter(metavar="NAME")]
File = Annotated[Path | None, Parameter(metavar="FILE")]
Address = Annotated[str | None, Parameter(metavar="HOST:PORT")]
Namespace = Annotated[str | None, Parameter(name=["--namespace", "-n"], metavar="NAMESPACE")]
Selector = Annotated[str | None, Parameter(name=["--selector", "-l"], metavar="SELECTOR")]

Files = Annotated[
    list[str],
    Parameter(
        name=["--filename", "-f"],
        consume_multiple=True,
        show_default=False,
        metavar="FILE",
        help="Files or folders of manifests, in JSON or YAML; - is standard input.",
    ),
]

MemberSnapshots = Annotated[
    tuple[str, ...],
    Parameter(
        show_default=False,
        metavar="NAME=FILE",
        help="What `restow snapshot` saved of a member, for exact estimates. Repeat for each.",
    ),
]


def listed_under(title: str, place: int) -> Parameter:
    """Help lists shared flags under their title, after the command's own."""
    return Parameter(group=Group(title, sort_key=place))


_CLUSTER = listed_under("Reaching the cluster", 1)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class KubeFlags:
    kubeconfig: Annotated[File, _CLUSTER] = None
    """The cluster's kubeconfig. By default $KUBECONFIG, ~/.kube/config or the pod's account."""
    context: Annotated[OptionalName, _CLUSTER] = None
    """The kubeconfig's context to use."""

    def connect(self) -> "Api":
        from restow.kube.api import connect  # commands that stay offline start faster without it

        return connect(self.kubeconfig, self.context)


DEFAULT_KUBE = KubeFlags()


def parse_gates(values: Sequence[str]) -> dict[str, bool]:
    """Read `--feature-gates=A=true,B=false`."""
    gates = {}
    for pair in filter(None, (pair.strip() for value in values for pair in value.split(","))):
        name, _, value = (part.strip() for part in pair.partition("="))
        if value.lower() not in ("true", "false", "t", "f", "1", "0"):
            raise InputError(f"--feature-gates: write {name}=true or {name}=false")
        gates[name] = value.lower() in ("true", "t", "1")
    return gates


def by_member(flag: str, values: Iterable[str], clusters: Collection[str]) -> dict[str, str]:
    """Parse NAME=FILE values. A value without NAME= goes under the empty name."""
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
