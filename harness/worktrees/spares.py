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
        self._waiting: set[asyncio.Future[None]] = set()

    def want(self, commit: str, count: int) -> None:
        """Set up spare worktrees in the background until there are `count`."""
        self._commit, self._wanted = commit, count
        while len(self._running) < min(self._at_once, self._wanted - len(self.names)):
            self.add()

    @property
    def coming(self) -> bool:
        """Whether one is being set up that nobody waits for yet."""
        return len(self._running) > len(self._waiting)

    def all_busy(self, taken: set[str]) -> bool:
        """Return whether checks and reviews have taken every spare, and no other is coming."""
        return bool(self._wanted and self.names) and self.names <= taken and not self.coming

    def add(self) -> None:
        """Set up one more in the background."""
        self._running.add(asyncio.create_task(self._add_one()))

    async def wait(self) -> None:
        """Wait until the next one is ready or has failed, or until a worktree is given back."""
        self._waiting.add(given_back := asyncio.get_running_loop().create_future())
        try:
            await asyncio.wait([*self._running, given_back], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._waiting.remove(given_back)

    def given_back(self) -> None:
        """Wake those who wait, since a worktree has returned to the pool."""
        for waiter in self._waiting:
            if not waiter.done():
                waiter.set_result(None)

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
