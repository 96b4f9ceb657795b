"""Scheduling the checks of commits, a few at a time, and caching the results that pass."""

import asyncio
import math
import os
import re
import time
from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import cache, cached_property, partial

from harness.core.errors import HarnessError
from harness.core.events import Notice
from harness.core.protocols import Emit, RunChecks
from harness.core.results import CheckResult, first_failure
from harness.core.threads import end_all, in_thread
from harness.journal.store import Journal
from harness.journal.verdicts import Pass, forget_pass, store_pass, stored_pass
from harness.locks.semaphore import PrioritySemaphore
from harness.process.redaction import known
from harness.repo.repository import Repository
from harness.settings.model import Settings
from harness.worktrees.check_commands import in_trial
from harness.worktrees.check_environment import last_outside_change, reads_history, stable_environment
from harness.worktrees.records import digest
from harness.worktrees.same_failure import same_failure
from harness.worktrees.setup_files import read_includes
from harness.worktrees.turns import IN_USE, Turn, Turns

_POLL_SECONDS = 0.05
_PASS_SECONDS = 15 * 60
"""How long a pass counts for other commands, since much of what a check reads cannot be watched."""
_QUEUE_DOUBTS = 2
"""The queue expects many failures when it looks for a culprit, so it repeats only the first few alone."""
_TAKING_TURNS = (
    "failed while another check was running and passed alone, so the checks now run one at a time. "
    "It is flaky, or they share a "
    "database or a port. Give each its own with {slot} or {port} under [env], or set check_jobs = 1."
)
_SEEN_SETTINGS = {
    "install",
    "setup",
    "env",
    "keep",
    "sandbox",
    "writable",
    "readable",
    "network",
    "check_retries",
}


@dataclass
class _EarlyCheck:
    """A speculative check, started before its result was needed."""

    base: str
    passed: asyncio.Task[list[CheckResult] | None]
    asked_for: bool = False


class Checker:
    """Runs checks for one command, and caches passing results in the journal."""

    def __init__(
        self,
        repo: Repository,
        settings: Settings,
        journal: Journal,
        run: RunChecks,
        emit: Emit,
        semaphore: PrioritySemaphore,
        cluster: str | None = None,
    ) -> None:
        self._repo = repo
        self._settings = settings
        self._journal = journal
        self._run = run
        self._emit = emit
        self._semaphore = semaphore
        self._cluster = cluster
        self._environment = stable_environment()
        self._last_outside_change = cache(partial(last_outside_change, repo.root))
        self._passes: dict[str, Pass] = {}
        """Those that this command has made or accepted."""
        self._early: dict[str, _EarlyCheck] = {}
        self._turns = Turns(None if cluster else repo.state / "places" / "check-turns")
        self._failed_alone: list[CheckResult] = []
        self._confirming = asyncio.Lock()
        self._needed = 0
        """How many checks are running or waiting for a job slot, that someone waits for."""
        self._on_idle_slots: set[asyncio.Task[list[CheckResult]]] = set()

    def commands(self, *further: str) -> list[str]:
        """Return the repository's check commands followed by these, without duplicates."""
        return list(dict.fromkeys([*self._settings.checks, *map(known().resolved, further)]))

    async def check(
        self,
        commit: str,
        commands: list[str],
        base: str,
        turn: Turn | None = None,
        in_line: Callable[[], None] = lambda: None,
    ) -> list[CheckResult]:
        """Check a commit, unless a pass is cached.

        If it fails beside another check, it runs again alone. With a `turn`, the caller sees to that.
        `in_line` is called once no later check can take its job slot, unless the result was cached.
        """
        if not commands:
            return []
        key = await in_thread(self.cache_key, commit, commands)
        # The target is checked to explain a change's failure, and its pass would be taken for the change's.
        quietly = commit == base or bool(turn and turn.is_trial)
        passed = await self._reused(key, commit, commands, base, quietly=quietly)
        if key in self._early and not self._early[key].passed.done():
            in_line()
        if passed := passed or await self._passed_early(key, base):
            return passed
        self._needed += 1
        try:
            if self._on_idle_slots:
                await end_all(self._on_idle_slots)
            in_line()
            async with self._semaphore.one((int(bool(turn and turn.goes_last)), 0)):
                results = await self._run_and_cache(key, commit, commands, base, first := turn or Turn())
            if turn:
                return results
            return await self.confirm(commit, commands, base, first, results, doubts=_QUEUE_DOUBTS)
        finally:
            self._needed -= 1

    async def confirm(
        self,
        commit: str,
        commands: list[str],
        base: str,
        turn: Turn,
        results: list[CheckResult],
        doubts: float = math.inf,
    ) -> list[CheckResult]:
        """Return a run's results, or those of a run alone if another check may have made it fail.

        A shared database can cause any output. So a failure is believed only if it was seen alone before, or
        if `doubts` failures have proved real, none has proved a clash, and it names nothing that is in use.
        """
        failure = first_failure(results)
        if not (failure and turn.crowded) or failure.exit_code is None:
            return results
        if self._cluster:  # To run alone would idle every machine.
            doubts = 0
        async with self._confirming:
            likely = self._turns.one_at_a_time or IN_USE.search(failure.output)
            if not likely and len(self._failed_alone) >= doubts:
                return results
            if any(same_failure(failure, earlier) for earlier in self._failed_alone):
                return results
            results = await self.check(commit, commands, base, Turn(alone=True))
            if again := first_failure(results):
                self._failed_alone.append(again)
            if not again or again.command != failure.command:
                self.take_turns(failure.command)
            return results

    def take_turns(self, command: str | None = None) -> None:
        """Run one check at a time from now on, since one passed only when it ran alone."""
        if not self._turns.one_at_a_time:
            self._turns.one_at_a_time = True
            subject = f"The check `{command}`" if command else "A check"
            self._emit(Notice(text=f"{subject} {_TAKING_TURNS}"))

    def has_ever_passed(self) -> bool:
        """Return whether the repository's checks have passed with these settings, on any commit."""
        return stored_pass(self._journal, self._settings_key) is not None

    @cached_property
    def _settings_key(self) -> str:
        return digest(self._settings.model_dump(mode="json", include={*_SEEN_SETTINGS, "checks"}))

    async def check_when_idle(
        self, commit: str, commands: list[str], base: str, seconds: float
    ) -> list[CheckResult] | None:
        """Check a commit without delaying any other check. Return None if it runs for over `seconds`.

        It gives way as soon as another check is needed, in any command, and starts again afterwards.
        """
        key = await in_thread(self.cache_key, commit, commands)
        if passed := await self._reused(key, commit, commands, base, quietly=True):
            return passed
        while True:
            while self._needed or (slot := self._semaphore.take_spare()) is None:
                await asyncio.sleep(_POLL_SECONDS)
            running = asyncio.create_task(
                self._run_and_cache(key, commit, commands, base, Turn(is_trial=True))
            )
            self._on_idle_slots.add(running)
            deadline = time.monotonic() + seconds
            try:
                while not (running.done() or self._semaphore.in_demand()):
                    if time.monotonic() > deadline:
                        return None
                    await asyncio.wait([running], timeout=_POLL_SECONDS)
            finally:
                try:
                    await end_all([running])
                finally:
                    self._on_idle_slots.remove(running)
                    self._semaphore.release(slot)
            if not running.cancelled():
                return running.result()

    async def forget(self, commit: str, commands: list[str], base: str) -> None:
        """Take a commit's pass out of the cache, so that its checks really run the next time."""
        key = await in_thread(self.cache_key, commit, commands)
        if early := self._early.pop(key, None):
            await end_all([early.passed])
        for one in {key, _on_base(key, commit, base)}:
            self._passes.pop(one, None)
            forget_pass(self._journal, one)

    def start_early(self, key: str, commit: str, commands: list[str], base: str, *, is_trial: bool) -> None:
        """Start a speculative check, if its result is not cached and a job slot is free."""
        if key in self._early or self._recent_pass(_on_base(key, commit, base)):
            return
        if (slot := self._semaphore.take_spare()) is not None:
            passed = asyncio.create_task(self._try_early(key, commit, commands, base, Turn(is_trial)))
            passed.add_done_callback(lambda _: self._semaphore.release(slot))
            self._early[key] = _EarlyCheck(base, passed)

    async def make_room(self) -> None:
        """Cancel the latest speculative check if another check is waiting for a job slot."""
        running = [key for key, early in self._early.items() if not (early.passed.done() or early.asked_for)]
        if running and self._semaphore.in_demand():
            await end_all([self._early.pop(running[-1]).passed])

    async def end_early(self, but: Container[str]) -> None:
        """Cancel the speculative checks that nobody waits for, except those with these keys."""
        keys = [key for key, early in self._early.items() if not (key in but or early.asked_for)]
        await end_all([self._early.pop(key).passed for key in keys])

    async def _try_early(
        self, key: str, commit: str, commands: list[str], base: str, turn: Turn
    ) -> list[CheckResult] | None:
        """Run a speculative check, and return None unless it passes. A failure is run again when needed."""
        try:
            checks = await self._run_and_cache(key, commit, commands, base, turn)
        except (HarnessError, OSError):
            return None
        return None if first_failure(checks) else checks

    async def _passed_early(self, key: str, base: str) -> list[CheckResult] | None:
        """Wait for a speculative check of the same tree, and return its results if it passed.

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

    def _recent_pass(self, key: str) -> Pass | None:
        if key in self._passes:
            return self._passes[key]
        passed = stored_pass(self._journal, key)
        return passed if passed and 0 <= time.time() - passed.ended < _PASS_SECONDS else None

    async def _reused(
        self, key: str, commit: str, commands: list[str], base: str, *, quietly: bool
    ) -> list[CheckResult] | None:
        """Return the results of a pass that still counts. The user is told if another command made it."""
        if not (passed := self._recent_pass(key := _on_base(key, commit, base))):
            return None
        if key not in self._passes:
            changed = await in_thread(self._last_outside_change, (*commands, *self._settings.preparation))
            if changed > passed.started:
                return None
            self._passes[key] = passed
            when = time.strftime("%H:%M", time.localtime(passed.ended))
            text = f"The checks were not run again: the same files passed at {when}."
            if not quietly:
                self._emit(Notice(text=text, warning=False))
        return [check.model_copy(update={"remembered": True}) for check in passed.checks]

    async def _run_and_cache(
        self, key: str, commit: str, commands: list[str], base: str, turn: Turn
    ) -> list[CheckResult]:
        started, token = time.time(), in_trial.set(turn.is_trial)
        try:
            async with self._turns.take(turn):
                checks = await self._run(commit, commands, base)
        finally:
            in_trial.reset(token)
        for check in checks:
            if check.flaky:
                self._emit(Notice(text=f"The check `{check.command}` is flaky: it passed only on a retry."))
        if not first_failure(checks):
            passed = Pass(checks=checks, started=started, ended=time.time())
            for one in {key, _on_base(key, commit, base)}:
                self._passes[one] = passed
                store_pass(self._journal, one, passed)
            if set(commands) >= set(self._settings.checks):
                store_pass(self._journal, self._settings_key, Pass(checks=[]))
        return checks

    def cache_key(self, commit: str, commands: list[str]) -> str:
        """Return the cache key of a check: a hash of all its inputs except the base. Blocking.

        It has the tree and not the commit, so that a task is not checked again for its merge commit,
        unless a check reads the history.
        """
        settings = self._settings.model_dump(mode="json", include=_SEEN_SETTINGS)
        named = re.findall(r"\$\{?(\w+)", " ".join([*commands, *self._settings.preparation]))
        environment = self._environment | {name: os.environ.get(name) for name in named if name != "PWD"}
        subject = commit if reads_history(commands) else self._repo.tree(commit)
        return digest(subject, commands, settings, environment, read_includes(self._repo), self._cluster)


def _on_base(key: str, commit: str, base: str) -> str:
    # A commit is its own base only when we ask whether the target passes. Nothing lands on that answer.
    return key if commit == base else digest(key, base)
