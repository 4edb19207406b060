"""Room that a move will use and that no estimator knows of yet."""

import math
from dataclasses import dataclass

from restow.descheduling.stuck import open_gap
from restow.estimates.snapshot import CapacitySnapshot
from restow.hub.workloads import SchedulingInput
from restow.model.binding import Binding
from restow.model.meta import Key
from restow.model.state import Shares

_UNTIL_RESERVED = 0.1
_UNTIL_PODS_EXIST = 5.0
_USUALLY_KEPT_WITHIN = 10.0
_LONGEST_REQUEST = 60.0


@dataclass(slots=True)
class _Promise:
    case: SchedulingInput
    destinations: Shares
    made_at: float
    ends_at: float = math.inf
    version: str = ""
    """The binding's, once the move is written."""


class Promises:
    def __init__(self) -> None:
        self._promises: dict[Key, _Promise] = {}

    def __contains__(self, key: Key) -> bool:
        return key in self._promises

    def make(self, case: SchedulingInput, destinations: Shares, now: float) -> None:
        self._promises[case.binding.key] = _Promise(case, destinations, now)

    def written(self, binding: Binding, now: float) -> None:
        if promise := self._promises.get(binding.key):
            promise.version = binding.metadata.resource_version
            self.observe(binding.key, binding, now)

    def withdraw(self, key: Key) -> None:
        """Drop a promise whose move was never written."""
        if (promise := self._promises.get(key)) and not promise.version:
            del self._promises[key]

    def observe(self, key: Key, binding: Binding | None, now: float) -> None:
        promise = self._promises.get(key)
        if not (promise and promise.version):
            return
        state = binding.state if binding else None
        if binding and state and state.gaps:
            # Karmada's scheduler leaves the record of a gap, and reserves nothing.
            left = math.inf if open_gap(binding) else _UNTIL_PODS_EXIST
        else:
            left = _LONGEST_REQUEST if state and state.request else _UNTIL_RESERVED
        promise.ends_at = min(promise.ends_at, now + left)

    def deduct(self, snapshot: CapacitySnapshot, now: float) -> bool:
        """Gives whether some are so recent that the scheduler may be reserving the same room."""
        self._promises = {key: one for key, one in self._promises.items() if now < one.ends_at}
        for promise in self._promises.values():
            snapshot.take(promise.case, promise.destinations)
        recent = now - _USUALLY_KEPT_WITHIN
        return any(one.version and one.made_at > recent for one in self._promises.values())
