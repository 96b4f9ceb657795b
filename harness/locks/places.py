"""`jobs` and `check_jobs`: how many work at once, in one command or in all of a repository's."""

import asyncio
import heapq
import itertools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from filelock import FileLock

from harness.locks.write_lock import try_lock

POLL_SECONDS = 0.05

Rank = tuple[int, int]


class Places:
    """A semaphore that serves the lowest rank first.

    With a folder, each place is also a kernel lock there, so all commands share the same number of them.
    """

    def __init__(self, count: int, folder: Path | None = None) -> None:
        self._count = count
        self._folder = folder
        self._taken: dict[int, FileLock | None] = {}
        self._line: list[tuple[Rank, int, asyncio.Future[int]]] = []
        self._arrival = itertools.count()
        self._next_in_line: FileLock | None = None
        self._retry: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def one(self, rank: Rank = (0, 0)) -> AsyncIterator[None]:
        """Hold a place."""
        place = await self.acquire(rank)
        try:
            yield
        finally:
            self.release(place)

    async def acquire(self, rank: Rank) -> int:
        """Wait for a place, and return its number."""
        turn: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        heapq.heappush(self._line, (rank, next(self._arrival), turn))
        self._serve()
        try:
            return await turn
        except asyncio.CancelledError:
            if not turn.cancelled() and not turn.exception():
                self.release(turn.result())
            raise

    def take_spare(self) -> int | None:
        """Take a place if one is free and nobody waits, in this command or in another."""
        if self._line or len(self._taken) >= self._count:
            return None
        place = self._take(retrying=False)
        self._next_in_line = None
        return place

    def in_demand(self) -> bool:
        """Whether someone waits for a place because none is free, in this command or in another."""
        if any(not turn.done() for _, _, turn in self._line):
            return len(self._taken) >= self._count or self._retry is not None
        return self._folder is not None and not try_lock(self._folder / "next")

    def release(self, place: int) -> None:
        if lock := self._taken.pop(place):
            lock.release()
        # Not at once: the task that lets go often asks again right away, and may outrank those in line.
        asyncio.get_running_loop().call_soon(self._serve)

    def _serve(self, *, retrying: bool = False) -> None:
        if self._retry and not retrying:
            return
        self._retry = None
        while self._line and len(self._taken) < self._count:
            turn = self._line[0][2]
            try:
                if not turn.done():
                    if (place := self._take(retrying)) is None:
                        loop = asyncio.get_running_loop()
                        self._retry = loop.call_later(self._patience(), lambda: self._serve(retrying=True))
                        return
                    turn.set_result(place)
            except Exception as error:  # This may be a callback, whose error would leave all waiting.
                turn.set_exception(error)
            heapq.heappop(self._line)
            self._next_in_line, retrying = None, False
        self._next_in_line = None

    def _take(self, retrying: bool) -> int | None:
        """Take a free place. A command that is waiting already gets its chance first."""
        free = [place for place in range(self._count) if place not in self._taken]
        if self._folder is None:
            self._taken[free[0]] = None
            return free[0]
        self._next_in_line = self._next_in_line or try_lock(self._folder / "next")
        for place in free if self._next_in_line or retrying else ():
            if lock := try_lock(self._folder / str(place)):
                self._taken[place] = lock
                return place
        return None

    def _patience(self) -> float:
        """The others only look less often, so that a suspended command cannot hold them all up."""
        return POLL_SECONDS if self._next_in_line else 5 * POLL_SECONDS
