"""Hold back what must start from the members' copies, until those have been listed."""

from restow.propagator.lanes import Lanes
from restow.propagator.objects import Ref


class FirstLists:
    """A member is waited for from when we begin to connect, until it is listed or fails a probe."""

    def __init__(self) -> None:
        self._awaited: set[str] = set()
        self._parked: set[tuple[Lanes, Ref]] = set()

    def begin(self, member: str) -> None:
        self._awaited.add(member)

    def end(self, member: str) -> None:
        self._awaited.discard(member)
        while self._parked and not self._awaited:
            queue, ref = self._parked.pop()
            queue.add(ref)

    def are_done(self, ref: Ref, queue: Lanes) -> bool:
        """If they are not, `ref` is queued again when they are."""
        if self._awaited:
            self._parked.add((queue, ref))
        return not self._awaited
