"""One worktree while it is in use."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import ParamSpec, TypeVar

from filelock import FileLock

from harness.core.errors import GitError, HookRejected, MachineError
from harness.core.process_spec import ProcessSpec
from harness.core.threads import in_thread
from harness.repo.trees import Change
from harness.worktrees.config import WorktreeConfig
from harness.worktrees.files import WorktreeFiles
from harness.worktrees.hints import hook_obstacle
from harness.worktrees.hooks import find_hooks, run_hooks
from harness.worktrees.install import Installer
from harness.worktrees.redirects import ignore_builds
from harness.worktrees.setup import Setup, SetupFailed
from harness.worktrees.slots import Slot

P = ParamSpec("P")
T = TypeVar("T")


class Worktree:
    """An open worktree, as async calls over its `WorktreeFiles`."""

    def __init__(
        self, config: WorktreeConfig, files: WorktreeFiles, lock: FileLock, slot: Slot, installer: Installer
    ) -> None:
        self.config = config
        self.files = files
        self.lock = lock
        self.setup = Setup(config, files, slot, installer)
        self.wants_setup = False
        self.unused_at = ""
        """The commit that was checked out. Empty once an agent or a call may have changed the files."""
        self._env: dict[str, str] = {}
        self._strict_env: dict[str, str] | None = None
        self.path = files.path
        self.git = files.git
        self.branch = files.record.branch

    def process_spec(self, base: str, **env: str) -> ProcessSpec:
        """Return where and with what rights a child process runs here."""
        spec = self.config.process_spec(self.files, self.setup.slot, base, self._env | env)
        if spec.sandbox and not (self.wants_setup or self.files.record.holds_work):
            spec.sandbox.cache_layer = None  # It is an earlier task's, and a reviewer must run none of it.
        if self._strict_env is not None:
            assert spec.sandbox
            spec.sandbox.strict, spec.sandbox.writable = True, [self.path, self.files.private.common]
            spec.sandbox.variables = self.config.logins.without_logins
            spec.command_env |= self._strict_env
        return spec

    async def use_strict_sandbox(self, commands: Sequence[str]) -> None:
        """From now on, run children in a strict sandbox, where Python imports from this worktree."""
        self._strict_env = {}
        self._strict_env = await self.config.imports.redirect(
            self.process_spec(self.files.record.base), commands
        )

    def keep_ports(self) -> None:
        """Keep its slot and ports for it after this process has ended, for as long as it exists."""
        self.setup.slot.reserve(self.files.records.file(self.files.record.name))

    async def redirect_imports(self) -> None:
        """Have a writer's Python import from this worktree. A reviewer's own program must not."""
        if checks := self.config.settings.checks:
            self._env = await self.config.imports.redirect(self.process_spec(self.files.record.base), checks)

    async def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a blocking function in a thread, with the private and the real repository synced around it."""

        self.unused_at = ""

        def work() -> T:
            with self.files.commands_git.synced():
                return function(*args, **kwargs)

        try:
            return await in_thread(work)
        finally:
            while self.files.notices:
                self.config.warn(self.files.notices.pop(0))

    @asynccontextmanager
    async def lent(self) -> AsyncIterator[None]:
        """Let an agent work here: seed a writer's private git before, and collect from it afterwards.

        After an error it stays lent, and whatever next reads, keeps or releases it collects.
        """
        files, self.unused_at = self.files, ""
        if not files.commands_git.lent:
            await in_thread(files.commands_git.lend)
        yield
        if files.record.holds_work:  # A checkout that is thrown away may have several readers.
            with suppress(GitError, OSError):  # The agent's answer counts. The next call meets this again.
                await in_thread(files.commands_git.take_back)

    async def changed_paths(self, base: str) -> dict[str, bool]:
        """Return the paths that may differ from a base, each with whether it is gone. Nothing is synced."""
        return await in_thread(self.files.changed_paths, base)

    async def head(self) -> str:
        return await self.call(self.files.head)

    async def snapshot(self) -> str:
        """Write the tree of all that is not ignored or made by setup. Safe while an agent works."""
        ignore_builds(self.path)  # Again, in case of a `git clean`.
        snapshot = await self.call(self.files.snapshot)
        for folder in snapshot.left_out:
            self.config.warn(
                f"{self.path / folder} is a git repository of its own, so changes in it are not committed. "
                "The worktree will be kept."
            )
        for path in snapshot.unreadable:
            self.config.warn(
                f"{self.path / path} cannot be read, so it is not committed. The worktree will be kept."
            )
        return snapshot.tree

    async def commit(self, tree: str, message: str, parents: list[str] | None = None) -> str:
        """Commit a snapshot on top of the writer's own commits and of a merge in progress, or of `parents`.

        Raises `HookRejected`, or `MachineError` for a hook that cannot work here.
        With nothing new it gives the commit that is there.
        """
        parents = parents or await self.call(self.files.parents)
        tree, message = await self.run_hooks(tree, message, parents)
        return await self.call(self.files.commit, tree, parents, message)

    async def run_hooks(self, tree: str, message: str, parents: list[str]) -> tuple[str, str]:
        """Return a tree and a message as the commit hooks leave them. Raises as `commit` does."""
        if not (hooks := await in_thread(find_hooks, self.files)):
            return tree, message
        spec, timeout = self.process_spec(self.files.record.base), self.config.settings.check_timeout
        try:
            return await run_hooks(hooks, self.files, spec, tree, parents, message, timeout)
        except HookRejected as error:
            base = self.files.record.base
            if obstacle := await in_thread(hook_obstacle, self.config, spec, error.message, base, tree):
                raise MachineError(error.message, obstacle.advice) from error
            raise

    async def merge_in(self, onto: str, tree: str, unmerged: Mapping[str, Change] | None = None) -> None:
        """Save unsaved work, then reset the files to `tree`, which is the work merged with `onto`."""
        await self.call(self.files.merge_in, onto, tree)
        if unmerged:
            await self.call(self.files.mark_unmerged, unmerged)
        await self.refresh()

    async def restore(self, tree: str) -> None:
        """Save unsaved work, then reset the files to `tree`. HEAD stays."""
        await self.call(self.files.reset_to_tree, tree)

    async def refresh(self) -> None:
        """Run setup again if its inputs have changed.

        A failure is only reported: the work itself may be the cause, and the writer must be able to fix it.
        """
        try:
            if self.wants_setup:
                await self.setup.run(await in_thread(self.setup.fingerprint))
        except SetupFailed as error:
            self.config.warn(f"In {self.path}: {error.message}")

    async def tampered(self, commit: str) -> bool:
        """Return whether HEAD or a tracked file differs from a commit, apart from what setup changed."""
        return await in_thread(self.files.tampered, commit)
