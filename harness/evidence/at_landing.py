"""The evidence that can be gathered only as a change lands, because others have changed the tests meanwhile.

    They weakened tests: a branch that was never checked alone is tried with the tests of its base.
    They added tests: a change that could switch those off is tried without its own edits to test files.

Where neither has happened, nothing runs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from harness.core.evidence import Evidence
from harness.core.results import first_failure
from harness.core.threads import gather_or_cancel, in_thread
from harness.core.usual_tests import is_test
from harness.evidence.trees import SortedChange
from harness.evidence.trials import Trials
from harness.journal.task_state import TaskState
from harness.repo.repository import Repository
from harness.repo.trees import changes
from harness.settings.model import Settings
from harness.worktrees.checks import Checker


@dataclass(frozen=True)
class _Question:
    """Whether a change passes the tests of its base."""

    name: str
    evidence: Evidence
    """What the task's evidence becomes if it does not, apart from the failure itself."""
    change: SortedChange
    control: str
    """A failure that this commit shares does not count."""


@dataclass(frozen=True)
class LandingTrials:
    """Finds out which further runs of the checks a landing needs, and makes them."""

    repo: Repository
    settings: Settings
    checker: Checker

    async def failures(self, placed: Sequence[tuple[TaskState, str, str]], final: str) -> dict[str, Evidence]:
        """Return the new evidence of each task that fails, by its name.

        Each task comes with the target's commits before and after it. `final` is where the target ends up.
        """
        questions = await in_thread(lambda: list(self._questions(placed, final)))
        answers = await gather_or_cancel(map(self._ask, questions))
        return {one.name: found for one, found in zip(questions, answers, strict=True) if found}

    def newer_tests_on(self, evidence: Evidence, before: str, after: str) -> list[str]:
        """Return the commits on which the target's newer tests will be run. Blocking."""
        change = self._with_newer_tests(evidence, before, after)
        return change.with_old_tests() if change else []

    def _questions(self, placed: Sequence[tuple[TaskState, str, str]], final: str) -> Iterator[_Question]:
        @cache
        def weakened_since(base: str, *commands: str) -> list[str]:
            return SortedChange(self.repo, self.settings, commands, base, final).weakened_tests

        for task, before, after in placed:
            evidence = task.attempts.current.evidence
            if not (evidence and evidence.checks) or evidence.old_tests_fail:
                continue
            if not _met_its_tests(evidence) and (weakened := weakened_since(evidence.base, *evidence.checks)):
                told = evidence.model_copy(update={"weakened_by_others": weakened})
                yield _Question(task.name, told, self._change(evidence), evidence.base)
            if change := self._with_newer_tests(evidence, before, after):
                yield _Question(task.name, evidence, change, after)

    def _with_newer_tests(self, evidence: Evidence, before: str, after: str) -> SortedChange | None:
        """Return a change as it lands, if it may switch off tests that the target has gained or changed."""
        if not (evidence.tests_changed or evidence.tests_added):
            return None
        since = changes(self.repo.git, evidence.base, before)
        if not any(is_test(path, self.settings.tests) for path in since):
            return None
        change = replace(self._change(evidence), base=before, commit=after)
        return change if change.affects_other_tests else None

    def _change(self, evidence: Evidence) -> SortedChange:
        return SortedChange(self.repo, self.settings, evidence.checks, evidence.base, evidence.commit)

    async def _ask(self, question: _Question) -> Evidence | None:
        trials = Trials(self.checker, question.change, control=question.control)
        found = await trials.run_old_tests()
        if trials.clashed:
            self.checker.take_turns()
        return question.evidence.model_copy(update={"old_tests": found}) if found.passed is False else None


def _met_its_tests(evidence: Evidence) -> bool:
    """Return whether the change has been run with its base's tests already."""
    return bool(evidence.tests_changed or (evidence.own_checks and not first_failure(evidence.own_checks)))
