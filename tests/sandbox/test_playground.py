import asyncio
import os
import signal
from pathlib import Path

import pytest

from restow.cli.main import main
from restow.kube.api import connect
from restow.kube.listing import list_objects
from restow.kube.resources import NODES
from restow.model.errors import RestowError
from restow.model.meta import Object
from restow.sandbox.processes import RESTOW, until
from restow.sandbox.programs import ensure_programs


def processes_of(folder):
    """The command lines that mention the folder."""
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found.append(file.read_text(errors="replace"))
        except OSError:
            continue
    return [line for line in found if str(folder) in line]


async def test_a_sandbox_comes_up_loses_and_regains_a_member_and_leaves_nothing(sandbox, tmp_path):
    folder = tmp_path / "play"
    try:
        printed = await sandbox.restow("sandbox", "up", "--members=1", "--nodes=2", "--dir", folder)
        kubeconfigs = dict(line.split() for line in printed.splitlines()[1:3])
        async with connect(kubeconfigs["m1"]) as api:
            nodes = await list_objects(api, NODES, Object)
        assert [node.metadata.name for node in nodes] == ["m1-node1", "m1-node2"]

        await sandbox.restow("sandbox", "disconnect", "m1", "--dir", folder)
        async with (
            connect(kubeconfigs["m1"]) as api,
            connect(folder / "m1-local.kubeconfig") as local,
        ):
            held = asyncio.create_task(list_objects(api, NODES, Object))
            assert len(await list_objects(local, NODES, Object)) == 2
            with pytest.raises(RestowError, match="its members are: m1"):
                await sandbox.restow("sandbox", "reconnect", "m7", "--dir", folder)
            assert not held.done()
            await sandbox.restow("sandbox", "reconnect", "m1", "--dir", folder)
            assert len(await held) == 2
    finally:
        await sandbox.restow("sandbox", "down", "--dir", folder)
    assert (processes_of(folder), folder.exists()) == ([], False)


@pytest.mark.parametrize(
    ("flags", "number"), [([], signal.SIGINT), (["--foreground"], signal.SIGKILL)]
)
async def test_ctrl_c_or_a_crash_leaves_no_process(sandbox, tmp_path, flags, number):
    folder = tmp_path / "play"
    command = sandbox.spawn(
        "up", [*RESTOW, "sandbox", "up", "--members=0", "--dir", folder, *flags]
    )
    await until(lambda: any("kube-apiserver" in line for line in processes_of(folder)))
    os.kill(command.pid, number)
    assert await command.wait() != 0
    await until(lambda: not processes_of(folder), "the processes to end", 10)


def test_a_folder_with_other_files_is_neither_used_nor_deleted(tmp_path, capsys):
    (tmp_path / "thesis.tex").touch()
    assert main(["sandbox", "up", "--dir", str(tmp_path)]) == 2
    assert "holds other files" in capsys.readouterr().err
    assert main(["sandbox", "down", "--dir", str(tmp_path)]) == 0
    assert (tmp_path / "thesis.tex").exists()


async def test_a_platform_without_the_packages_is_told_so(monkeypatch):
    monkeypatch.setattr("sys.platform", "darwin")
    with pytest.raises(RestowError, match="conda-forge, which has none for"):
        await ensure_programs()
