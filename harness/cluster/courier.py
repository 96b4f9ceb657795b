"""The parent as an agent on a worker meets it: every request is passed on, and the work is saved."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from harness.cluster.line import Line
from harness.cluster.memory import Memory
from harness.cluster.messages import Save
from harness.cluster.replica import Replica
from harness.core.agents import ChildReport, Delegation
from harness.core.errors import GitError
from harness.core.events import Event
from harness.core.threads import end_all, finish, in_thread
from harness.locks.keys import lease_key
from harness.workspace.worktree import Worktree

SAVE_SECONDS = 3


class Courier:
    def __init__(self, line: Line, errand: str, worktree: Worktree, files: Replica, memory: Memory) -> None:
        self._line = line
        self._errand = errand
        self._worktree = worktree
        self._files = files
        self._memory = memory
        self._turn = asyncio.Lock()
        """Held while either side's files are on their way to the other."""
        self._busy: set[asyncio.Task[Any]] = set()

    def emit(self, event: Event) -> None:
        self._line.tell(self._errand, "emit", event)

    async def before_write(self, path: str) -> str | None:
        ask = self._with_files if lease_key(self._worktree.config.settings.locked, path) else self._ask
        refusal: str | None = await ask("before_write", path)
        return refusal

    async def notices(self) -> list[str]:
        if not self._turn.locked():
            await self._save_in_passing()  # The parent warns of collisions by what it has.
        return list(await self._ask("notices"))

    async def delegate(self, request: Delegation) -> list[ChildReport]:
        return list(await self._with_files("delegate", request))

    @asynccontextmanager
    async def saving(self) -> AsyncIterator[None]:
        """Save at intervals, and at the end however it comes."""
        self._busy.add(asyncio.create_task(self._keep_saving()))
        try:
            yield
        finally:
            await finish(self._end())

    async def _end(self) -> None:
        await end_all(self._busy)
        async with self._turn:
            await self._save()

    async def _keep_saving(self) -> None:
        while True:
            await asyncio.sleep(SAVE_SECONDS)
            await self._save_in_passing()

    async def _save_in_passing(self) -> None:
        async with self._turn:
            await finish(self._save(strict=False))

    async def _save(self, strict: bool = True) -> None:
        # The conversation first, so that it never speaks of a change that the saved files lack.
        memory, files = await in_thread(self._memory.changes), None
        try:
            files = await in_thread(self._files.changes)
        except GitError:  # A file can vanish while git reads it. The next save has another go.
            if strict:
                raise
        if memory or files:
            await self._line.call(self._errand, "save", Save(memory, files))

    async def _ask(self, method: str, *args: object) -> Any:
        return await self._line.call(self._errand, "ask", method, *args)

    async def _with_files(self, method: str, argument: object) -> Any:
        """The parent's changes must arrive even when the agent has stopped waiting for the answer."""
        self._busy.add(exchange := asyncio.create_task(self._exchange(method, argument)))
        exchange.add_done_callback(self._busy.discard)
        return await asyncio.shield(exchange)

    async def _exchange(self, method: str, argument: object) -> Any:
        async with self._turn:
            await finish(self._save())
            try:
                return await self._ask(method, argument)
            finally:
                if not ((task := asyncio.current_task()) and task.cancelling()):
                    await self._fetch()

    async def _fetch(self) -> None:
        if update := await self._line.call(self._errand, "changes"):
            await in_thread(self._files.absorb, update)
            await self._worktree.refresh()
