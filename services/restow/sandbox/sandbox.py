"""A folder, and the etcds, control planes and services that run from it."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp

from restow.runtime.tasks import cancel
from restow.sandbox.kubelet import Kubelet
from restow.sandbox.plane import BARE, Etcd, Parts, Plane
from restow.sandbox.processes import LOOPBACK, RESTOW, Process, free_port, until
from restow.sandbox.programs import ensure_programs
from restow.sandbox.provisioner import Provisioner


class Service(Process):
    """A long-running `restow` command, or a program with the same probes, on loopback."""

    def __init__(self, command: Sequence[str | Path], log: Path) -> None:
        address = f"{LOOPBACK}:{free_port()}"
        self.probes = f"http://{address}"
        flags = f"--metrics-bind-address={address}", f"--health-probe-bind-address={address}"
        super().__init__([*command, *flags], log)

    async def get(self, path: str) -> tuple[int, str]:
        async with aiohttp.request("GET", self.probes + path) as response:
            return response.status, await response.text()

    async def ready(self) -> None:
        async def answers() -> bool:
            self.check()
            try:
                return (await self.get("/readyz"))[0] == 200
            except aiohttp.ClientError:
                return False

        await until(answers, f"{self.log.stem} to be ready (see {self.log})")


class Sandbox:
    """Open one with `open_sandbox`."""

    def __init__(self, folder: Path, programs: Path) -> None:
        self.folder, self.programs = folder, programs
        self.planes: dict[str, Plane] = {}
        self._processes: list[Process] = []
        self._stand_ins: dict[str, list[asyncio.Task[None]]] = {}
        self.etcd = Etcd("shared", folder, programs)

    async def start(self, name: str, parts: Parts = BARE, *, own_etcd: bool = False) -> Plane:
        """A cluster. Its objects last as long as the folder, under its name."""
        etcd = Etcd(name, self.folder, self.programs) if own_etcd else self.etcd
        plane = self.planes[name] = Plane(name, parts, self.folder, self.programs, etcd)
        await plane.start()
        stand_ins = self._stand_ins[name] = []
        if parts.kubelet:
            stand_ins.append(asyncio.create_task(Kubelet(plane.api).run()))
        if parts.storage:
            stand_ins.append(asyncio.create_task(Provisioner(plane.api).run()))
        return plane

    async def stop(self, name: str) -> None:
        for stand_in in self._stand_ins.pop(name, ()):
            cancel(stand_in)
            await asyncio.wait([stand_in])
        plane = self.planes.pop(name)
        await plane.close()
        if plane.etcd is not self.etcd:
            plane.etcd.process.kill()

    def spawn(
        self, name: str, command: Sequence[str | Path], env: Mapping[str, str] | None = None
    ) -> Process:
        """Any program. It ends with the sandbox."""
        self._processes.append(Process(command, self._log(name), env))
        return self._processes[-1]

    async def service(self, name: str, *flags: str, wait: bool = True) -> Service:
        """`restow NAME FLAGS…`, once it is ready."""
        return await self.serve(name, [*RESTOW, name, *flags], wait=wait)

    async def serve(
        self, name: str, command: Sequence[str | Path], *, wait: bool = True
    ) -> Service:
        """Any program that takes Karmada's flags for its probes."""
        service = Service(command, self._log(name))
        self._processes.append(service)
        if wait:
            await service.ready()
        return service

    async def restow(self, *arguments: str | Path) -> str:
        """Run a command that must succeed, and give what it printed."""
        return await self.finish(self.spawn(str(arguments[0]), [*RESTOW, *arguments]))

    async def finish(self, process: Process) -> str:
        """Wait for a spawned program that must succeed, and give what it printed."""
        self._processes.remove(process)
        return await process.finish()

    async def end(self, process: Process) -> int:
        """Stop a program for good, so that `check` no longer expects it."""
        self._processes.remove(process)
        return await process.stop()

    def check(self) -> None:
        """Raise if any part has ended."""
        for plane in self.planes.values():
            for process in (*plane.processes.values(), plane.etcd.process):
                process.check()
        for process in self._processes:
            process.check()
        for stand_in in itertools.chain(*self._stand_ins.values()):
            if stand_in.done():
                stand_in.result()

    async def close(self) -> None:
        for process in self._processes:
            process.kill()
        for name in list(self.planes):
            await self.stop(name)
        self.etcd.process.kill()

    def _log(self, name: str) -> Path:
        names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
        return next(log for name in names if not (log := self.folder / f"{name}.log").exists())


@asynccontextmanager
async def open_sandbox(folder: Path) -> AsyncIterator[Sandbox]:
    programs = await ensure_programs()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    sandbox = Sandbox(folder, programs)
    try:
        yield sandbox
    finally:
        await sandbox.close()
