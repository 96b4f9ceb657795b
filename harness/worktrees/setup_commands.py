"""Running `install`, `setup` and `teardown` commands in a worktree, and explaining their failures."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Literal

from harness.core.errors import HarnessError, MachineError
from harness.core.process_spec import ProcessSpec
from harness.core.threads import in_thread
from harness.process.children import execute
from harness.process.strict import strict
from harness.worktrees.config import WorktreeConfig
from harness.worktrees.files import WorktreeFiles
from harness.worktrees.hints import Obstacle, find_obstacle, likely_causes
from harness.worktrees.slots import Slot


class SetupFailed(HarnessError):
    """An `install` or `setup` command failed. The message holds its output."""

    setting = "setup"
    """The setting that holds the command."""
    obstacle: Obstacle | None = None


class SetupBlocked(SetupFailed, MachineError):
    """It failed because of the machine or the sandbox, and not because of the project."""


@dataclass(frozen=True)
class SetupCommands:
    """Runs the user's own commands in one worktree, with their logins. `install` gets no slot."""

    config: WorktreeConfig
    files: WorktreeFiles
    slot: Slot | None
    fills_caches: bool = False
    """Set only where every file is known to be landed code."""

    async def run(self, setting: Literal["install", "setup"], commands: list[str]) -> None:
        """Run commands in order, and keep what they add to git's config and hooks. Raises `SetupFailed`."""
        async with self._private_git(commands):
            for command in commands:
                if failure := await self._failure(command, strict(command)):
                    raise self._explained(setting, command, failure)
            if commands:
                await in_thread(self.files.private.keep_setup)

    async def tear_down(self, commands: list[str]) -> None:
        """Run as much of a teardown as can be done, and report what fails."""
        async with self._private_git(commands):
            for command in commands:
                if failure := await self._failure(command, command):
                    self.config.warn(f"Teardown {failure}")

    def process_spec(self) -> ProcessSpec:
        spec = self.config.process_spec(self.files, self.slot, self.files.record.base, {}, keeps_logins=True)
        if (sandbox := spec.sandbox) and (own := sandbox.own_caches):
            sandbox.fills_caches = self.fills_caches
            if self.fills_caches:
                sandbox.cache_layer = None
            # A private folder is filled once, to suit the rights of its first command.
            sandbox.own_caches = own.with_suffix(".landed" if self.fills_caches else ".unlanded")
        return spec

    def _explained(self, setting: str, command: str, failure: str) -> SetupFailed:
        spec, message = self.process_spec(), f"{setting.capitalize()} {failure}"
        advice = likely_causes(self.config, spec, failure)
        error = SetupFailed(message, advice or f"Fix `{setting}` in harness.toml.")
        if obstacle := find_obstacle(self.config, spec, command, failure):
            error = SetupBlocked(message, f"{obstacle.advice} {advice}".strip())
        error.setting, error.obstacle = setting, obstacle
        return error

    @asynccontextmanager
    async def _private_git(self, commands: list[str]) -> AsyncIterator[None]:
        """Run these commands on the private repository, as installers often write git's config and hooks."""
        if not (commands and self.files.git_dir.path.is_dir()):
            yield
            return
        try:
            await in_thread(self.files.commands_git.use_private_git)
            yield
        finally:
            await in_thread(self.files.commands_git.restore_git)

    async def _failure(self, command: str, script: str) -> str | None:
        """Run a command's script, and return a description of its failure, or None."""
        timeout = self.config.settings.check_timeout
        done = await execute(script, self.process_spec(), timeout=timeout)
        if done.status == 0:
            return None
        how = f"exit status {done.status}" if done.status else f"it ran past check_timeout, {timeout:g} s"
        return f"command `{command}` failed ({how}).\n{done.output[-4000:]}".strip()
