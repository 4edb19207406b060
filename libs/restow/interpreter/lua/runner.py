"""Run scripts for a service: never the same call twice, and one script cannot hold up another."""

import hashlib
import time
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import msgspec

from restow.interpreter.customizations import Script
from restow.interpreter.lua.lane import Lane
from restow.interpreter.lua.messages import MAX_MESSAGE_BYTES, Reply, Request
from restow.interpreter.lua.pool import Pool
from restow.model.errors import InputError

REMEMBERED_BYTES = 32 << 20

_ENTRY_BYTES = 300
_LANES = 1024


class Runner:
    def __init__(self) -> None:
        self.runs = 0
        """Calls that went to a worker."""
        self._pool = Pool()
        self._lanes: OrderedDict[Script, Lane] = OrderedDict()
        self._replies: OrderedDict[bytes, Reply] = OrderedDict()
        self._remembered = 0

    async def close(self) -> None:
        await self._pool.close()

    async def call(self, script: Script, arguments: Sequence[Any] | None) -> list[Any]:
        """The first two values that the script returns. Without arguments it is only checked."""
        given = msgspec.Raw(msgspec.json.encode(arguments))
        request = msgspec.json.encode(Request(script.source, script.operation, given))
        if len(request) > MAX_MESSAGE_BYTES:
            raise InputError(f"the script and its input exceed {MAX_MESSAGE_BYTES >> 20} MiB")
        key = hashlib.sha256(request).digest()
        reply = self._recall(key) or await self._run(script, _subject(arguments), request, key)
        if reply.error:
            raise InputError(reply.error)
        values: list[Any] = msgspec.json.decode(reply.values)
        return values

    async def _run(self, script: Script, subject: str, request: bytes, key: bytes) -> Reply:
        lane = self._lanes[script] = self._lanes.get(script) or Lane()
        self._lanes.move_to_end(script)
        if len(self._lanes) > _LANES:
            self._lanes.popitem(last=False)
        async with lane.turn:
            if reply := self._recall(key):
                return reply
            lane.admit(subject, time.monotonic())
            self.runs += 1
            reply = await self._pool.ask(request)
            lane.ran(subject, reply.overran, time.monotonic())
        if reply.repeatable:
            self._remember(key, reply)
        return reply

    def _recall(self, key: bytes) -> Reply | None:
        if key in self._replies:
            self._replies.move_to_end(key)
        return self._replies.get(key)

    def _remember(self, key: bytes, reply: Reply) -> None:
        if self._replies.setdefault(key, reply) is reply:
            self._remembered += _size(reply)
        while self._remembered > REMEMBERED_BYTES:
            self._remembered -= _size(self._replies.popitem(last=False)[1])


def _subject(arguments: Sequence[Any] | None) -> str:
    match arguments:
        case [{"metadata": {"name": name} as metadata}, *_]:
            return f"{metadata.get('namespace')}/{name}"
    return ""


def _size(reply: Reply) -> int:
    return _ENTRY_BYTES + len(reply.values) + len(reply.error)
