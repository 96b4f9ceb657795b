"""`--jobs`: how many agents work at once, and whose turn is next."""

import asyncio
import heapq
import itertools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

Rank = tuple[int, int]


class Jobs:
    """A semaphore that serves the lowest rank first."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._line: list[tuple[Rank, int, asyncio.Future[None]]] = []
        self._arrival = itertools.count()

    async def acquire(self, rank: Rank) -> None:
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._line, (rank, next(self._arrival), turn))
        self._serve()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release()
            raise

    def release(self) -> None:
        self._free += 1
        # Not at once: the task that lets go often asks again right away, and may outrank those in line.
        asyncio.get_running_loop().call_soon(self._serve)

    def _serve(self) -> None:
        while self._free and self._line:
            *_, turn = heapq.heappop(self._line)
            if not turn.done():
                self._free -= 1
                turn.set_result(None)


class Shift:
    """One agent's place among the jobs, and its clock. Waiting costs it neither."""

    def __init__(self, jobs: Jobs, rank: Rank) -> None:
        self._jobs = jobs
        self._rank = rank
        self._placed = False
        self.clock: asyncio.Timeout | None = None

    async def __aenter__(self) -> "Shift":
        await self._jobs.acquire(self._rank)
        self._placed = True
        return self

    async def __aexit__(self, *error: object) -> None:
        if self._placed:
            self._placed = False
            self._jobs.release()

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        if not self._placed:  # Another of its calls is waiting already.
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
        """Let the time run out now."""
        self._reschedule(0)

    @property
    def _running(self) -> asyncio.Timeout | None:
        return self.clock if self.clock and not self.clock.expired() else None

    def _reschedule(self, when: float | None) -> None:
        if self._running:
            self._running.reschedule(when)
