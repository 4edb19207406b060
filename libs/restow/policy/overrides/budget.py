"""Count the work of overriding one resource for one member, and refuse too much of it."""

from restow.model.errors import InputError

MAX_STEPS = 500_000
CHARACTERS_PER_STEP = 1_000


class SlowError(Exception):
    """The overrides are within the limits, but take more steps than the caller can wait for."""


class WorkLimit:
    """A step is one value that is read or written, or a thousand characters of text."""

    def __init__(self, max_steps: int = MAX_STEPS) -> None:
        """After `max_steps` steps, the work is given up with a SlowError."""
        self.done = 0
        self._max_steps, self._recalled = max_steps, 0

    def spend(self, steps: int, characters: int = 0) -> None:
        self.done += steps + characters // CHARACTERS_PER_STEP
        if self.done + self._recalled > MAX_STEPS:
            raise InputError(
                f"the overrides of this resource read or write more than {MAX_STEPS:,} values"
            )
        if self.done > self._max_steps:
            raise SlowError

    def recall(self, steps: int) -> None:
        """Count cached work too, so that a cache hit never changes whether a policy is refused."""
        self._recalled += steps
        self.spend(0)
