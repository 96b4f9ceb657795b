"""Blocking and concurrent work beside the one asyncio loop."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from harness.core.clock import AwakeLoop

P = ParamSpec("P")
T = TypeVar("T")


async def uncancellable(work: Awaitable[T]) -> T:
    """Await work to its end. A cancellation that arrives meanwhile is raised afterwards."""
    future = asyncio.ensure_future(work)
    cancelled: asyncio.CancelledError | None = None
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        if not future.cancelled():
            future.exception()  # Marks it as seen: the cancellation is what the caller gets.
        raise cancelled
    return future.result()


async def end_all(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Cancel asyncio tasks, and wait for their cleanup. Their errors are not raised."""
    ending = list(tasks)
    for task in ending:
        task.cancel()
    await uncancellable(asyncio.gather(*ending, return_exceptions=True))


async def in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call a function in a thread. Unlike `asyncio.to_thread`, a cancellation waits for it to return."""
    return await uncancellable(asyncio.to_thread(function, *args, **kwargs))


async def gather_or_cancel(work: Iterable[Coroutine[object, object, T]]) -> list[T]:
    """Run coroutines concurrently. The first error cancels the others, and is raised unwrapped."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(one) for one in work]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [task.result() for task in tasks]


def blocking(function: Callable[P, Coroutine[object, object, T]]) -> Callable[P, T]:
    """Turn an async function into a plain one, on a loop and a thread of its own.

    So it installs no signal handler and works inside another loop. An exception that interrupts the
    caller, such as Ctrl-C, cancels the work and waits for its cleanup.
    """

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        runner = asyncio.Runner(loop_factory=AwakeLoop)
        loop = runner.get_loop()
        task = loop.create_task(function(*args, **kwargs))

        def work() -> None:
            with runner:
                runner.run(asyncio.wait([task]))

        with ThreadPoolExecutor(1) as thread:
            try:
                thread.submit(work).result()
            except BaseException:
                if not task.done():
                    loop.call_soon_threadsafe(task.cancel)
                raise
        return task.result()

    call.__name__ = call.__qualname__ = function.__name__.removeprefix("a")
    return call
