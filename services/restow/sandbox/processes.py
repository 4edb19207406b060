"""Child processes that cannot outlive this one."""

import asyncio
import inspect
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from restow.model.errors import RestowError

LOOPBACK = "127.0.0.1"
RESTOW = (sys.executable, "-m", "restow.cli")


def script(name: str) -> tuple[str, ...]:
    """The command that runs a script of this folder, quickly: with the standard library only."""
    return sys.executable, "-I", "-S", str(Path(__file__).with_name(name))


class Process:
    """A child process. Start it from the main thread, since it dies with the thread that did."""

    def __init__(
        self, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.command, self.log, self._env = command, log, {**os.environ, **(env or {})}
        self.start()

    def start(self) -> None:
        """Start, or start again after `stop` or `kill`."""
        with self.log.open("ab") as output:
            self._child = subprocess.Popen(
                [*script("tether.py"), str(os.getpid()), *self.command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=self._env,
                process_group=0,  # Ctrl-C reaches only the parent, which stops things in order
            )

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def status(self) -> int | None:
        """The exit status, or None while it runs."""
        return self._child.poll()

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def check(self) -> None:
        if self.status is not None:
            tail = "\n".join(self.output().splitlines()[-10:])
            raise RestowError(f"{self.log.stem} ended with status {self.status}:\n{tail}")

    def signal(self, number: int) -> None:
        self._child.send_signal(number)

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()

    async def wait(self, timeout: float = 120) -> int:
        await until(lambda: self.status is not None, f"{self.log.stem} to end", timeout)
        return self._child.returncode

    async def finish(self) -> str:
        """Wait for a program that must succeed, and give what it printed."""
        try:
            if await self.wait(300):
                self.check()
        finally:
            self.kill()
        return self.output()

    async def stop(self) -> int:
        """Send SIGTERM, and give the exit status."""
        self.signal(signal.SIGTERM)
        try:
            return await self.wait(30)
        finally:
            self.kill()


async def until(look: Callable[[], object], what: str = "a condition", timeout: float = 120) -> Any:
    """Call or await `look` until its result is true, and give that."""
    loop = asyncio.get_running_loop()
    started = loop.time()
    while True:
        seen = look()
        result = await seen if inspect.isawaitable(seen) else seen
        if result:
            return result
        waited = loop.time() - started
        if waited > timeout:
            raise RestowError(f"gave up waiting for {what} after {timeout:g}s")
        await asyncio.sleep(min(0.02 + waited / 20, 0.25))


def free_port() -> int:
    """A loopback port that the kernel hands to nobody else for the next minute.

    A connection that we close first leaves the port in TIME_WAIT, where only a server that asks
    for this very port, with SO_REUSEADDR, can have it.
    """
    with (
        socket.create_server((LOOPBACK, 0)) as server,
        socket.create_connection(server.getsockname()),
    ):
        server.accept()[0].close()
        return int(server.getsockname()[1])
