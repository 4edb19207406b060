"""One etcd on loopback, with its backups."""

import asyncio
import base64
import shutil
import ssl
from pathlib import Path

import aiohttp

from restow.model.view import Tree
from restow.sandbox.pki import Authority
from restow.sandbox.processes import LOOPBACK, Process, free_port, until

_BUMP = {"key": base64.b64encode(b"revision-bump").decode()}
_PUTS_AT_ONCE = 32


class Etcd:
    def __init__(self, name: str, folder: Path, programs: Path) -> None:
        self._programs, self._data = programs, folder / "etcd" / name
        self._data.parent.mkdir(mode=0o700, exist_ok=True)
        self._tool_log = folder / f"{name}-etcdctl.log"
        authority = Authority(folder / f"{name}-etcd-pki")
        self._ca, self._pair = authority.certificate, authority.issue("etcd")
        self._url = f"https://{LOOPBACK}:{free_port()}"
        self._peer_url = f"https://{LOOPBACK}:{free_port()}"
        self.storage = [
            f"--etcd-servers={self._url}",
            f"--etcd-cafile={self._ca}",
            f"--etcd-certfile={self._pair.certificate}",
            f"--etcd-keyfile={self._pair.key}",
        ]
        """The flags that put an API server on this etcd."""
        self.process = Process([programs / "etcd", *self._flags()], folder / f"{name}-etcd.log")

    def etcdctl(self, *arguments: str) -> list[str]:
        """The command line that runs etcdctl on this etcd."""
        return [
            str(self._programs / "etcdctl"),
            f"--endpoints={self._url}",
            f"--cacert={self._ca}",
            f"--cert={self._pair.certificate}",
            f"--key={self._pair.key}",
            *arguments,
        ]

    async def save(self, snapshot: Path) -> None:
        await self._run_etcdctl("snapshot", "save", str(snapshot))

    async def compact(self) -> None:
        async with self._session() as session:
            revision = await self._bump(session)
            await self._post(session, "compaction", {"revision": revision})

    async def replace_data(self, snapshot: Path | None, *, bump_revision: bool) -> None:
        """Start again from the snapshot, or empty.

        `bump_revision` does what `etcdutl snapshot restore --bump-revision --mark-compacted` does
        in later releases of etcd: no revision is used twice, and older watches have expired.
        """
        async with self._session() as session:
            last = await self._bump(session)
            self.process.kill()
            shutil.rmtree(self._data)
            if snapshot:
                await self._run_etcdctl("snapshot", "restore", str(snapshot), *self._member_flags())
            self.process.start()
            revision = await self._bump(session)
            while bump_revision and revision <= last:
                puts = (self._bump(session) for _ in range(_PUTS_AT_ONCE))
                revision = max(await asyncio.gather(*puts))
        if bump_revision:
            await self.compact()

    async def _bump(self, session: aiohttp.ClientSession) -> int:
        """Raise the revision by one, as soon as etcd answers, and give the new revision."""

        async def put() -> Tree | None:
            self.process.check()
            try:
                return await self._post(session, "put", _BUMP)
            except aiohttp.ClientError:
                return None

        return int((await until(put, self.process.log.stem))["header"]["revision"])

    async def _post(self, session: aiohttp.ClientSession, call: str, request: Tree) -> Tree:
        async with session.post(f"{self._url}/v3/kv/{call}", json=request) as response:
            answer: Tree = await response.json()
            return answer

    def _session(self) -> aiohttp.ClientSession:
        tls = ssl.create_default_context(cafile=self._ca)
        tls.load_cert_chain(*self._pair)
        connector = aiohttp.TCPConnector(ssl=tls, limit=4)
        return aiohttp.ClientSession(connector=connector, raise_for_status=True)

    async def _run_etcdctl(self, *arguments: str) -> None:
        await Process(self.etcdctl(*arguments), self._tool_log).finish()

    def _member_flags(self) -> list[str]:
        return [
            f"--data-dir={self._data}",
            f"--initial-advertise-peer-urls={self._peer_url}",
            f"--initial-cluster=default={self._peer_url}",
        ]

    def _flags(self) -> list[str]:
        tls = {
            "cert-file": self._pair.certificate,
            "key-file": self._pair.key,
            "trusted-ca-file": self._ca,
            "client-cert-auth": "true",
        }
        return [
            *self._member_flags(),
            f"--listen-client-urls={self._url}",
            f"--advertise-client-urls={self._url}",
            f"--listen-peer-urls={self._peer_url}",
            *(f"--{side}{flag}={value}" for side in ("", "peer-") for flag, value in tls.items()),
            "--unsafe-no-fsync",
            f"--quota-backend-bytes={8 << 30}",
            "--logger=zap",
            "--log-level=warn",
        ]
