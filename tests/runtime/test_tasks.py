import asyncio

import pytest

from restow.runtime.tasks import cancel, forever, running


async def test_a_background_task_that_dies_ends_the_block_with_its_error():
    async def dies():
        raise KeyError("seen")

    with pytest.raises(KeyError, match="seen"):
        async with running(dies(), forever()):
            await forever()


async def test_a_task_ends_even_if_an_error_took_the_place_of_its_cancellation():
    failing = asyncio.Event()

    async def slow_to_stop():
        try:
            await forever()
        finally:
            failing.set()
            await asyncio.sleep(0.01)

    async def outlives_errors():
        while True:
            try:
                async with running(slow_to_stop()):
                    await (forever() if failing.is_set() else asyncio.sleep(0))
                    raise KeyError("the member's Secret is gone")
            except KeyError:
                continue

    task = asyncio.create_task(outlives_errors())
    await failing.wait()
    cancel(task, patience=0.05)
    await asyncio.wait([task], timeout=30)
    assert task.cancelled()
