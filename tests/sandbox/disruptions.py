"""What tests do to a running sandbox: compact, back up and restore etcd, and cut a cluster off."""

import asyncio
import base64
import shutil
import signal
import ssl
import uuid

import aiohttp

from restow.sandbox.processes import Process, until
from restow.sandbox.programs import programs_folder

_BUMP = {"key": base64.b64encode(b"revision-bump").decode()}
_PUTS_AT_ONCE = 32
_MEMBER_FLAGS = ("--data-dir=", "--initial-advertise-peer-urls=", "--initial-cluster=")


def cut_off(plane):
    """Make every connection through the plane's `kubeconfig` hang, until `reconnect`.

    With a relay, the cluster works on, and `api` and `local_kubeconfig` still reach it.
    Without one, its API server is frozen.
    """
    plane.entrance.signal(signal.SIGSTOP)


def reconnect(plane):
    plane.entrance.signal(signal.SIGCONT)


async def back_up_hub(fleet):
    """Save a snapshot of the hub's etcd, for `restore_hub`."""
    snapshot = fleet.sandbox.folder / "etcd" / f"hub-{uuid.uuid4().hex[:8]}.db"
    await save_etcd(fleet.hub.etcd, snapshot)
    return snapshot


async def restore_hub(fleet, snapshot):
    """Stop the hub's control plane, restore its etcd, and start it again at the same address.

    Members and Restow's services go on running.
    """
    for process in fleet.hub.processes.values():
        process.kill()
    await restore_etcd(fleet.hub.etcd, snapshot, bump_revision=True)
    await fleet.hub.start()


async def rebuild_hub(fleet):
    """Start the hub again with no data. Its address and credentials stay."""
    await restore_hub(fleet, None)


async def save_etcd(etcd, snapshot):
    await _etcdctl(etcd, "snapshot", "save", str(snapshot))


async def compact_etcd(etcd):
    async with _session(etcd) as session:
        revision = await _bump(etcd, session)
        await _post(etcd, session, "compaction", {"revision": revision})


async def restore_etcd(etcd, snapshot, *, bump_revision):
    """Start again from the snapshot, or empty for None.

    `bump_revision` does what `etcdutl snapshot restore --bump-revision --mark-compacted` does in
    later releases of etcd: no revision is used twice, and older watches have expired. Without it,
    a watch from before the restore waits for a version that is yet to come.
    """
    async with _session(etcd) as session:
        last = await _bump(etcd, session)
        etcd.process.kill()
        shutil.rmtree(etcd.data)
        if snapshot:
            member = [flag for flag in etcd.process.command[1:] if flag.startswith(_MEMBER_FLAGS)]
            await _etcdctl(etcd, "snapshot", "restore", str(snapshot), *member)
        etcd.process.start()
        revision = await _bump(etcd, session)
        while bump_revision and revision <= last:
            puts = (_bump(etcd, session) for _ in range(_PUTS_AT_ONCE))
            revision = max(await asyncio.gather(*puts))
    if bump_revision:
        await compact_etcd(etcd)


async def _bump(etcd, session):
    """Raise the revision by one, as soon as etcd answers, and give the new revision."""

    async def put():
        etcd.process.check()
        try:
            return await _post(etcd, session, "put", _BUMP)
        except aiohttp.ClientError:
            return None

    return int((await until(put, etcd.process.log.stem))["header"]["revision"])


async def _post(etcd, session, call, request):
    async with session.post(f"{etcd.url}/v3/kv/{call}", json=request) as response:
        return await response.json()


def _session(etcd):
    tls = ssl.create_default_context(cafile=etcd.ca)
    tls.load_cert_chain(*etcd.pair)
    connector = aiohttp.TCPConnector(ssl=tls, limit=4)
    return aiohttp.ClientSession(connector=connector, raise_for_status=True)


async def _etcdctl(etcd, *arguments):
    command = [
        programs_folder() / "etcdctl",
        f"--endpoints={etcd.url}",
        f"--cacert={etcd.ca}",
        f"--cert={etcd.pair.certificate}",
        f"--key={etcd.pair.key}",
        *arguments,
    ]
    log = etcd.process.log
    await Process(command, log.with_stem(f"{log.stem}ctl")).finish()
