"""What one node does for one run: agents and checks, in worktrees of its own clone."""

import secrets
import shutil
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from harness.backends.registry import Backends
from harness.cluster import clone
from harness.cluster.bundles import unbundle
from harness.cluster.courier import Courier
from harness.cluster.line import Line
from harness.cluster.memory import Memory
from harness.cluster.messages import PARENT, Errand, Welcome
from harness.cluster.orphans import guarded
from harness.cluster.replica import WorkerReplica
from harness.core.results import AgentResult, AgentRole, CheckResult
from harness.core.threads import finish, in_thread
from harness.landing.checker import check_here
from harness.process.secrets import redactor
from harness.settings.reader import read_settings
from harness.workspace.pool import Pool
from harness.workspace.worktree import Worktree


class Worker:
    """Its public methods are called over the line, `welcome` first."""

    def __init__(self, line: Line, stack: AsyncExitStack) -> None:
        self._line = line
        self._stack = stack

    async def welcome(self, welcome: Welcome) -> list[str]:
        """Gives the commits that this node has already."""
        self._repo = repo = await in_thread(clone.open_clone, welcome.origin)
        endpoints = read_settings(repo.root, {}).providers
        self._settings = welcome.settings.model_copy(update={"providers": endpoints})
        self._line.redact = redactor(self._settings.key_variables, self._settings.written_keys)
        # A mark of its own, since the parent or another worker of the run may be on this machine.
        mark = self._stack.enter_context(guarded(f"{welcome.run}-{secrets.token_hex(4)}"))
        self._pool = Pool(repo, self._settings, mark, lambda text: self._line.tell(PARENT, "warn", text))
        self._stack.push_async_callback(self._pool.aclose)
        self._backends = Backends(self._settings, repo.root)
        self._stack.push_async_callback(self._backends.aclose)
        return await in_thread(clone.known, repo)

    async def receive(self, bundle: bytes) -> None:
        await in_thread(unbundle, self._repo.git, bundle)

    async def prepare(self, base: str) -> None:
        await in_thread(clone.remember, self._repo, base)
        await self._pool.preflight(base)
        for name in self._pool.records.names():
            if (record := self._pool.records.read(name)) and record.holds_work:
                await self._pool.remove(name)  # Only one that a dead worker left is free to go.

    async def check_backend(self, name: str, model: str | None) -> None:
        await in_thread(self._backends.check, name, model)

    async def run_checks(self, commit: str, commands: list[str], base: str) -> list[CheckResult]:
        return await check_here(self._pool, self._settings, commit, commands, base)

    async def run_agent(self, errand: Errand) -> AgentResult:
        backend = self._backends.get(errand.backend)
        folder = self._repo.state / "memory" / errand.id
        try:
            async with self._worktree(errand) as worktree:
                files, memory = WorkerReplica(worktree.files, self._settings), Memory(folder)
                await in_thread(files.become, errand.state)
                await in_thread(memory.absorb, errand.memory)
                await worktree.refresh()
                site = worktree.site(errand.base, **errand.envelope.site.env)
                envelope = errand.envelope.model_copy(update={"site": site, "memory": folder})
                courier = Courier(self._line, errand.id, worktree, files, memory)
                async with courier.saving():
                    result = await backend.run(envelope, courier)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        return _relative(result, f"{worktree.path}/")

    @asynccontextmanager
    async def _worktree(self, errand: Errand) -> AsyncIterator[Worktree]:
        envelope, head = errand.envelope, errand.state.head
        if envelope.role is not AgentRole.IMPLEMENTER:
            may_check = bool(envelope.commands) and envelope.role in (AgentRole.REVIEWER, AgentRole.TESTER)
            async with self._pool.throwaway(head, setup=may_check) as worktree:
                yield worktree
            return
        # Set up at the base, so that a writer whose change broke the setup still gets to mend it.
        worktree = await self._pool.open(errand.base or head)
        try:
            yield worktree
        finally:
            if kept := await finish(self._pool.release(worktree)):
                worktree.config.warn(f"The worktree of {envelope.task!r} is kept at {worktree.path}: {kept}")


def _relative(result: AgentResult, root: str) -> AgentResult:
    """The parent checks the paths that a result names, and does not know this node's."""
    result.artifacts = [path.removeprefix(root) for path in result.artifacts]
    for fact in result.facts:
        fact.path = fact.path.removeprefix(root)
    for finding in result.findings:
        finding.path = finding.path and finding.path.removeprefix(root)
    return result
