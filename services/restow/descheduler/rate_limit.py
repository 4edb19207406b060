"""The fleet-wide limit on moves a minute."""

from collections import deque


class RateLimiter:
    """A sliding window of 60 seconds. A token bucket would allow twice the limit at first."""

    def __init__(self, per_minute: int) -> None:
        self.per_minute = per_minute
        self._moves: deque[float] = deque(maxlen=per_minute)

    def free_at(self) -> float:
        full = self.per_minute and len(self._moves) == self.per_minute
        return self._moves[0] + 60 if full else 0

    def count(self, at: float) -> None:
        self._moves.append(at)

    def refund(self, at: float) -> None:
        """Take back a move that was counted, but whose write failed."""
        if at in self._moves:
            self._moves.remove(at)
