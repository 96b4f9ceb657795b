"""The parent's side of one agent on one node: its own worktree follows the one over there."""

import asyncio
import secrets
import time
from typing import Any

from harness.cluster.line import Lost
from harness.cluster.memory import Memory
from harness.cluster.messages import WORKER, Errand, Save
from harness.cluster.node import Node
from harness.cluster.replica import ReaderReplica, Replica, Update
from harness.core.agents import TaskEnvelope
from harness.core.events import Event
from harness.core.protocols import Parent
from harness.core.results import AgentResult, AgentRole
from harness.core.site import Site
from harness.core.threads import end_all, in_thread
from harness.repo.repository import Repository
from harness.repo.worktrees import GitDir
from harness.settings.model import Settings

_PORTABLE = ("HARNESS_TASK", "HARNESS_ROLE", "HARNESS_ATTEMPT", "HARNESS_DEPTH")


class Mirror:
    """The worker's `Courier` calls `emit`, `ask`, `save` and `changes`."""

    def __init__(
        self, node: Node, repo: Repository, settings: Settings, envelope: TaskEnvelope, parent: Parent
    ) -> None:
        self._node = node
        self._envelope = envelope
        self._parent = parent
        kind = Replica if envelope.role is AgentRole.IMPLEMENTER else ReaderReplica
        self._files = kind(GitDir(repo, envelope.site.path), settings)
        self._memory = Memory(envelope.memory)
        self._busy: set[asyncio.Task[Any]] = set()
        self._fault: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()

    async def run(self, backend: str) -> AgentResult:
        """Raises `Lost` when the node dies. The worktree then holds the last save."""
        errand = await in_thread(self._errand, backend)
        await self._node.send([errand.state.carrier])
        try:
            with self._node.line.serving(errand.id, self):
                return await self._attend(errand)
        except Lost:
            # A wait for a lease or for children runs its course, and the next start finds what it brought.
            await asyncio.gather(*self._busy, return_exceptions=True)
            raise
        finally:
            await end_all(self._busy)

    def emit(self, event: Event) -> None:
        try:
            self._parent.emit(event.model_copy(update={"time": time.time()}))  # Clocks differ.
        except Exception as error:  # It belongs to this agent, and not to whoever reads the line.
            self._fail(error)

    async def ask(self, method: str, *args: object) -> object:
        self._note()
        return await getattr(self._parent, method)(*args)

    async def save(self, save: Save) -> None:
        self._note()
        try:
            await in_thread(self._store, save)
        except Exception as error:  # Later saves build on this one, so the agent must not go on.
            self._fail(error)
            raise

    async def changes(self) -> Update | None:
        self._note()
        return await in_thread(self._files.changes, self._node.known)

    async def _attend(self, errand: Errand) -> AgentResult:
        work = asyncio.create_task(self._node.line.call(WORKER, "run_agent", errand))
        try:
            await asyncio.wait([work, self._fault], return_when=asyncio.FIRST_COMPLETED)
        finally:
            await end_all([work])
        if self._fault.done():
            raise self._fault.result()
        result: AgentResult = work.result()
        return result

    def _errand(self, backend: str) -> Errand:
        site = self._envelope.site
        base = site.env.get("HARNESS_BASE", "")
        bare = Site(path=site.path, env={name: site.env[name] for name in _PORTABLE if name in site.env})
        envelope = self._envelope.model_copy(update={"site": bare})
        state, memory = self._files.start(base), self._memory.changes()
        return Errand(secrets.token_hex(8), backend, envelope, base, state, memory)

    def _store(self, save: Save) -> None:
        if self._fault.done():
            return
        if save.files:
            self._files.absorb(save.files)
        self._memory.absorb(save.memory)

    def _note(self) -> None:
        task = asyncio.current_task()
        assert task
        self._busy.add(task)
        task.add_done_callback(self._busy.discard)

    def _fail(self, error: Exception) -> None:
        if not self._fault.done():
            self._fault.set_result(error)
