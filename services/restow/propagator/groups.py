"""Sets by key that take no room once they are empty."""

from collections.abc import Hashable
from typing import TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Hashable)


class Groups(dict[K, set[V]]):
    def put(self, key: K, value: V, is_in: bool = True) -> None:
        if is_in:
            self.setdefault(key, set()).add(value)
        elif key in self:
            self[key].discard(value)
            if not self[key]:
                del self[key]
