"""Background tasks that cannot die unseen, and a clean stop on a signal."""

import asyncio
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def cancel(task: asyncio.Task[Any], patience: float = 5) -> None:
    """Cancel the task, and again each time that it has had `patience` seconds to clean up.

    One cancellation can get lost: a task group lets an error of the same moment take its place,
    and a loop that outlives errors then carries on.
    """

    def again() -> None:
        task.cancel()
        cancel(task, patience)

    if not task.done():
        if not task.cancelling():  # a second one now would cut its clean-up short
            task.cancel()
        timer = task.get_loop().call_later(patience, again)
        task.add_done_callback(lambda _: timer.cancel())


@asynccontextmanager
async def running(*coroutines: Coroutine[Any, Any, object]) -> AsyncIterator[None]:
    """Run the coroutines until the block ends. If one fails, the block fails with its error."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(coroutine) for coroutine in coroutines]
            try:
                yield
            finally:
                for task in tasks:
                    cancel(task)
    except BaseExceptionGroup as failures:
        first = failures.exceptions[0]
        raise first from first.__cause__


async def each(items: Iterable[T], work: Callable[[T], Awaitable[R]], at_once: int = 16) -> list[R]:
    """Run `work` on the items concurrently. The first error cancels the others and is raised."""
    slots = asyncio.Semaphore(at_once)

    async def limited(item: T) -> R:
        async with slots:
            return await work(item)

    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(limited(item)) for item in items]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [task.result() for task in tasks]


async def forever() -> None:
    await asyncio.Event().wait()


async def until_signalled(main: Coroutine[Any, Any, object]) -> bool:
    """Run `main`. On SIGTERM or SIGINT cancel it, so that its clean-up runs, and return False."""
    loop, task = asyncio.get_running_loop(), asyncio.create_task(main)
    signals = (signal.SIGTERM, signal.SIGINT)
    for number in signals:
        loop.add_signal_handler(number, cancel, task)
    try:
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()
        return not task.cancelled()
    finally:
        for number in signals:
            loop.remove_signal_handler(number)
