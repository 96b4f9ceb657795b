"""One round of the queue: the candidates that are built on one tip, and what their checks said."""

from dataclasses import dataclass, field

from harness.core.errors import GitError, HarnessError
from harness.core.events import LandingPart
from harness.core.landing import NeedsReview, QueueEntry
from harness.core.results import CheckResult, first_failure
from harness.landing.queue import Names
from harness.landing.stacking import Candidate, CandidateBuilder, Refusal
from harness.workspace.checks import Checker

Trouble = Refusal | NeedsReview | HarnessError


@dataclass
class Batch:
    """The entries of one round. A trial is some of them, stacked on the tip in their order."""

    builder: CandidateBuilder
    checker: Checker
    tip: str
    entries: dict[str, QueueEntry]
    landed_checks: list[str]
    """The checks of the landed tasks that share a run with an entry. They hold for every trial."""
    checks: dict[Names, list[CheckResult]] = field(default_factory=dict)
    _candidates: dict[Names, Candidate] = field(default_factory=dict)

    async def stack(self) -> tuple[Names, dict[str, Trouble]]:
        """Return the longest run of entries that combine, and those before it that cannot meet the tip.

        An entry that only meets trouble in one ahead of it waits for the next round, as that one may fail.
        """
        names: Names = ()
        refused: dict[str, Trouble] = {}
        for name in self.entries:
            trouble = await self._extend(names, name)
            if trouble is None:
                names += (name,)
            elif names:
                break
            else:
                refused[name] = trouble
        return names, refused

    async def test(self, names: Names) -> bool:
        """Run a trial's checks, and say whether they passed."""
        if names and names not in self._candidates and await self._extend(names[:-1], names[-1]):
            return False
        own = [command for name in names for command in self.entries[name].task.checks]
        commands = self.checker.commands(*self.landed_checks, *own)
        self.checks[names] = await self.checker.check(self.commit(names), commands, self.tip)
        return not first_failure(self.checks[names])

    def failure(self, names: Names) -> CheckResult:
        failure = first_failure(self.checks[names])
        assert failure
        return failure

    def commit(self, names: Names) -> str:
        return self._candidates[names].after if names else self.tip

    def candidates(self, names: Names) -> list[Candidate]:
        return [self._candidates[names[: index + 1]] for index in range(len(names))]

    def parts(self, names: Names) -> list[LandingPart]:
        return [
            LandingPart(
                task=one.entry.task.id,
                task_name=one.entry.name,
                checks=one.entry.task.checks,
                base=one.entry.base,
                commit=one.entry.commit,
                before=one.before,
                after=one.after,
            )
            for one in self.candidates(names)
        ]

    async def _extend(self, names: Names, name: str) -> Trouble | None:
        tip, entry = self.commit(names), self.entries[name]
        try:
            try:
                candidate = await self.builder.build(tip, entry)
            except GitError:  # `git gc` may have taken an object between two of its steps.
                candidate = await self.builder.build(tip, entry)
        except HarnessError as error:
            return error
        if not isinstance(candidate, Candidate):
            return candidate
        self._candidates[(*names, name)] = candidate
        return None
