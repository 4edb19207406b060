"""Structured logs on standard error, one line a record."""

import logging
import re
import sys
from typing import Literal

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from restow.model.errors import printable

_DEBUG_FROM = 5  # Karmada's manifests pass --v=4
_LEVELS = ((_DEBUG_FROM, logging.DEBUG), (0, logging.INFO), (-1, logging.WARNING))
_NEEDS_QUOTES = re.compile("[ =\"']")


def configure_logs(format: Literal["text", "json"] = "text", verbosity: int = 0) -> None:
    """Below verbosity 0 only warnings and errors are written, and below -1 only errors."""
    render: Processor = (
        structlog.processors.JSONRenderer(default=str) if format == "json" else _text
    )
    steps: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        structlog.processors.format_exc_info,
    ]
    level = next((level for least, level in _LEVELS if verbosity >= least), logging.ERROR)
    structlog.configure(
        processors=[*steps, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
    libraries = logging.StreamHandler()
    libraries.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=render, foreign_pre_chain=steps)
    )
    logging.basicConfig(handlers=[libraries], level=logging.WARNING, force=True)


def _text(_logger: WrappedLogger, _method: str, record: EventDict) -> str:
    head = f"{record.pop('timestamp')} {record.pop('level'):<7} {record.pop('event')}"
    fields = (f"{name}={_value(str(value))}" for name, value in record.items())
    return printable(" ".join([head, *fields]))


def _value(text: str) -> str:
    return repr(text) if not text or _NEEDS_QUOTES.search(text) else text
