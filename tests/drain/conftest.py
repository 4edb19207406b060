"""One real member for all drains, with its disruption and attach/detach controllers."""

import asyncio
import itertools
import shutil

import pytest

from restow.runtime.tasks import cancel
from restow.sandbox.plane import MEMBER
from restow.sandbox.sandbox import open_sandbox
from tests.drain.site import Site
from tests.drain.storage import Storage

_numbers = itertools.count()


@pytest.fixture(scope="package")
async def member(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drain")
    async with open_sandbox(folder) as sandbox:
        plane = await sandbox.start("member", MEMBER)
        storage = Storage(plane.api)
        provider = asyncio.create_task(storage.run())
        yield sandbox, plane, storage
        cancel(provider)
        await asyncio.wait([provider])
    shutil.rmtree(folder / "etcd")


@pytest.fixture
async def site(member):
    """A namespace and nodes of the test's own."""
    return await Site(*member, f"s{next(_numbers)}").open()
