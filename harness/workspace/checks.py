"""Running the checks in a worktree."""

from collections.abc import Sequence

from harness.core.results import CheckResult
from harness.core.site import Site
from harness.core.threads import in_thread
from harness.process.children import execute
from harness.settings.model import Settings
from harness.workspace.hints import likely_causes
from harness.workspace.worktree import Worktree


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
