"""Running the checks on a change, and beside that on the change with the old tests and on the old code."""

import asyncio
import posixpath
import re
import time
from dataclasses import dataclass

from harness.agent.output import clip
from harness.core.errors import HarnessError, MachineError
from harness.core.evidence import Evidence, Trial, Untested
from harness.core.results import CheckResult, first_failure
from harness.core.threads import end_all, in_thread
from harness.core.wording import format_names, uncoloured
from harness.evidence.trees import SortedChange
from harness.worktrees.checks import Checker
from harness.worktrees.same_failure import same_failure
from harness.worktrees.turns import IN_USE, Turn

OUTPUT_BYTES = 4000
SPARE_SECONDS = 15
"""How much longer than twice the other runs a check may take on old code, where it could hang."""
SETUP_SECONDS = 120
"""Added to that where a worktree may have to be set up first."""
_NEEDS_MORE_TESTS = re.compile(
    r"no tests? (ran|found|files found|were (run|found))|Ran 0 tests|Start directory is not importable"
    r"|coverage.*(threshold|not reached|fail-under)",
    re.IGNORECASE,
)
_A_TEST_FAILED = re.compile(
    r"\b[1-9]\d* (failed|failing|errors?)\b|^(FAILED|--- FAIL|not ok)\b", re.MULTILINE
)


def time_limit(change: SortedChange, seconds: float) -> float:
    """Return how long the checks may run on old code, if they take this long on the change."""
    return 2 * seconds + SPARE_SECONDS + (SETUP_SECONDS if change.settings.preparation else 0)


def unmeasured(change: SortedChange, why: str = "") -> Evidence:
    """Return the evidence before any check. `why` is said of each trial that is needed. Blocking."""
    why = why if change.commands else "there are no checks"
    old = Trial(needed=False, why_not="it changes no test file")
    new = Trial(needed=False, why_not="it does not bring both tests and other code")
    if change.inline_tests:
        old = new = _inside_source(change)
    return Evidence(
        commit=change.commit,
        base=change.base,
        checks=list(change.commands),
        tests_changed=change.tests_changed,
        tests_added=change.tests_added,
        old_tests=Trial(why_not=why) if change.tests else old,
        new_tests=Trial(why_not=why) if change.brings_tests else new,
        untested=Untested(why_not="that is done only for a change that waits for a person"),
    )


def _inside_source(change: SortedChange) -> Trial:
    return Trial(why_not=f"its tests are inside source files: {format_names(change.inline_tests, 3)}")


@dataclass(frozen=True)
class _Run:
    """The checks on one commit."""

    commit: str
    turn: Turn
    results: asyncio.Task[list[CheckResult]]

    @property
    def seconds(self) -> float:
        """How long it took, or once took if it was cached."""
        done = self.results.done() and not self.results.cancelled() and not self.results.exception()
        return sum(check.seconds for check in self.results.result()) if done else 0


class Trials:
    """The runs of the checks for one commit. They take job slots in turn, the change's own check first."""

    def __init__(self, checker: Checker, change: SortedChange, control: str | None = None) -> None:
        """`control` is given at a landing. A failure that this commit shares then does not count."""
        self._checker, self._change, self._control = checker, change, control
        self._commands = list(change.commands)
        self._runs: list[_Run] = []
        self.clashed = False
        """A check failed beside another run of itself, and passed alone."""

    async def run(self, *, with_own: bool) -> tuple[list[CheckResult], Evidence]:
        """Return the change's own results, if they are asked for, and the evidence."""
        try:
            return await self._run(with_own)
        finally:
            await self._end_runs()

    async def run_old_tests(self) -> Trial:
        """Run only the base's tests on the change, even if it leaves those as they are."""
        change = self._change
        try:
            commits = await in_thread(change.with_old_tests) or [change.commit]
            await in_thread(lambda: change.inline_tests)  # Read here, so that judging does not block.
            return await self._old_tests([self._start(commit) for commit in commits])
        finally:
            await self._end_runs()

    async def _run(self, with_own: bool) -> tuple[list[CheckResult], Evidence]:
        change = self._change
        evidence = await in_thread(unmeasured, change, "the change fails its own checks")
        if not (change.tests and change.commands):
            asked = (change.commit, self._commands if with_own else [], change.base, Turn())
            return await self._checker.confirm(*asked, await self._checker.check(*asked)), evidence
        own = self._start(change.commit) if with_own else None
        old = [self._start(commit) for commit in await in_thread(change.with_old_tests)]
        new = self._start(await in_thread(change.with_old_code)) if change.brings_tests else None
        results = await own.results if own else []
        if own and first_failure(results):
            await self._end_runs()
            results = await self._checker.confirm(own.commit, self._commands, change.base, own.turn, results)
            if first_failure(results):
                return results, evidence
            self.clashed = True
        if not self.clashed:
            await asyncio.gather(*(one.results for one in old), return_exceptions=True)
            if new:
                await self._bounded(new)
        evidence.old_tests = await self._old_tests(old)
        if new:
            evidence.new_tests = await self._new_tests(new)
        return results, evidence

    async def _old_tests(self, runs: list[_Run]) -> Trial:
        """Judge the runs with the base's tests."""
        change = self._change
        if not runs:
            return Trial(needed=False, why_not="it only adds test files that the checks name")
        failed: list[Trial] = []
        unknown = _inside_source(change) if change.inline_tests else None
        for run in runs:
            commands = self._commands
            # The runner stops at a failure. A linter's must not hide what the tests would say.
            while commands and (failure := await self._failure(run, commands)):
                if failure.command not in commands:
                    unknown = _setup_failed(failure)
                    break
                if not change.tests_changed and _only_needs_more_tests(failure):
                    unknown = Trial(why_not=f"`{failure.command}` cannot pass without the added tests")
                elif not await self._is_shared(failure, commands):
                    failed.append(_trial(failure))
                if failure.command == commands[-1] or failure.exit_code is None:
                    break
                commands = [one for one in commands if one != failure.command]
                run = self._start(run.commit, commands)
            if failed:
                break
        if not failed:
            return unknown or Trial(passed=True)
        return failed[0].model_copy(update={"also_failed": failed[1:]})

    async def _is_shared(self, failure: CheckResult, commands: list[str]) -> bool:
        """Return whether the control commit fails a check in the same way."""
        if not self._control:
            return False
        while other := await self._failure(self._start(self._control, commands), commands):
            if other.command not in commands[: commands.index(failure.command)]:
                return same_failure(failure, other)
            commands = [one for one in commands if one != other.command]
        return False

    async def _failure(self, run: _Run, commands: list[str]) -> CheckResult | None:
        """Return a run's failure. If another run may have caused it, it must happen alone too."""
        try:
            if self.clashed and run.results.cancelled():
                run = self._start(run.commit, commands, alone=True)
            results = await run.results
            if self._may_have_clashed(run, results):
                results = await self._start(run.commit, commands, alone=True).results
                self.clashed = self.clashed or not first_failure(results)
        except MachineError as error:  # Tests that cannot run here have not been shown to pass.
            named = (one for one in (*commands, "install", "setup") if f"`{one}`" in error.message)
            command = next(named, None)
            if command is None:  # The machine itself failed, so the task stops and can be resumed.
                raise
            return CheckResult(command=command, passed=False, exit_code=1, output=str(error))
        return first_failure(results)

    async def _new_tests(self, run: _Run) -> Trial:
        """Judge the run on the old code."""
        try:
            found = None if run.results.cancelled() else first_failure(run.results.result())
            disturbed = found and run.turn.crowded and (self.clashed or IN_USE.search(found.output))
            if disturbed or (self.clashed and run.results.cancelled()):
                await self._bounded(run := self._start(run.commit, alone=True))
            failure = None if run.results.cancelled() else first_failure(run.results.result())
        except (HarnessError, OSError) as error:
            return Trial(why_not="the checks cannot run on the old code", output=_quoted(str(error)))
        if run.results.cancelled() or (failure and failure.exit_code is None):
            return Trial(why_not="the checks did not finish on the old code")
        if failure:
            return _trial(failure) if failure.command in self._commands else _setup_failed(failure)
        return _inside_source(self._change) if self._change.inline_tests else Trial(passed=True)

    async def _bounded(self, run: _Run) -> None:
        """Wait for a run, and cancel it once it has taken much longer than the others."""
        await run.turn.started.wait()
        limit = time_limit(self._change, max(one.seconds for one in self._runs))
        left = limit - (time.monotonic() - run.turn.start if run.turn.start else 0)
        await asyncio.wait([run.results], timeout=max(left, 0))
        await end_all([run.results])

    def _may_have_clashed(self, run: _Run, results: list[CheckResult]) -> bool:
        """Return whether a run may have failed only because another ran at the same time.

        A failure that names one of the changed files is taken for real, unless it says what was in use.
        """
        if not (failure := first_failure(results)) or not run.turn.crowded:
            return False
        if self.clashed or IN_USE.search(failure.output):
            return True
        names = (posixpath.basename(path) for path in self._change.changes)
        return failure.exit_code is not None and not any(name in failure.output for name in names)

    def _start(self, commit: str, commands: list[str] | None = None, *, alone: bool = False) -> _Run:
        at_landing, earlier = self._control is not None, self._runs[-1:]
        turn = Turn(is_trial=at_landing or commit != self._change.commit, alone=alone, goes_last=at_landing)

        async def check() -> list[CheckResult]:
            for before in earlier:
                await before.turn.started.wait()
            return await self._checker.check(commit, commands or self._commands, self._change.base, turn)

        self._runs.append(run := _Run(commit, turn, asyncio.create_task(check())))
        run.results.add_done_callback(lambda _: turn.started.set())  # A cached result needs no turn.
        return run

    async def _end_runs(self) -> None:
        await end_all(run.results for run in self._runs)


def _quoted(output: str) -> str:
    """Return the start of an output, which has the first failures, and its end, which has the totals."""
    return clip(uncoloured(output), OUTPUT_BYTES)


def _trial(failure: CheckResult) -> Trial:
    return Trial(passed=False, command=failure.command, output=_quoted(failure.output))


def _setup_failed(failure: CheckResult) -> Trial:
    return Trial(why_not="`install` or `setup` fails on that tree", output=_quoted(failure.output))


def _only_needs_more_tests(failure: CheckResult) -> bool:
    """Return whether a check failed for having no tests or too little coverage, and no test failed."""
    output = uncoloured(failure.output)
    return bool(_NEEDS_MORE_TESTS.search(output)) and not _A_TEST_FAILED.search(output)
