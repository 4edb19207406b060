"""Where moves are paused: the ConfigMap that `restow pause` and `restow resume` write.

Each pause is one entry, so that two people who pause at once do not undo each other. The entry's
name alone counts: a damaged or hand-written value still pauses.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import msgspec

from restow.model.cluster import SYSTEM_NAMESPACE
from restow.model.meta import Key, Object
from restow.model.view import View, read_json

PAUSE_KEY = Key(SYSTEM_NAMESPACE, "restow-pause")
VERSION = 1


class PauseScope(NamedTuple):
    kind: Literal["fleet", "cluster", "namespace"] = "fleet"
    name: str = ""

    @property
    def entry(self) -> str:
        return f"{self.kind}.{self.name}" if self.name else self.kind

    def __str__(self) -> str:
        return f"{self.kind} {self.name}" if self.name else "the fleet"


class PauseNote(View):
    version: int = 0
    since: str = ""
    reason: str = ""


@dataclass(frozen=True, slots=True)
class Pause:
    fleet: bool = False
    clusters: frozenset[str] = frozenset()
    """No replica moves out of these clusters, or into them."""
    namespaces: frozenset[str] = frozenset()

    def covers(self, namespace: str) -> bool:
        """Whether all moves of this namespace's workloads are paused, in every cluster."""
        return self.fleet or namespace in self.namespaces


NO_PAUSE = Pause()


class PauseRecord(Object):
    data: dict[str, str] = {}

    @property
    def notes(self) -> dict[PauseScope, PauseNote]:
        scopes = {entry: _scope(entry) for entry in sorted(self.data)}
        return {scope: _note(self.data[entry]) for entry, scope in scopes.items() if scope}

    @property
    def pause(self) -> Pause:
        scopes = self.notes
        return Pause(
            PauseScope() in scopes,
            frozenset(name for kind, name in scopes if kind == "cluster"),
            frozenset(name for kind, name in scopes if kind == "namespace"),
        )


def write_note(since: str, reason: str) -> str:
    return msgspec.json.encode(PauseNote(VERSION, since, reason)).decode()


def _scope(entry: str) -> PauseScope | None:
    match entry.split(".", 1):
        case ["fleet"]:
            return PauseScope()
        case ["cluster", name] if name:
            return PauseScope("cluster", name)
        case ["namespace", name] if name:
            return PauseScope("namespace", name)
    return None


def _note(text: str) -> PauseNote:
    return read_json(text, PauseNote) or PauseNote(reason=text)
