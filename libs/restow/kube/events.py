"""Records Kubernetes events in the background, at a lower priority than other writes."""

import asyncio
import time
import uuid
from collections import OrderedDict
from contextlib import suppress
from typing import NamedTuple

import structlog
from prometheus_client import Counter

from restow.kube.api import Api
from restow.kube.errors import KubeError, NotFoundError
from restow.kube.resources import EVENTS
from restow.model.errors import InputError, shorten
from restow.model.meta import Key, timestamp

log = structlog.get_logger()

MAX_WAITING = 10_000
MAX_MESSAGE = 1024

_DELAY_FOR_OTHER_WRITES = 0.25
_DROPPED = Counter("restow_events_dropped", "Events that could not be recorded.")


class InvolvedObject(NamedTuple):
    """An event's involvedObject. `kubectl describe` shows the event only if the uid is set."""

    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str = ""


class _Event(NamedTuple):
    subject: InvolvedObject
    type: str
    reason: str
    message: str


class Recorder:
    """Repeats of an event raise its count. When too many wait, the oldest are dropped."""

    def __init__(self, api: Api, component: str) -> None:
        self._api, self._component = api, component
        self._waiting: OrderedDict[_Event, tuple[int, float]] = OrderedDict()
        self._written: OrderedDict[_Event, tuple[Key, int]] = OrderedDict()
        self._filled = asyncio.Event()
        self._writing = asyncio.Lock()

    def record(
        self, subject: InvolvedObject, reason: str, message: str, *, warning: bool = False
    ) -> None:
        type = "Warning" if warning else "Normal"
        event = _Event(subject, type, reason, shorten(message, MAX_MESSAGE))
        self._waiting[event] = self._waiting.get(event, (0, 0))[0] + 1, time.time()
        if len(self._waiting) > MAX_WAITING:
            self._waiting.popitem(last=False)
            _DROPPED.inc()
        self._filled.set()

    async def run(self) -> None:
        while await self._filled.wait():
            await asyncio.sleep(0.002)  # so that a write that is about to start counts as in flight
            if self._api.writes_in_flight:
                await asyncio.sleep(_DELAY_FOR_OTHER_WRITES)
            await self._write_next()

    async def flush(self) -> None:
        """Write all queued events. A command calls this before it exits."""
        while self._filled.is_set():
            await self._write_next()

    async def _write_next(self) -> None:
        async with self._writing:
            if self._waiting:
                event, (count, at) = self._waiting.popitem(last=False)
                try:
                    await self._write(event, count, timestamp(at))
                except (KubeError, InputError) as error:
                    _DROPPED.inc()
                    log.debug("event dropped", reason=event.reason, error=error)
            if not self._waiting:
                self._filled.clear()

    async def _write(self, event: _Event, count: int, at: str) -> None:
        if event in self._written:
            key, before = self._written.pop(event)
            with suppress(NotFoundError):
                await self._api.patch(EVENTS, key, {"count": before + count, "lastTimestamp": at})
                self._written[event] = key, before + count
                return
        subject = event.subject
        key = Key(subject.namespace or "default", f"{subject.kind.lower()}.{uuid.uuid4().hex}")
        fields = ("apiVersion", "kind", "namespace", "name", "uid")
        tree = {
            "metadata": key._asdict(),
            "involvedObject": dict(zip(fields, subject, strict=True)),
            "type": event.type,
            "reason": event.reason,
            "message": event.message,
            "count": count,
            "firstTimestamp": at,
            "lastTimestamp": at,
            "source": {"component": self._component},
            "reportingComponent": self._component,
        }
        await self._api.create(EVENTS, tree)
        self._written[event] = key, count
        if len(self._written) > MAX_WAITING:
            self._written.popitem(last=False)
