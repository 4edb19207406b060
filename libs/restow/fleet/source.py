"""The hub that a plan is made against, live or saved."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Protocol

from restow.fleet.ledger import Ledger
from restow.interpreter.interpreter import Interpreter
from restow.model.binding import Binding
from restow.model.meta import Key
from restow.model.override import OverridePolicy
from restow.model.pause import Pause
from restow.model.policy import Policy
from restow.model.view import Tree
from restow.placement.facts import Options
from restow.placement.fleet import Fleet


class Resources(Protocol):
    """The objects that policies select."""

    def namespaced(self, api_version: str, kind: str) -> bool: ...

    def serves(self, api_version: str, kind: str) -> bool: ...

    async def find(self, api_version: str, kind: str, key: Key) -> Tree | None: ...

    async def every(self, api_version: str, kind: str, namespace: str) -> list[Tree]:
        """In all namespaces if none is given."""


@dataclass(frozen=True, slots=True)
class Source:
    fleet: Fleet
    ledger: Ledger
    interpreter: Interpreter
    resources: Resources
    bindings: Iterable[Binding]
    policies: list[Policy]
    overrides: list[OverridePolicy]
    pause: Pause
    preemption: bool | None
    """Whether the hub's gate is on. None if it does not say."""
    options: Options = field(default_factory=Options)
