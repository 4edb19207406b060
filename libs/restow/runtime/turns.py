"""The order in which waiting keys are served: by priority, and then each namespace in turn."""

import heapq
import itertools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


@dataclass(slots=True)
class _Line(Generic[K]):
    """One namespace's keys."""

    heap: list[tuple[int, int, K]] = field(default_factory=list)
    turn: tuple[int, int, str] | None = None


class Turns(Generic[K]):
    """An entry that is overtaken stays in its heap, and is skipped when it comes up."""

    def __init__(self) -> None:
        self._arrival = itertools.count()
        self._entries: dict[K, tuple[int, int, K]] = {}
        self._lines: dict[str, _Line[K]] = {}
        self._turns: list[tuple[int, int, str]] = []

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, key: K, priority: int) -> bool:
        """False if it waits already, with this priority or a higher one."""
        if (old := self._entries.get(key)) and old[0] <= -priority:
            return False
        namespace = namespace_of(key)
        line = self._lines.get(namespace) or self._lines.setdefault(namespace, _Line())
        entry = self._entries[key] = -priority, next(self._arrival), key
        heapq.heappush(line.heap, entry)
        if line.turn is None or -priority < line.turn[0]:
            self._queue_up(namespace, line)
        return True

    def pop(self, may_go: Callable[[str], bool] | None = None) -> K | None:
        """The next key. A namespace that may not go keeps its place."""
        passed, key = [], None
        while self._turns and key is None:
            turn = heapq.heappop(self._turns)
            line = self._lines.get(namespace := turn[2])
            if line is None or line.turn is not turn:
                continue
            if may_go and not may_go(namespace):
                passed.append(turn)
                continue
            key = heapq.heappop(line.heap)[2]
            del self._entries[key]
            while line.heap and self._entries.get(line.heap[0][2]) is not line.heap[0]:
                heapq.heappop(line.heap)
            if line.heap:
                self._queue_up(namespace, line)
            else:
                del self._lines[namespace]
        for turn in passed:
            heapq.heappush(self._turns, turn)
        return key

    def _queue_up(self, namespace: str, line: _Line[K]) -> None:
        line.turn = line.heap[0][0], next(self._arrival), namespace
        heapq.heappush(self._turns, line.turn)


def namespace_of(key: object) -> str:
    """Of a key, or of a reference that holds one. Keys with no namespace share one line."""
    return getattr(getattr(key, "key", key), "namespace", "")
