"""Running a landing's checks while its review is still under way.

    tip  q  a  b      q is queued, and a and b are being reviewed: check tip+q+a and tip+q+a+b

Nothing is decided here. The queue builds its own tree, and finds a cached result only if the guess was right.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from harness.core.errors import HarnessError
from harness.core.landing import QueueEntry
from harness.core.threads import end_all, in_thread
from harness.landing.candidates import Candidate, CandidateBuilder
from harness.landing.lander import POLL_SECONDS, Lander
from harness.landing.late_trials import TrialRunner
from harness.worktrees.checks import Checker


@dataclass(frozen=True)
class Guess:
    """The check that the queue will run for a task, if all that is ahead of it lands."""

    name: str
    commit: str
    commands: list[str]
    base: str
    is_trial: bool = False
    """It is one of the late trials, and not the landing's own check."""


class Lookahead:
    """Predicts what will land, and checks that speculatively in job slots that no other check wants."""

    def __init__(
        self,
        builder: CandidateBuilder,
        checker: Checker,
        trials: TrialRunner,
        lander: Lander,
        tip: Callable[[], str],
    ) -> None:
        self._builder = builder
        self._checker = checker
        self._trials = trials
        self._lander = lander
        self._tip = tip
        self._expected: dict[str, QueueEntry] = {}
        self._built: dict[tuple[str, str], str | None] = {}
        """The commit that an entry makes on another, by that commit and the entry's JSON."""
        self._worker: asyncio.Task[None] | None = None

    def expect(self, entry: QueueEntry) -> None:
        """Assume that an entry will join the queue, behind those that are expected already."""
        self._expected[entry.name] = entry
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._work())

    def forget(self, name: str) -> None:
        """Stop expecting a task: it has landed, or will not as it is."""
        self._expected.pop(name, None)

    async def aclose(self) -> None:
        await end_all([self._worker] if self._worker else [])
        await self._checker.end_early(but=())

    async def _work(self) -> None:
        line: list[QueueEntry] = []
        guesses: dict[str, Guess] = {}
        with suppress(HarnessError, OSError):  # The queue meets the error too, and reports it.
            while self._expected or line:
                queued = self._lander.waiting()
                if line != (now := self._line(queued)):
                    line, guesses = now, await self._guess(now)
                    await self._checker.end_early(but=guesses)
                    continue
                await self._checker.make_room()
                for key, guess in guesses.items():
                    if guess.name not in queued:
                        self._checker.start_early(
                            key, guess.commit, guess.commands, guess.base, is_trial=guess.is_trial
                        )
                await asyncio.sleep(POLL_SECONDS)
        self._built.clear()

    def _line(self, queued: dict[str, QueueEntry]) -> list[QueueEntry]:
        """Return the likely order of landing, as far ahead as reviews can be under way."""
        if not self._expected:
            return []
        later = [entry for name, entry in self._expected.items() if name not in queued]
        return [*queued.values(), *later[: self._builder.settings.jobs]]

    async def _guess(self, line: list[QueueEntry]) -> dict[str, Guess]:
        """Stack the entries as the queue would. Return a guess for each that is ours, by its cache key."""
        guesses: dict[str, Guess] = {}
        trials: dict[str, Guess] = {}
        commit = base = await in_thread(self._tip)
        own: list[str] = []
        for entry in line:
            if not (after := await self._put_on(commit, entry)):
                continue
            before, commit, own = commit, after, [*own, *entry.task.checks]
            if entry.name in self._expected:
                commands = self._checker.commands(*self._lander.landed_checks({entry.name: entry}), *own)
                key = await in_thread(self._checker.cache_key, commit, commands)
                guesses[key] = Guess(entry.name, commit, commands, base)
                trials |= await self._guess_trials(entry, before, after, base)
        return guesses | {key: one for key, one in trials.items() if key not in guesses}

    async def _guess_trials(self, entry: QueueEntry, before: str, after: str, base: str) -> dict[str, Guess]:
        """Return a guess for each run with the target's newer tests that an entry will need."""
        task = self._lander.task_to_try(entry)
        evidence = task.attempts.current.evidence if task else None
        if not evidence or evidence.old_tests_fail:
            return {}
        return {
            await in_thread(self._checker.cache_key, one, evidence.checks): Guess(
                entry.name, one, evidence.checks, base, is_trial=True
            )
            for one in await in_thread(self._trials.newer_tests_on, evidence, before, after)
        }

    async def _put_on(self, commit: str, entry: QueueEntry) -> str | None:
        """Return the commit that would land. None if the queue would give the entry back."""
        key = (commit, entry.model_dump_json())
        if key not in self._built:
            candidate = await self._builder.build(commit, entry)
            self._built[key] = candidate.after if isinstance(candidate, Candidate) else None
        return self._built[key]
