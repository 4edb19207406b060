"""Wait for a condition, and look again only when something that it depends on has changed."""

import asyncio
from collections.abc import Callable, Collection, Hashable
from contextlib import suppress
from typing import Literal, TypeAlias

Topic: TypeAlias = tuple[Literal["pod", "pods", "disks", "volume", "budget"], Hashable]
"""A pod by its uid, a node's pods or disks by its name, a volume's attachments, or a budget."""


class Changes:
    def __init__(self) -> None:
        self._waiting: dict[Topic, dict[asyncio.Event, None]] = {}

    def tell(self, *topics: Topic) -> None:
        for topic in topics:
            for changed in self._waiting.get(topic, ()):
                changed.set()

    async def until(
        self, topics: Collection[Topic], holds: Callable[[], object], seconds: float | None = None
    ) -> bool:
        """False if the time ran out first."""
        changed = asyncio.Event()
        for topic in topics:
            self._waiting.setdefault(topic, {})[changed] = None
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while not holds():
                        changed.clear()
                        await changed.wait()
                    return True
            return bool(holds())
        finally:
            for topic in set(topics):
                del self._waiting[topic][changed]
                if not self._waiting[topic]:
                    del self._waiting[topic]
