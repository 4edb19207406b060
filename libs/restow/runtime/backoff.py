"""Rate limiters: exponential backoff after failures, a token bucket and a sliding window."""

import random
from collections import deque
from dataclasses import dataclass


@dataclass(slots=True)
class TokenBucket:
    per_second: float
    burst: float
    _full_at: float = float("-inf")

    def wait(self, now: float) -> float:
        """Seconds until there is a token."""
        return max(0.0, self._full_at - now - (self.burst - 1) / self.per_second)

    def take(self, now: float) -> float:
        """Take the next token, and give the seconds to wait before using it."""
        wait = self.wait(now)
        self._full_at = max(self._full_at, now) + 1 / self.per_second
        return wait


class SlidingWindow:
    """A limit for any 60 seconds. A token bucket would allow twice the limit at first."""

    def __init__(self, per_minute: int) -> None:
        self.per_minute = per_minute
        self._times: deque[float] = deque(maxlen=per_minute)

    def free_at(self) -> float:
        full = self.per_minute and len(self._times) == self.per_minute
        return self._times[0] + 60 if full else 0

    def count(self, at: float) -> None:
        self._times.append(at)

    def refund(self, at: float) -> None:
        """Take back an action that was counted, but then failed."""
        if at in self._times:
            self._times.remove(at)


@dataclass(frozen=True, slots=True)
class Backoff:
    first: float = 0.05
    longest: float = 30.0

    def delay(self, failures: int) -> float:
        """Doubles with each failure. Jitter keeps callers that failed together apart."""
        full = min(self.first * 2.0 ** min(failures - 1, 40), self.longest)
        return full * random.uniform(0.8, 1.0)
