"""The sandbox of `restow sandbox up`, which runs in the background until `restow sandbox down`."""

import asyncio
import fcntl
import json
import os
import shutil
import signal
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from restow.model.errors import InputError, RestowError, quoted
from restow.sandbox.fleet import start_fleet
from restow.sandbox.processes import RESTOW, until
from restow.sandbox.programs import ensure_programs
from restow.sandbox.sandbox import open_sandbox

_LOCK, _READY, _LOG = "sandbox.pid", "ready", "sandbox.log"
_ENTRANCES = "entrances.json"


@dataclass(frozen=True, slots=True)
class PlaygroundSpec:
    members: Sequence[str]
    nodes: int
    cpu: int
    services: bool


async def keep(folder: Path, shape: PlaygroundSpec, on_ready: Callable[[], None]) -> None:
    """Run the sandbox in this process until it is cancelled."""
    _clear(folder)
    with (folder / _LOCK).open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _running(folder) from None
        lock.truncate(0)
        print(os.getpid(), file=lock, flush=True)
        async with open_sandbox(folder) as sandbox:
            fleet = await start_fleet(sandbox, shape.members)
            for name, member in fleet.members.items():
                for number in range(1, shape.nodes + 1):
                    await member.add_node(f"{name}-node{number}", shape.cpu)
            if shape.services:
                await fleet.install()
                await fleet.run_restow("--unschedulable-threshold=5s")
            entrances = {name: member.entrance.pid for name, member in fleet.members.items()}
            (folder / _ENTRANCES).write_text(json.dumps(entrances))
            (folder / _READY).touch()
            on_ready()
            while True:
                sandbox.check()
                await asyncio.sleep(1)


async def detach(folder: Path, arguments: Sequence[str]) -> None:
    """Run `restow ARGUMENTS` as the sandbox's keeper, and return when the sandbox is ready."""
    _clear(folder)
    await ensure_programs()
    with (folder / _LOG).open("wb") as log:
        keeper = subprocess.Popen(
            [*RESTOW, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )

    def is_ready() -> bool:
        if keeper.poll() is not None:
            raise RestowError(f"the sandbox did not start:\n{(folder / _LOG).read_text()}")
        return (folder / _READY).exists()

    try:
        await until(is_ready, "the sandbox", 600)
    except BaseException:
        keeper.terminate()
        keeper.wait()
        raise


async def take_down(folder: Path) -> bool:
    """Stop the sandbox and delete its folder. False if there is none."""
    if not (folder / _LOCK).exists():
        return False
    if _is_running(folder):
        os.kill(int((folder / _LOCK).read_text()), signal.SIGTERM)
        await until(lambda: not _is_running(folder), "the sandbox to stop")
    shutil.rmtree(folder)
    return True


def set_reachable(folder: Path, member: str, reachable: bool) -> None:
    """Freeze or thaw the member's relay, from outside the sandbox's keeper."""
    if not ((folder / _READY).exists() and _is_running(folder)):
        raise InputError(f"no sandbox is ready in {folder}; start one with `restow sandbox up`")
    entrances: dict[str, int] = json.loads((folder / _ENTRANCES).read_text())
    if member not in entrances:
        members = ", ".join(entrances) or "none"
        raise InputError(f"the sandbox has no member {quoted(member)}; its members are: {members}")
    os.kill(entrances[member], signal.SIGCONT if reachable else signal.SIGSTOP)


def _clear(folder: Path) -> None:
    """Leave an empty folder that is marked as a sandbox's. Anybody else's files are refused."""
    if (folder / _LOCK).exists():
        if _is_running(folder):
            raise _running(folder)
        for entry in folder.iterdir():
            if entry.is_dir():
                shutil.rmtree(entry)
            elif entry.name not in (_LOCK, _LOG):
                entry.unlink()
    elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"--dir: {folder} holds other files; give a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    (folder / _LOCK).touch()


def _is_running(folder: Path) -> bool:
    with (folder / _LOCK).open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _running(folder: Path) -> RestowError:
    return RestowError(f"a sandbox is running in {folder}; stop it with `restow sandbox down`")
