"""Run scripts for a service, caching results and keeping one script from blocking the others."""

import asyncio
import hashlib
import time
from collections import Counter, OrderedDict
from collections.abc import Sequence
from typing import Any

import msgspec

from restow.interpreter.customizations import Script
from restow.interpreter.lua.pool import WorkerPool
from restow.interpreter.lua.protocol import MAX_MESSAGE_BYTES, ScriptReply, ScriptRequest
from restow.model.errors import InputError

REMEMBERED_BYTES = 32 << 20

_ENTRY_BYTES = 300
_MAX_BREAKERS = 1024
OVERRUNS_BEFORE_BACKOFF = 3
BACKOFF_SECONDS = 10.0


class Runner:
    def __init__(self) -> None:
        self.runs = 0
        """The number of calls that went to a worker."""
        self._pool = WorkerPool()
        self._breakers: OrderedDict[Script, CircuitBreaker] = OrderedDict()
        self._replies: OrderedDict[bytes, ScriptReply] = OrderedDict()
        self._cached_bytes = 0

    async def close(self) -> None:
        await self._pool.close()

    async def call(self, script: Script, arguments: Sequence[Any] | None) -> list[Any]:
        """The first two values that the script returns. Without arguments it is only checked."""
        given = msgspec.Raw(msgspec.json.encode(arguments))
        request = msgspec.json.encode(ScriptRequest(script.source, script.operation, given))
        if len(request) > MAX_MESSAGE_BYTES:
            raise InputError(f"the script and its input exceed {MAX_MESSAGE_BYTES >> 20} MiB")
        key = hashlib.sha256(request).digest()
        reply = self._cached(key) or await self._run(script, _subject(arguments), request, key)
        if reply.error:
            raise InputError(reply.error)
        values: list[Any] = msgspec.json.decode(reply.values)
        return values

    async def _run(self, script: Script, subject: str, request: bytes, key: bytes) -> ScriptReply:
        breaker = self._breakers[script] = self._breakers.get(script) or CircuitBreaker()
        self._breakers.move_to_end(script)
        if len(self._breakers) > _MAX_BREAKERS:
            self._breakers.popitem(last=False)
        async with breaker.lock:
            if reply := self._cached(key):
                return reply
            breaker.check(subject, time.monotonic())
            self.runs += 1
            reply = await self._pool.ask(request)
            breaker.record(subject, reply.overran, time.monotonic())
        if reply.repeatable:
            self._cache(key, reply)
        return reply

    def _cached(self, key: bytes) -> ScriptReply | None:
        if key in self._replies:
            self._replies.move_to_end(key)
        return self._replies.get(key)

    def _cache(self, key: bytes, reply: ScriptReply) -> None:
        if self._replies.setdefault(key, reply) is reply:
            self._cached_bytes += _size(reply)
        while self._cached_bytes > REMEMBERED_BYTES:
            self._cached_bytes -= _size(self._replies.popitem(last=False)[1])


def _subject(arguments: Sequence[Any] | None) -> str:
    match arguments:
        case [{"metadata": {"name": name} as metadata}, *_]:
            return f"{metadata.get('namespace')}/{name}"
    return ""


def _size(reply: ScriptReply) -> int:
    return _ENTRY_BYTES + len(reply.values) + len(reply.error)


class CircuitBreaker:
    """Suspends a script that keeps timing out. Its lock limits the script to one worker."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self._overruns = Counter[str]()
        """Timeouts by object, since the last call that ended in time."""
        self._backoff_until: dict[str | None, float] = {}
        """When the backoff ends, by object. The key None stands for all objects."""

    def check(self, subject: str, now: float) -> None:
        """Raise during a backoff, or a looping script would cost a second for every object."""
        for key, what in ((None, "several objects"), (subject, "this object")):
            if now < self._backoff_until.get(key, 0):
                raise InputError(
                    f"not run for {BACKOFF_SECONDS:g} s, after it ran out of time on {what} "
                    "again and again"
                )

    def record(self, subject: str, overran: bool, now: float) -> None:
        """Count a call. Timeouts on a single object never suspend the script for other objects."""
        if not overran:
            self._overruns.clear()
            return
        self._overruns[subject] += 1
        self._backoff_until = {key: end for key, end in self._backoff_until.items() if end > now}
        if self._overruns[subject] >= OVERRUNS_BEFORE_BACKOFF:
            self._backoff_until[subject] = now + BACKOFF_SECONDS
        elif len(self._overruns) >= OVERRUNS_BEFORE_BACKOFF:
            self._backoff_until[None] = now + BACKOFF_SECONDS
