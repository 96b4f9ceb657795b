"""The semaphore behind `jobs` and `check_jobs`, for one command or for all of a repository's."""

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


class PrioritySemaphore:
    """A semaphore that serves the lowest rank first.

    With a folder, each slot is also a kernel lock there, so all commands share one limit.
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
        """Hold a slot."""
        slot = await self.acquire(rank)
        try:
            yield
        finally:
            self.release(slot)

    async def acquire(self, rank: Rank) -> int:
        """Wait for a slot, and return its number."""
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
        """Take a slot if one is free and nobody waits, in this command or in another."""
        if self._line or len(self._taken) >= self._count:
            return None
        slot = self._take(retrying=False)
        self._next_in_line = None
        return slot

    def in_demand(self) -> bool:
        """Whether someone waits for a slot because none is free, in this command or in another."""
        if any(not turn.done() for _, _, turn in self._line):
            return len(self._taken) >= self._count or self._retry is not None
        return self._folder is not None and not try_lock(self._folder / "next")

    def release(self, slot: int) -> None:
        if lock := self._taken.pop(slot):
            lock.release()
        # Not at once: the task that releases often asks again right away, and may outrank those in line.
        asyncio.get_running_loop().call_soon(self._serve)

    def _serve(self, *, retrying: bool = False) -> None:
        if self._retry and not retrying:
            return
        self._retry = None
        while self._line and len(self._taken) < self._count:
            turn = self._line[0][2]
            try:
                if not turn.done():
                    if (slot := self._take(retrying)) is None:
                        loop = asyncio.get_running_loop()
                        self._retry = loop.call_later(
                            self._poll_interval(), lambda: self._serve(retrying=True)
                        )
                        return
                    turn.set_result(slot)
            except Exception as error:  # This may be a callback, whose error would leave all waiting.
                turn.set_exception(error)
            heapq.heappop(self._line)
            self._next_in_line, retrying = None, False
        self._next_in_line = None

    def _take(self, retrying: bool) -> int | None:
        """Take a free slot. A command that is waiting already gets its chance first."""
        free = [slot for slot in range(self._count) if slot not in self._taken]
        if self._folder is None:
            self._taken[free[0]] = None
            return free[0]
        self._next_in_line = self._next_in_line or try_lock(self._folder / "next")
        for slot in free if self._next_in_line or retrying else ():
            if lock := try_lock(self._folder / str(slot)):
                self._taken[slot] = lock
                return slot
        return None

    def _poll_interval(self) -> float:
        """Return the seconds until the next try.

        A command that is not next in line polls too, but less often, so a suspended one cannot block it.
        """
        return POLL_SECONDS if self._next_in_line else 5 * POLL_SECONDS
