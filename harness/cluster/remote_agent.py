"""One agent on another machine: `RemoteAgent` is its proxy here, and `RemoteParent` is ours there."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from harness.cluster.node import Node
from harness.cluster.rpc import WORKER, ConnectionLost, RpcChannel
from harness.cluster.worktree_sync import (
    FilePiece,
    FolderSync,
    ReaderSync,
    WorktreeState,
    WorktreeSync,
    WorktreeUpdate,
)
from harness.core.agents import ChildReport, Delegation, TaskEnvelope
from harness.core.errors import GitError
from harness.core.events import Event
from harness.core.process_spec import ProcessSpec
from harness.core.protocols import Parent
from harness.core.results import AgentResult, AgentRole
from harness.core.threads import end_all, in_thread, uncancellable
from harness.locks.leases import lease_key
from harness.repo.repository import Repository
from harness.repo.worktrees import GitDir
from harness.settings.model import Settings
from harness.worktrees.worktree import Worktree

_PORTABLE = ("HARNESS_TASK", "HARNESS_ROLE", "HARNESS_ATTEMPT", "HARNESS_DEPTH")

SAVE_SECONDS = 3


@dataclass(frozen=True)
class AgentRequest:
    """A request to run one agent on a node."""

    id: str
    """The name under which the parent serves it."""
    backend: str
    envelope: TaskEnvelope
    """Its `site.env` has only the environment variables that are the same on every machine."""
    base: str
    state: WorktreeState
    memory: list[FilePiece]


@dataclass(frozen=True)
class Save:
    """What an agent's conversation and files have gained since the last save."""

    memory: list[FilePiece]
    files: WorktreeUpdate | None


class RemoteAgent:
    """The parent's proxy for one agent on one node. The local worktree mirrors the remote one.

    The worker's `RemoteParent` calls `emit`, `ask`, `save` and `changes`.
    """

    def __init__(
        self, node: Node, repo: Repository, settings: Settings, envelope: TaskEnvelope, parent: Parent
    ) -> None:
        self._node = node
        self._envelope = envelope
        self._parent = parent
        kind = WorktreeSync if envelope.role is AgentRole.IMPLEMENTER else ReaderSync
        self._files = kind(GitDir(repo, envelope.site.path), settings)
        self._memory = FolderSync(envelope.memory)
        self._busy: set[asyncio.Task[Any]] = set()
        self._fault: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()

    async def run(self, backend: str) -> AgentResult:
        """Run the agent on the node.

        Raises `ConnectionLost` when the node dies. The worktree then holds the last save.
        """
        request = await in_thread(self._request, backend)
        await self._node.send([request.state.carrier])
        try:
            with self._node.channel.serving(request.id, self):
                return await self._run_until_fault(request)
        except ConnectionLost:
            # Let a wait for a lease or for children finish, so that the next attempt gets its outcome.
            await asyncio.gather(*self._busy, return_exceptions=True)
            raise
        finally:
            await end_all(self._busy)

    def emit(self, event: Event) -> None:
        try:
            self._parent.emit(event.model_copy(update={"time": time.time()}))  # Clocks differ.
        except Exception as error:  # It belongs to this agent, and not to whoever reads the channel.
            self._fail(error)

    async def ask(self, method: str, *args: object) -> object:
        self._track_this_call()
        return await getattr(self._parent, method)(*args)

    async def save(self, save: Save) -> None:
        self._track_this_call()
        try:
            await in_thread(self._store, save)
        except Exception as error:  # Later saves build on this one, so the agent must not go on.
            self._fail(error)
            raise

    async def changes(self) -> WorktreeUpdate | None:
        self._track_this_call()
        return await in_thread(self._files.changes, self._node.known)

    async def _run_until_fault(self, request: AgentRequest) -> AgentResult:
        work = asyncio.create_task(self._node.channel.call(WORKER, "run_agent", request))
        try:
            await asyncio.wait([work, self._fault], return_when=asyncio.FIRST_COMPLETED)
        finally:
            await end_all([work])
        if self._fault.done():
            raise self._fault.result()
        result: AgentResult = work.result()
        return result

    def _request(self, backend: str) -> AgentRequest:
        spec = self._envelope.site
        base = spec.env.get("HARNESS_BASE", "")
        bare = ProcessSpec(
            path=spec.path, env={name: spec.env[name] for name in _PORTABLE if name in spec.env}
        )
        envelope = self._envelope.model_copy(update={"site": bare})
        state, memory = self._files.start(base), self._memory.changes()
        return AgentRequest(secrets.token_hex(8), backend, envelope, base, state, memory)

    def _store(self, save: Save) -> None:
        if self._fault.done():
            return
        if save.files:
            self._files.absorb(save.files)
        self._memory.absorb(save.memory)

    def _track_this_call(self) -> None:
        task = asyncio.current_task()
        assert task
        self._busy.add(task)
        task.add_done_callback(self._busy.discard)

    def _fail(self, error: Exception) -> None:
        if not self._fault.done():
            self._fault.set_result(error)


class RemoteParent:
    """A worker's proxy for the parent: it forwards every request, and saves the agent's work."""

    def __init__(
        self,
        channel: RpcChannel,
        request_id: str,
        worktree: Worktree,
        files: WorktreeSync,
        memory: FolderSync,
    ) -> None:
        self._channel = channel
        self._request_id = request_id
        self._worktree = worktree
        self._files = files
        self._memory = memory
        self._transfer_lock = asyncio.Lock()
        """Held while either side's files are being sent to the other."""
        self._busy: set[asyncio.Task[Any]] = set()

    def emit(self, event: Event) -> None:
        self._channel.tell(self._request_id, "emit", event)

    async def before_write(self, path: str) -> str | None:
        ask = self._with_files if lease_key(self._worktree.config.settings.locked, path) else self._ask
        refusal: str | None = await ask("before_write", path)
        return refusal

    async def notices(self) -> list[str]:
        if not self._transfer_lock.locked():
            await self._save_best_effort()  # The parent's early warnings use the saved files.
        return list(await self._ask("notices"))

    async def delegate(self, request: Delegation) -> list[ChildReport]:
        return list(await self._with_files("delegate", request))

    @asynccontextmanager
    async def saving(self) -> AsyncIterator[None]:
        """Save at intervals, and when the block ends in any way."""
        self._busy.add(asyncio.create_task(self._keep_saving()))
        try:
            yield
        finally:
            await uncancellable(self._end())

    async def _end(self) -> None:
        await end_all(self._busy)
        async with self._transfer_lock:
            await self._save()

    async def _keep_saving(self) -> None:
        while True:
            await asyncio.sleep(SAVE_SECONDS)
            await self._save_best_effort()

    async def _save_best_effort(self) -> None:
        async with self._transfer_lock:
            await uncancellable(self._save(strict=False))

    async def _save(self, strict: bool = True) -> None:
        # The conversation first, so that it never mentions a change that the saved files lack.
        memory, files = await in_thread(self._memory.changes), None
        try:
            files = await in_thread(self._files.changes)
        except GitError:  # A file can vanish while git reads it. The next save retries.
            if strict:
                raise
        if memory or files:
            await self._channel.call(self._request_id, "save", Save(memory, files))

    async def _ask(self, method: str, *args: object) -> Any:
        return await self._channel.call(self._request_id, "ask", method, *args)

    async def _with_files(self, method: str, argument: object) -> Any:
        """Ask the parent, with the files sent before and fetched after.

        The parent's changes must arrive even when the agent has stopped waiting for the answer.
        """
        self._busy.add(exchange := asyncio.create_task(self._exchange(method, argument)))
        exchange.add_done_callback(self._busy.discard)
        return await asyncio.shield(exchange)

    async def _exchange(self, method: str, argument: object) -> Any:
        async with self._transfer_lock:
            await uncancellable(self._save())
            try:
                return await self._ask(method, argument)
            finally:
                task = asyncio.current_task()
                if not (task and task.cancelling()):
                    await self._fetch()

    async def _fetch(self) -> None:
        if update := await self._channel.call(self._request_id, "changes"):
            await in_thread(self._files.absorb, update)
            await self._worktree.refresh()
