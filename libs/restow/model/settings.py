"""Restow's own settings for a workload: `restow.dev/...` annotations on its policy."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from typing import TypeVar

from restow.model.duration import parse_duration
from restow.model.errors import InputError, quoted

T = TypeVar("T")

PARTIAL = "restow.dev/partial"
UNSCHEDULABLE_THRESHOLD = "restow.dev/unschedulable-threshold"
MOVE_WITH_VOLUMES = "restow.dev/move-with-volumes"
FAILBACK_AFTER = "restow.dev/failback-after"

NEVER = math.inf

_PREFIX = "restow.dev/"
_KNOWN = (PARTIAL, UNSCHEDULABLE_THRESHOLD, MOVE_WITH_VOLUMES, FAILBACK_AFTER)
_MOST_PROBLEMS = 10


@dataclass(frozen=True, slots=True)
class Settings:
    partial: bool = False
    unschedulable_threshold: float | None = None
    """In seconds, or NEVER. With None, the descheduler's flag applies."""
    move_with_volumes: bool = False
    failback_after: float = NEVER
    problems: tuple[str, ...] = ()
    """A line for each annotation that could not be read, for the caller to report."""


NO_SETTINGS = Settings()


def read_settings(annotations: Mapping[str, str]) -> Settings:
    """An annotation that cannot be read gets the cautious value, with which nothing moves."""
    unknown = (key for key in annotations if key not in _KNOWN and _is_meant_for_us(key))
    meant = {key: _nearest(key) for key in islice(unknown, _MOST_PROBLEMS)}
    problems = [
        f"{quoted(key)} is no setting; "
        + (f"did you mean {near}?" if near else f"there are {', '.join(_KNOWN)}")
        for key, near in meant.items()
    ]

    def read(key: str, parse: Callable[[str], T], cautious: T) -> T:
        try:
            return parse(annotations[key].strip()) if key in annotations else cautious
        except InputError as error:
            problems.append(f"{key}: {error}")
            return cautious

    threshold = read(UNSCHEDULABLE_THRESHOLD, _delay, NEVER)
    given = UNSCHEDULABLE_THRESHOLD in (*annotations, *meant.values())
    return Settings(
        partial=read(PARTIAL, _switch, False),
        unschedulable_threshold=threshold if given else None,
        move_with_volumes=read(MOVE_WITH_VOLUMES, _switch, False),
        failback_after=read(FAILBACK_AFTER, _delay, NEVER),
        problems=tuple(problems),
    )


def is_setting(key: str) -> bool:
    return key in _KNOWN


def _is_meant_for_us(key: str) -> bool:
    """True for our prefix, and for a setting under a misspelt one, as in restow.io/partial."""
    domain, _, name = key.lower().partition("/")
    if f"{domain}/" == _PREFIX:
        return True
    is_near = _PREFIX + name in _KNOWN and len(domain) < 2 * len(_PREFIX)
    return is_near and bool(get_close_matches(f"{domain}/", [_PREFIX], cutoff=0.65))


def _nearest(key: str) -> str | None:
    names = [known.removeprefix(_PREFIX) for known in _KNOWN]
    found = get_close_matches(key.lower().partition("/")[2], names, n=1)
    return _PREFIX + found[0] if found else None


def _switch(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise InputError(f'{quoted(text)} is neither "true" nor "false"')
    return text.lower() == "true"


def _delay(text: str) -> float:
    return NEVER if text.lower() == "never" else parse_duration(text)
