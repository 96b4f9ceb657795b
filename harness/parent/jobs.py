"""An agent's job slot, and the order in which the tasks of a `merge` are queued."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import takewhile

from harness.locks.semaphore import PrioritySemaphore, Rank

GATHER_SECONDS = 3
"""How long approved branches wait for the next in line, so as to be checked in one batch."""


class LandingOrder:
    """Lets the tasks of one `merge` into the queue in the order given, and together where it can."""

    def __init__(self) -> None:
        self._line: dict[str, asyncio.Event | None] = {}
        """An event for each task that has arrived."""
        self._timer: asyncio.TimerHandle | None = None

    def expect(self, names: Iterable[str]) -> None:
        self._line = dict.fromkeys(names)

    def skip(self, name: str) -> None:
        """Stop waiting for a task."""
        if name in self._line:
            del self._line[name]
            self._admit()

    async def turn(self, name: str) -> None:
        """Wait until the tasks before this one are queued or skipped."""
        if name in self._line:
            admitted = self._line[name] = asyncio.Event()
            asyncio.get_running_loop().call_soon(self._admit)  # Once it waits, or it would pass the others.
            await admitted.wait()

    def _admit(self, waited: bool = False) -> None:
        if self._timer:
            self._timer.cancel()
        arrived = list(takewhile(self._line.get, self._line))
        if waited or len(arrived) == len(self._line):
            for name in arrived:
                if admitted := self._line.pop(name):
                    admitted.set()
        elif arrived:
            self._timer = asyncio.get_running_loop().call_later(GATHER_SECONDS, self._admit, True)


class JobSlot:
    """One agent's job slot and timeout. While the agent waits, the slot is free and the timeout is paused."""

    def __init__(self, semaphores: Sequence[PrioritySemaphore], rank: Rank) -> None:
        self._semaphores = semaphores
        self._rank = rank
        self._held: AsyncExitStack | None = None
        self.clock: asyncio.Timeout | None = None

    async def __aenter__(self) -> "JobSlot":
        async with AsyncExitStack() as taking:
            for semaphore in self._semaphores:
                await taking.enter_async_context(semaphore.one(self._rank))
            self._held = taking.pop_all()
        return self

    async def __aexit__(self, *error: object) -> None:
        held, self._held = self._held, None
        if held:
            await held.aclose()

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        if not self._held:  # Another of its calls is waiting already.
            yield
            return
        now = asyncio.get_running_loop().time
        left = deadline - now() if self._running and (deadline := self._running.when()) else None
        self._reschedule(None)
        await self.__aexit__()
        try:
            yield
        finally:
            if not ((task := asyncio.current_task()) and task.cancelling()):
                await self.__aenter__()
                self._reschedule(None if left is None else now() + left)

    def end(self) -> None:
        """Make the timeout expire now."""
        self._reschedule(0)

    @property
    def _running(self) -> asyncio.Timeout | None:
        return self.clock if self.clock and not self.clock.expired() else None

    def _reschedule(self, when: float | None) -> None:
        if self._running:
            self._running.reschedule(when)
