"""Durations in Go's spelling, such as 1m30s, as seconds."""

import re

from restow.model.errors import InputError, quoted

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = re.compile(rf"(\d{{1,19}}(?:\.\d{{0,19}})?|\.\d{{1,19}})({'|'.join(_UNITS)})", re.ASCII)
_WHOLE = re.compile(rf"\+?(?:0|(?:{_PART.pattern}){{1,16}})", re.ASCII)


def parse_duration(text: str) -> float:
    if not _WHOLE.fullmatch(text):
        raise InputError(f"{quoted(text)} is not a duration such as 500ms, 30s or 1h30m")
    return float(sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text)))


def format_duration(seconds: float) -> str:
    """Format as milliseconds under a second, tenths under a minute, and else whole seconds."""
    if 0 < seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 60:
        return f"{round(max(seconds, 0), 1):g}s"
    minutes, rest = divmod(round(seconds), 60)
    parts = zip((*divmod(minutes, 60), rest), "hms", strict=True)
    return "".join(f"{count}{unit}" for count, unit in parts if count)
