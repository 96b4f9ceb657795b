"""Checking a commit: in a fresh worktree, a few at a time, and never a tree that has passed before."""

import asyncio
import os
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass

from harness.core.errors import HarnessError, MachineError
from harness.core.events import Notice
from harness.core.process_spec import ProcessSpec
from harness.core.protocols import Emit, RunChecks
from harness.core.results import CheckResult, first_failure
from harness.core.threads import end_all, in_thread
from harness.journal.store import Journal
from harness.journal.verdicts import record_pass, remembered_pass
from harness.locks.places import Places
from harness.process.children import execute
from harness.process.redaction import known
from harness.process.strict import strict
from harness.repo.repository import Repository
from harness.settings.model import Settings
from harness.worktrees.hints import Obstacle, find_obstacle, likely_causes
from harness.worktrees.lasting import lasting_variables, outside_scripts
from harness.worktrees.pool import Pool
from harness.worktrees.records import digest
from harness.worktrees.redirects import BUILD_VARIABLE
from harness.worktrees.setup import SetupFailed
from harness.worktrees.setup_files import read_includes
from harness.worktrees.worktree import Worktree

_SHOWN_LINES = 8
_SEEN_SETTINGS = {"setup", "env", "keep", "sandbox", "writable", "readable", "network", "check_retries"}


@dataclass
class _EarlyCheck:
    """A check that was started before anyone asked for it."""

    base: str
    passed: asyncio.Task[list[CheckResult] | None]
    asked_for: bool = False


class Checker:
    """Checks commits for one command, and remembers each pass in the journal."""

    def __init__(
        self,
        repo: Repository,
        settings: Settings,
        journal: Journal,
        run: RunChecks,
        emit: Emit,
        places: Places,
        cluster: str | None = None,
    ) -> None:
        self._repo = repo
        self._settings = settings
        self._journal = journal
        self._run = run
        self._emit = emit
        self._places = places
        self._cluster = cluster
        self._variables = lasting_variables()
        self._early: dict[str, _EarlyCheck] = {}

    def commands(self, *further: str) -> list[str]:
        """The repository's checks, then these."""
        return list(dict.fromkeys([*self._settings.checks, *map(known().resolved, further)]))

    async def check(self, commit: str, commands: list[str], base: str) -> list[CheckResult]:
        if not commands:
            return []
        key = await in_thread(self.pass_key, commit, commands)
        if passed := self._remembered(key, commit, base) or await self._passed_early(key, base):
            return passed
        async with self._places.one():
            return await self._run_and_remember(key, commit, commands, base)

    def start_early(self, key: str, commit: str, commands: list[str], base: str) -> None:
        """Start a check that may be asked for later, if its result is not known and a place is spare."""
        if key in self._early or self._remembered(key, commit, base):
            return
        if (place := self._places.take_spare()) is not None:
            passed = asyncio.create_task(self._try_early(key, commit, commands, base))
            passed.add_done_callback(lambda _: self._places.release(place))
            self._early[key] = _EarlyCheck(base, passed)

    async def make_room(self) -> None:
        """End the latest early check if another check waits for its place."""
        running = [key for key, early in self._early.items() if not (early.passed.done() or early.asked_for)]
        if running and self._places.in_demand():
            await end_all([self._early.pop(running[-1]).passed])

    async def end_early(self, but: Container[str]) -> None:
        """End the early checks that nobody waits for, except those with these keys."""
        keys = [key for key, early in self._early.items() if not (key in but or early.asked_for)]
        await end_all([self._early.pop(key).passed for key in keys])

    async def _try_early(
        self, key: str, commit: str, commands: list[str], base: str
    ) -> list[CheckResult] | None:
        """Only a pass counts. Whoever asks runs a failed check again, and meets any error then."""
        try:
            checks = await self._run_and_remember(key, commit, commands, base)
        except (HarnessError, OSError):
            return None
        return None if first_failure(checks) else checks

    async def _passed_early(self, key: str, base: str) -> list[CheckResult] | None:
        """Wait for an early check of the same tree.

        Its base may be an earlier tip, since it was then checked as one batch with what has landed since.
        """
        if not (early := self._early.get(key)):
            return None
        early.asked_for = True
        try:
            if early.base != base and not await in_thread(self._repo.contains, base, early.base):
                return None
            await asyncio.wait([early.passed])
        finally:
            early.asked_for = False
        return None if early.passed.cancelled() else early.passed.result()

    def _remembered(self, key: str, commit: str, base: str) -> list[CheckResult] | None:
        # A commit is its own base only when we ask whether the target is green. Nothing lands on that answer.
        return remembered_pass(self._journal, key if commit == base else digest(key, base))

    async def _run_and_remember(
        self, key: str, commit: str, commands: list[str], base: str
    ) -> list[CheckResult]:
        checks = await self._run(commit, commands, base)
        for check in checks:
            if check.flaky:
                self._emit(Notice(text=f"The check `{check.command}` is flaky: it passed only on a retry."))
        if not first_failure(checks):
            record_pass(self._journal, key, checks)
            if commit != base:
                record_pass(self._journal, digest(key, base), checks)
        return checks

    def pass_key(self, commit: str, commands: list[str]) -> str:
        """Return a digest of all that we give a check, apart from the base. Blocking.

        It has the tree and not the commit, so that a task is not checked again for its merge commit.
        """
        settings = self._settings.model_dump(mode="json", include=_SEEN_SETTINGS)
        named = re.findall(r"\$\{?(\w+)", " ".join([*commands, *self._settings.setup]))
        variables = self._variables | {name: os.environ.get(name) for name in named if name != "PWD"}
        variables |= outside_scripts([*commands, *self._settings.setup])
        return digest(
            self._repo.tree(commit), commands, settings, variables, read_includes(self._repo), self._cluster
        )


async def check_here(
    pool: Pool, settings: Settings, commit: str, commands: list[str], base: str
) -> list[CheckResult]:
    """Check a commit on this machine.

    Raises `MachineError` for a failure that an `Obstacle`, such as the sandbox or the network, caused.
    The base tells which it is: what stops the checks there too is not the change's doing.
    """
    results, obstacle = await _try_commit(pool, settings, commit, commands, base)
    if not obstacle:
        return results
    if commit != base:
        on_base, same = await _try_commit(pool, settings, base, commands[: len(results)], base)
        if same != obstacle and not (obstacle.plain and first_failure(on_base)):
            return results
    tail = "\n".join(results[-1].output.strip().split("\n")[-_SHOWN_LINES:])
    raise MachineError(
        f"`{results[-1].command}` cannot pass here, with or without the change: {obstacle.cause}. "
        f"{obstacle.hint}",
        tail,
    )


async def _try_commit(
    pool: Pool, settings: Settings, commit: str, commands: list[str], base: str
) -> tuple[list[CheckResult], Obstacle | None]:
    """A setup that fails counts as a failed check, since the change may be what broke it."""
    try:
        async with pool.throwaway(commit) as worktree:
            results = await run_checks(worktree, commands, base, settings)
            if not (failure := first_failure(results)):
                return results, None
            return results, find_obstacle(
                worktree.config, worktree.site(base), failure.command, failure.output
            )
    except SetupFailed as error:
        return [CheckResult(command="setup", passed=False, exit_code=1, output=error.message)], error.obstacle


async def run_checks(
    worktree: Worktree, commands: Sequence[str], base: str, settings: Settings
) -> list[CheckResult]:
    """In order, up to the first that fails."""
    if not commands:
        return []
    site = worktree.site(base)
    if imports := await worktree.config.imports.redirect(site, commands):
        site = worktree.site(base, **imports)
    _warn_of_shared_files(worktree)
    results = []
    for command in commands:
        result = await _check(worktree.config.redirects.command(command, worktree.path), site, settings)
        results.append(result.model_copy(update={"command": command}))
        if not result.passed:
            if advice := await in_thread(likely_causes, worktree.config, site, result.output):
                worktree.config.warn(f"The check `{command}` failed. {advice}")
            break
    return results


def _warn_of_shared_files(worktree: Worktree) -> None:
    """Say where the user's own settings lead a check out of its worktree. Those are not overruled."""
    config = worktree.config
    for name, value in config.settings.env.items():
        if BUILD_VARIABLE.fullmatch(name) and os.path.isabs(value) and "{slot}" not in value:
            config.warn(
                f"All worktrees share {name}, so a check may pass on another's build. "
                "Give [env] a relative path for it, or one with {slot}."
            )


async def _check(command: str, site: ProcessSpec, settings: Settings) -> CheckResult:
    runs = []
    for _ in range(1 + settings.check_retries):
        runs.append(done := await execute(strict(command), site, timeout=settings.check_timeout))
        if done.status == 0:
            break
    late = f"\nStopped after check_timeout, {settings.check_timeout:g} s." if done.status is None else ""
    return CheckResult(
        command=command,
        passed=done.status == 0,
        exit_code=done.status,
        output=done.output + late,
        seconds=sum(run.seconds for run in runs),
        flaky=done.status == 0 and len(runs) > 1,
    )
