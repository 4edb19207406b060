"""The pool of Lua worker processes. The first starts on demand, and more only if it is busy."""

import asyncio
import signal
import sys
from asyncio.subprocess import PIPE, Process
from contextlib import suppress

import msgspec

from restow.interpreter.lua.protocol import CPU_SECONDS, LENGTH, ScriptReply

MAX_WORKERS = 8
MAX_IDLE = 2
BUSY_WAIT_SECONDS = 0.1
"""How long a call waits for a busy worker before another is started."""
REPLY_TIMEOUT_SECONDS = 30.0
"""A wall-clock backstop. A worker's own limit is in CPU time, so a busy host fails no script."""

_read_reply = msgspec.json.Decoder(ScriptReply).decode


class WorkerPool:
    def __init__(self) -> None:
        self._workers: set[Process] = set()
        self._idle: asyncio.LifoQueue[Process] = asyncio.LifoQueue()
        self._queue = asyncio.Lock()
        self._closed = False

    async def close(self) -> None:
        self._closed = True
        while not self._idle.empty():
            await self._end(self._idle.get_nowait())
        for worker in list(self._workers):  # each has a caller, who reads what is left
            with suppress(ProcessLookupError):
                worker.kill()
            await worker.wait()

    async def ask(self, request: bytes) -> ScriptReply:
        try:
            worker = await self._take()
        except OSError as error:
            return ScriptReply(error=f"cannot start a Lua worker: {error}", repeatable=False)
        try:
            async with asyncio.timeout(REPLY_TIMEOUT_SECONDS):
                reply = await _exchange(worker, request)
        except (asyncio.IncompleteReadError, ConnectionError):
            status = await worker.wait()
            self._workers.discard(worker)
            if status == -signal.SIGPROF:
                return ScriptReply(error=f"ran for more than {CPU_SECONDS:g} s", overran=True)
            return ScriptReply(error=f"the Lua worker ended with status {status}", repeatable=False)
        except TimeoutError:
            await self._end(worker)
            return ScriptReply(error="the Lua worker did not answer", repeatable=False)
        except asyncio.CancelledError:
            await self._end(worker)  # its reply would go to the next caller
            raise
        if self._idle.qsize() < MAX_IDLE and not self._closed:
            self._idle.put_nowait(worker)
        else:
            await self._end(worker)
        return reply

    async def _take(self) -> Process:
        async with self._queue:
            while not self._closed:
                worker = None if self._idle.empty() else self._idle.get_nowait()
                if worker is None and self._workers:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(BUSY_WAIT_SECONDS):
                            worker = await self._idle.get()
                if worker is None and len(self._workers) < MAX_WORKERS:
                    return await self._start()
                if worker is not None:
                    if worker.returncode is None:
                        return worker
                    self._workers.discard(worker)
        raise OSError("the interpreter is closed")

    async def _start(self) -> Process:
        # In a session of its own, a worker gets no Ctrl-C. It ends when its input closes.
        command = (sys.executable, "-P", "-m", "restow.interpreter.lua.worker")
        worker = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, start_new_session=True
        )
        self._workers.add(worker)
        assert worker.stdout
        try:
            await worker.stdout.read(1)  # others' wait counts from when this worker is up
        except asyncio.CancelledError:
            await self._end(worker)
            raise
        return worker

    async def _end(self, worker: Process) -> None:
        self._workers.discard(worker)
        with suppress(ProcessLookupError):
            worker.kill()
        await worker.communicate()


async def _exchange(worker: Process, request: bytes) -> ScriptReply:
    assert worker.stdin
    assert worker.stdout
    if worker.stdin.is_closing():
        raise ConnectionResetError
    worker.stdin.write(LENGTH.pack(len(request)) + request)
    (size,) = LENGTH.unpack(await worker.stdout.readexactly(LENGTH.size))
    return _read_reply(await worker.stdout.readexactly(size))
