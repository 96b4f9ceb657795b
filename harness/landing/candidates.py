"""Building the commits that would land, in memory, for one queue entry or a batch."""

import asyncio
import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from harness.core.errors import GitError, HarnessError
from harness.core.events import LandingPart
from harness.core.landing import (
    AlreadyMerged,
    Conflict,
    MergeResult,
    NeedsReview,
    QueueEntry,
    Refusal,
    Stale,
)
from harness.core.results import CheckResult, first_failure
from harness.core.threads import in_thread
from harness.landing import gate
from harness.landing.moves import CheckRun, Merged
from harness.landing.regeneration import RegenerationFailed, regenerated
from harness.landing.samples import Names
from harness.landing.strategies import commit_onto
from harness.locks.leases import lease_keys
from harness.merging.resolution import merge_with_rules
from harness.repo.diffs import marked_files
from harness.repo.repository import Repository
from harness.repo.trees import changes
from harness.settings.model import Settings
from harness.worktrees.checks import Checker
from harness.worktrees.pool import Pool

Obstacle = AlreadyMerged | Conflict | Refusal | Stale


@dataclass(frozen=True)
class Candidate:
    """An entry as it would land: the target's commits before and after it."""

    entry: QueueEntry
    merge: MergeResult
    before: str
    after: str = ""
    digest: str | None = None
    """Identifies the guesses of its merge, which a reviewer has to approve. None if it is certain."""

    def merged(self, repo: Repository) -> Merged:
        """Return what the gate has to know of its merge."""
        return Merged(self.after, _may_add_lines(repo, self.merge), self.digest)

    @property
    def part(self) -> LandingPart:
        """Return what the journal keeps of its landing."""
        entry = self.entry
        return LandingPart(
            task=entry.task.id,
            task_name=entry.name,
            checks=entry.task.checks,
            base=entry.base,
            commit=entry.commit,
            before=self.before,
            after=self.after,
        )


def stale_keys(repo: Repository, settings: Settings, base: str, work: str, tip: str) -> set[str]:
    """Return the leases under which both the work and the tip have changed something since the base."""
    if not settings.locked:
        return set()
    keys = lease_keys(settings.locked, changes(repo.git, base, work))
    return keys & lease_keys(settings.locked, changes(repo.git, base, tip)) if keys else set()


def combine(repo: Repository, settings: Settings, tip: str, entry: QueueEntry) -> Candidate | Obstacle:
    """Merge an entry with a tip in memory, without running any command or model."""
    bases = repo.merge_bases(tip, entry.commit, likely=entry.base)
    if not (left := gate.left_to_land(repo, tip, entry, bases)):
        return AlreadyMerged()
    entry = left
    if keys := stale_keys(repo, settings, entry.base, entry.commit, tip):
        return Stale(keys=sorted(keys))
    # From several bases git makes one of its own, and the change from that is not the reviewed diff.
    pinned = entry.pinned or len(bases) > 1
    merge = merge_with_rules(
        repo,
        settings,
        tip,
        entry.commit,
        entry.base,
        pinned=pinned,
        syntax_aware=entry.syntax_aware,
        may_guess=entry.review_merge,
    )
    if merge.conflicts:
        return Conflict(tip=tip, merge=merge, paths=merge.conflicts)
    scanned = (tip, merge.tree) if _may_add_lines(repo, merge) else (entry.base, entry.commit)
    return gate.conflict_markers(repo, *scanned) or Candidate(entry, merge, tip)


def _digest(merge: MergeResult) -> str | None:
    """Hash all that a reviewer is shown of a merge's guesses, apart from their line numbers."""
    shown = [(one.path, one.base, one.target, one.task, one.result) for one in merge.guesses]
    return hashlib.sha256(json.dumps(shown).encode()).hexdigest() if shown else None


def _may_add_lines(repo: Repository, merge: MergeResult) -> bool:
    """Return whether more than git's own merge was at work, which adds no line that the work lacks."""
    has_drivers = any(key.startswith("merge.") and key.endswith(".driver") for key in repo.config)
    return bool(has_drivers or merge.by_rule or merge.by_syntax or merge.regenerate)


@dataclass(frozen=True)
class CandidateBuilder:
    """Makes the commits that would land. It runs `regenerate` commands, and never an agent."""

    repo: Repository
    settings: Settings
    pool: Pool

    async def build(self, tip: str, entry: QueueEntry) -> Candidate | Obstacle | NeedsReview:
        candidate = await in_thread(combine, self.repo, self.settings, tip, entry)
        if not isinstance(candidate, Candidate):
            return candidate
        merge = candidate.merge
        digest = _digest(merge)
        if digest and gate.merge_needs_review(digest, entry.approved_merge):
            return NeedsReview(tip=tip, merge=merge, digest=digest)
        try:
            tree = await self._regenerated(tip, merge)
        except RegenerationFailed as error:
            return Conflict(tip=tip, merge=merge, paths=merge.regenerate, objection=error.message)
        after = await in_thread(commit_onto, self.repo, candidate.entry, tip, tree)
        refusal = await in_thread(gate.known_secret, self.repo, tip, after)  # Before a check can spread it.
        return refusal or replace(candidate, after=after, digest=digest)

    async def _regenerated(self, tip: str, merge: MergeResult) -> str:
        if not merge.regenerate:
            return merge.tree
        tree = await regenerated(self.repo, self.settings, self.pool, merge.tree, tip, merge.regenerate)
        # The gate would refuse them too, but no writer can fix what the command does.
        if marked := await in_thread(marked_files, self.repo.git, tip, tree):
            raise HarnessError(f"Regenerating left conflict markers in {', '.join(marked)}.")
        return tree


Trouble = Obstacle | NeedsReview | HarnessError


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
    """Each trial's latest run."""
    failures: dict[Names, CheckResult] = field(default_factory=dict)
    """Each trial's latest failure, also where it has passed since."""
    _passed: set[Names] = field(default_factory=set)
    _candidates: dict[Names, Candidate] = field(default_factory=dict)
    _building: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def stack(self) -> tuple[Names, dict[str, Trouble]]:
        """Return the longest run of entries that combine, and those before it that cannot merge with the tip.

        An entry that conflicts only with one ahead of it waits for the next round, as that one may fail.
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

    async def test(self, names: Names, in_line: Callable[[], None] = lambda: None) -> bool:
        """Run a trial's checks, and say whether they passed. One that does not combine fails unchecked."""
        if not await self._build(names):
            return False
        check = (self.commit(names), self.commands(names), self.tip)
        if any(set(names) == set(other) for other in self._passed):
            await self.checker.forget(*check)  # The queue wants a second opinion.
        self.checks[names] = await self.checker.check(*check, in_line=in_line)
        if failure := first_failure(self.checks[names]):
            self.failures[names] = failure
            return False
        self._passed.add(names)
        if names in self.failures:
            await self.checker.forget(*check)  # No later round or command may land it on this one pass.
            flaky = self.failures[names].command
            self.checks[names] = [
                one.model_copy(update={"flaky": True}) if one.command == flaky else one
                for one in self.checks[names]
            ]
        return True

    def flaky_commands(self) -> set[str]:
        """Return the checks that have both failed and passed on one tree."""
        return {failure.command for names, failure in self.failures.items() if names in self._passed}

    def commands(self, names: Names) -> list[str]:
        own = [command for name in names for command in self.entries[name].task.checks]
        return self.checker.commands(*self.landed_checks, *own)

    def check_run(self, names: Names) -> CheckRun:
        return CheckRun(self.commit(names), self.commands(names), self.checks[names])

    def fails_on(self, names: Names) -> str:
        """Return the earliest commit on which a failed trial's last entry is known to break that check."""
        command = self.failures[names].command
        for size in range(len(names)):
            under, trial = names[:size], (*names[:size], names[-1])
            failure = first_failure(self.checks.get(trial, []))
            if under in self._passed and failure and failure.command == command:
                return self.commit(under)
        return self.commit(names[:-1])

    def commit(self, names: Names) -> str:
        return self._candidates[names].after if names else self.tip

    def candidates(self, names: Names) -> list[Candidate]:
        return [self._candidates[names[: index + 1]] for index in range(len(names))]

    async def _build(self, names: Names) -> bool:
        """Make the commits that a trial still lacks, and say whether its entries combine."""
        async with self._building:  # Trials that begin alike must share those commits.
            for index, name in enumerate(names):
                if names[: index + 1] not in self._candidates and await self._extend(names[:index], name):
                    return False
        return True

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
