"""Drains on a real control plane, with its disruption and attach/detach controllers.

The stories spend their time waiting for those controllers, so they all run at once, each in a
namespace and on nodes of its own. Each is then reported as a test.
"""

import asyncio
import inspect

import pytest

from restow.sandbox.plane import MEMBER
from tests.drain.site import Site
from tests.drain.storage import Storage
from tests.drain.stories import budgets, command, pools, volumes

STORIES = {
    name: story
    for module in (volumes, budgets, pools, command)
    for name, story in inspect.getmembers(module, inspect.iscoroutinefunction)
    if story.__module__ == module.__name__ and not name.startswith("_")
}
AT_ONCE = 6


@pytest.fixture(scope="module")
async def playing(sandbox, request):
    plane = await sandbox.start("member", MEMBER)
    storage, turns = Storage(plane.api), asyncio.Semaphore(AT_ONCE)

    async def play(number, story):
        async with turns, asyncio.timeout(200):
            await story(await Site(sandbox, plane, storage, f"s{number}").open())

    chosen = [item.callspec.id for item in request.session.items if item.module is request.module]
    tasks = {name: asyncio.create_task(play(n, STORIES[name])) for n, name in enumerate(chosen)}
    provider = asyncio.create_task(storage.run())
    yield tasks
    for task in (*tasks.values(), provider):
        task.cancel()
    await asyncio.gather(*tasks.values(), provider, return_exceptions=True)


@pytest.mark.parametrize("story", STORIES)
async def test_that(playing, story):
    await playing[story]
