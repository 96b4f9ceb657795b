"""Running check commands in a worktree on this machine, and telling whether the machine made them fail."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from contextvars import ContextVar

from harness.core.errors import MachineError
from harness.core.patterns import matches
from harness.core.process_spec import Checkout, ProcessSpec, Sandbox
from harness.core.results import CheckResult, first_failure
from harness.core.threads import in_thread
from harness.core.wording import format_names
from harness.process.children import execute
from harness.process.logins import allowed_paths
from harness.process.strict import strict
from harness.settings.model import Settings
from harness.worktrees.config import WorktreeConfig
from harness.worktrees.hints import Obstacle, find_obstacle, likely_causes
from harness.worktrees.ignored_kinds import CACHES, is_build
from harness.worktrees.pool import Pool
from harness.worktrees.redirects import BUILD_VARIABLE
from harness.worktrees.setup import SetupFailed
from harness.worktrees.tracked_files import TrackedFiles, tracked_files
from harness.worktrees.worktree import Worktree

_SHOWN_LINES = 8
in_trial: ContextVar[bool] = ContextVar("in_trial", default=False)
"""The tree was made up to gather evidence, so the user gets no advice when it fails."""


async def check_here(
    pool: Pool, settings: Settings, commit: str, commands: list[str], base: str
) -> list[CheckResult]:
    """Check a commit on this machine.

    Raises `MachineError` for a failure that an `Obstacle`, such as the sandbox or the network, caused. To
    tell, the checks are also run on the base: if they fail there too, the change is not the cause.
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
    """Run the checks in a fresh worktree. A failed setup is a failed check, as the change may cause it."""
    try:
        async with pool.throwaway(commit) as worktree:
            results = await run_checks(worktree, commands, base, settings)
            if not (failure := first_failure(results)):
                return results, None
            return results, find_obstacle(
                worktree.config, worktree.process_spec(base), failure.command, failure.output
            )
    except SetupFailed as error:
        failure = CheckResult(command=error.setting, passed=False, exit_code=1, output=error.message)
        return [failure], error.obstacle


async def run_checks(
    worktree: Worktree, commands: Sequence[str], base: str, settings: Settings, *, advise: bool = True
) -> list[CheckResult]:
    """Run check commands in order, and stop at the first that fails. `advise` warns of its likely causes."""
    if not commands:
        return []
    spec = worktree.process_spec(base)
    if imports := await worktree.config.imports.redirect(spec, commands):
        spec = worktree.process_spec(base, **imports)
    if spec.sandbox:
        await in_thread(keep_from_checkouts, spec.sandbox, worktree.config)
    _warn_of_shared_files(worktree)
    results: list[CheckResult] = []
    with ExitStack() as stack:
        tracked = None
        if len(commands) > 1 or settings.check_retries:
            tracked = await in_thread(lambda: stack.enter_context(tracked_files(worktree.files, base)))
        for command in commands:
            if tracked and results:
                await _undo_edits(worktree, tracked, results[-1].command)
            results.append(result := await _check(worktree, command, spec, settings, tracked))
            if not result.passed:
                break
    failure = first_failure(results) if advise and not in_trial.get() else None
    if failure and (advice := await in_thread(likely_causes, worktree.config, spec, failure.output)):
        worktree.config.warn(f"The check `{failure.command}` failed. {advice}")
    return results


async def _undo_edits(worktree: Worktree, tracked: TrackedFiles, command: str) -> None:
    """Undo what a check did to the tracked files, and warn of it."""
    if (paths := await in_thread(tracked.restore)) and not in_trial.get():
        worktree.config.warn(
            f"The check `{command}` changed {format_names(paths, 5)}. That does not land, so it was undone "
            "before the next check. To keep such fixes, make them in a pre-commit hook."
        )


def keep_from_checkouts(sandbox: Sandbox, config: WorktreeConfig) -> None:
    """Have a sandbox keep its commands from the source and the builds in the user's checkouts. Blocking."""
    named = " ".join([*allowed_paths(sandbox), *config.settings.env.values()])
    for root, untracked in config.redirects.untracked.items():
        wanted = [
            path.rstrip("/")
            for path in untracked
            if ("/" not in path[:-1] or not matches(CACHES, path))
            and (not is_build(root, path) or str(root / path) in named)
        ]
        sandbox.checkouts.append(Checkout(root=root, untracked=[".git", *wanted]))
        sandbox.protected.append(root)


def _warn_of_shared_files(worktree: Worktree) -> None:
    """Warn if `[env]` makes all worktrees share one build folder. The setting still applies."""
    config = worktree.config
    for name, value in config.settings.env.items():
        if BUILD_VARIABLE.fullmatch(name) and os.path.isabs(value) and "{slot}" not in value:
            config.warn(
                f"All worktrees share {name}, so a check may pass on another worktree's build. "
                "Give [env] a relative path for it, or one with {slot}."
            )


async def _check(
    worktree: Worktree, command: str, spec: ProcessSpec, settings: Settings, tracked: TrackedFiles | None
) -> CheckResult:
    script = strict(worktree.config.redirects.command(command, worktree.path))
    runs = []
    for retry in range(1 + settings.check_retries):
        if tracked and retry:
            await _undo_edits(worktree, tracked, command)
        runs.append(done := await execute(script, spec, timeout=settings.check_timeout))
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
