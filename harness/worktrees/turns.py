"""Which runs of the checks overlap, so that one which another may have disturbed can be repeated alone.

Checks run several at once, also where they share one database or a fixed port.
"""

import asyncio
import fcntl
import os
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from harness.core.git_folder import make_folder
from harness.core.waiting import wait_until

_POLL_SECONDS = 0.05
IN_USE = re.compile(r"already in use|EADDRINUSE|already allocated|is locked|already exists", re.IGNORECASE)
"""What a check prints when another run of it holds a port, a lock or a database."""


@dataclass(eq=False)
class Turn:
    """One run of the checks."""

    is_trial: bool = False
    """It is of a tree that was made up to gather evidence."""
    alone: bool = False
    """No other check may run beside it."""
    goes_last: bool = False
    """Every other check that waits for a job slot gets one first."""
    crowded: bool = False
    """Another ran beside it, in this command or in another."""
    start: float | None = None
    started: asyncio.Event = field(default_factory=asyncio.Event)


class Turns:
    """Lets one command's checks run, in the order of their arrival."""

    def __init__(self, file: Path | None) -> None:
        """`file` is the lock that the checks of all commands on this machine share."""
        self.one_at_a_time = False
        self._file = file
        self._running: set[Turn] = set()
        self._door = asyncio.Lock()
        self._one_ended = asyncio.Event()

    @asynccontextmanager
    async def take(self, turn: Turn) -> AsyncIterator[None]:
        async with self._door:
            turn.alone = turn.alone or self.one_at_a_time
            while any(turn.alone or other.alone for other in self._running):
                self._one_ended.clear()
                await self._one_ended.wait()
            for other in self._running:
                turn.crowded = other.crowded = True
            self._running.add(turn)
        try:
            async with _among_commands(self._file, turn) if self._file else nullcontext():
                turn.start = time.monotonic()
                turn.started.set()
                yield
        finally:
            self._running.remove(turn)
            self._one_ended.set()


@asynccontextmanager
async def _among_commands(file: Path, turn: Turn) -> AsyncIterator[None]:
    """Hold a lock, shared unless the turn is alone. Each holder adds a byte, for the others to see."""
    make_folder(file.parent)
    with file.open("ab", buffering=0) as lock:
        if _try_lock(lock, fcntl.LOCK_EX):
            lock.truncate(0)
        elif not turn.alone:
            turn.crowded = True
        mode = fcntl.LOCK_EX if turn.alone else fcntl.LOCK_SH
        await wait_until(lambda: _try_lock(lock, mode), every=_POLL_SECONDS)
        lock.write(b".")
        size = lock.tell()
        yield
        turn.crowded = turn.crowded or os.fstat(lock.fileno()).st_size != size


def _try_lock(file: IO[bytes], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
