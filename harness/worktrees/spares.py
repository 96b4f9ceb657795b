"""Setting up idle worktrees before they are needed, so that no check, review or later writer waits for it."""

import asyncio
from collections.abc import Awaitable, Callable

from harness.core.errors import HarnessError
from harness.core.threads import end_all


class Spares:
    """Keeps a number of worktrees set up that no writer has. A check or a review may be using them."""

    def __init__(self, set_up: Callable[[str], Awaitable[str]], at_once: int) -> None:
        """`set_up` makes one more idle worktree ready at a commit, and returns its name."""
        self.names: set[str] = set()
        self._set_up = set_up
        self._at_once = at_once
        self._commit = ""
        self._wanted = 0
        self._running: set[asyncio.Task[None]] = set()
        self._waiting = 0

    def want(self, commit: str, count: int) -> None:
        """Set up spare worktrees in the background until there are `count`."""
        self._commit, self._wanted = commit, count
        while len(self._running) < min(self._at_once, self._wanted - len(self.names)):
            self._running.add(asyncio.create_task(self._add_one()))

    @property
    def coming(self) -> bool:
        """Whether one is being set up that nobody waits for yet."""
        return len(self._running) > self._waiting

    async def wait(self) -> None:
        """Wait until the next one is ready, or has failed."""
        self._waiting += 1
        try:
            await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._waiting -= 1

    async def aclose(self) -> None:
        self._wanted = 0
        await end_all(self._running)

    async def _add_one(self) -> None:
        try:
            self.names.add(await self._set_up(self._commit))
        except (HarnessError, OSError):
            self._wanted = 0  # Whoever needs a worktree meets the error too, and reports it.
        finally:
            self._running -= {asyncio.current_task()}
        self.want(self._commit, self._wanted)
