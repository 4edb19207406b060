"""What is known of one script: whose turn it is, and on which objects it has run out of time."""

import asyncio
from collections import Counter

from restow.model.errors import InputError

OVERRUNS_BEFORE_REST = 3
REST_SECONDS = 10.0


class Lane:
    """The calls of one script take turns, so a script that loops holds one worker only."""

    def __init__(self) -> None:
        self.turn = asyncio.Lock()
        self._overruns = Counter[str]()
        """By object, since the last call that ended in time."""
        self._rests_until: dict[str | None, float] = {}
        """By object. None stands for all."""

    def admit(self, subject: str, now: float) -> None:
        """Otherwise a script that always loops would cost a second for every object."""
        for resting, what in ((None, "several objects"), (subject, "this object")):
            if now < self._rests_until.get(resting, 0):
                raise InputError(
                    f"not run for {REST_SECONDS:g} s, after it ran out of time on {what} "
                    "again and again"
                )

    def ran(self, subject: str, overran: bool, now: float) -> None:
        """One object, however often it overruns, stops no other."""
        if not overran:
            self._overruns.clear()
            return
        self._overruns[subject] += 1
        self._rests_until = {key: end for key, end in self._rests_until.items() if end > now}
        if self._overruns[subject] >= OVERRUNS_BEFORE_REST:
            self._rests_until[subject] = now + REST_SECONDS
        elif len(self._overruns) >= OVERRUNS_BEFORE_REST:
            self._rests_until[None] = now + REST_SECONDS
