"""Checking a commit: in a fresh worktree, a few at a time, and never a tree that has passed before."""

import asyncio
import hashlib
import json
from collections.abc import Sequence

from harness.core.events import Notice
from harness.core.protocols import Emit, RunChecks
from harness.core.results import CheckResult, first_failure
from harness.core.site import Site
from harness.core.threads import in_thread
from harness.journal.store import Journal
from harness.journal.verdicts import record_pass, remembered_pass
from harness.process.children import execute
from harness.repo.repository import Repository
from harness.settings.model import Settings
from harness.workspace.hints import likely_causes
from harness.workspace.pool import Pool
from harness.workspace.setup import SetupFailed
from harness.workspace.worktree import Worktree


class Checker:
    def __init__(
        self, repo: Repository, settings: Settings, journal: Journal, run: RunChecks, emit: Emit
    ) -> None:
        self._repo = repo
        self._settings = settings
        self._journal = journal
        self._run = run
        self._emit = emit
        self._room = asyncio.Semaphore(settings.checks_at_once)

    def commands(self, *further: str) -> list[str]:
        """The repository's checks, then these."""
        return list(dict.fromkeys([*self._settings.checks, *further]))

    async def check(self, commit: str, commands: list[str], base: str) -> list[CheckResult]:
        if not commands:
            return []
        tree = await in_thread(self._repo.tree, commit)
        conditions = [tree, commands, self._settings.setup, self._settings.env]
        key = hashlib.sha256(json.dumps(conditions).encode()).hexdigest()
        if passed := remembered_pass(self._journal, key):
            return passed
        async with self._room:
            checks = await self._run(commit, commands, base)
        for check in checks:
            if check.flaky:
                self._emit(Notice(text=f"The check `{check.command}` is flaky: it passed only on a retry."))
        if not first_failure(checks):
            record_pass(self._journal, key, checks)
        return checks


async def check_here(
    pool: Pool, settings: Settings, commit: str, commands: list[str], base: str
) -> list[CheckResult]:
    """A setup that fails counts as a failed check, since the change may be what broke it."""
    try:
        async with pool.throwaway(commit) as worktree:
            return await run_checks(worktree, commands, base, settings)
    except SetupFailed as error:
        return [CheckResult(command="setup", passed=False, exit_code=1, output=error.message)]


async def run_checks(
    worktree: Worktree, commands: Sequence[str], base: str, settings: Settings
) -> list[CheckResult]:
    """In order, up to the first that fails."""
    if not commands:
        return []
    site = worktree.site(base, **await worktree.config.imports.redirect(worktree.site(base), commands))
    results = []
    for command in commands:
        results.append(result := await _check(command, site, settings))
        if not result.passed:
            if advice := await in_thread(likely_causes, worktree.config, worktree.path, result.output):
                worktree.config.warn(f"The check `{command}` failed. {advice}")
            break
    return results


async def _check(command: str, site: Site, settings: Settings) -> CheckResult:
    runs = []
    for _ in range(1 + settings.check_retries):
        runs.append(done := await execute(command, site, timeout=settings.check_timeout))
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
