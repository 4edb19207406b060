"""What the containers of a stand-in pod do as time passes: start, finish, crash and restart."""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto

_LONGEST_BACKOFF = 300


class State(Enum):
    STARTING = auto()
    RUNNING = auto()
    BACKING_OFF = auto()
    SUCCEEDED = auto()
    FAILED = auto()


@dataclass(frozen=True, slots=True)
class Containers:
    state: State
    since: float
    restarts: int = 0


@dataclass(frozen=True, slots=True)
class Times:
    """In seconds. `finish` and `crash` count from each start of the containers."""

    start: float = 0
    finish: float = math.inf
    crash: float = math.inf
    restart: float = 10


def advance(
    containers: Containers, times: Times, restart_policy: str, now: float
) -> tuple[Containers, float]:
    """The containers at `now`, and the seconds until their next change, which may be infinite."""
    while True:
        if containers.state is State.STARTING:
            lasts, then = times.start, State.RUNNING
        elif containers.state is State.BACKING_OFF:
            backoff = times.restart * 2 ** min(containers.restarts, 16)
            # A crash loop must take some time, even if the annotations give it none.
            lasts, then = min(max(backoff, 0.1), _LONGEST_BACKOFF), State.RUNNING
        elif containers.state is State.RUNNING:
            lasts = times.crash
            then = State.FAILED if restart_policy == "Never" else State.BACKING_OFF
            if restart_policy != "Always" and times.finish < lasts:
                lasts, then = times.finish, State.SUCCEEDED
        else:
            return containers, math.inf
        if (left := containers.since + lasts - now) > 0:
            return containers, left
        restarts = containers.restarts + (containers.state is State.BACKING_OFF)
        containers = replace(containers, state=then, since=now, restarts=restarts)
