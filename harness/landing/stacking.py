"""Putting one piece of approved work on top of a tip, in memory."""

import hashlib
from dataclasses import dataclass, replace

from harness.core.errors import HarnessError
from harness.core.landing import (
    AlreadyMerged,
    Conflict,
    HasMarkers,
    MergeResult,
    NeedsReview,
    QueueEntry,
    Stale,
)
from harness.core.threads import in_thread
from harness.landing.ladder import merge_with_rules
from harness.landing.regeneration import RegenerationFailed, regenerated
from harness.landing.strategies import commit_onto
from harness.locks.keys import lease_keys
from harness.repo.diffs import marked_files
from harness.repo.repository import Repository
from harness.repo.trees import changes, merge_commits
from harness.settings.model import Settings
from harness.workspace.pool import Pool

Refusal = AlreadyMerged | Conflict | HasMarkers | Stale


@dataclass(frozen=True)
class Candidate:
    """An entry as it would land: the target's commits before and after it."""

    entry: QueueEntry
    merge: MergeResult
    before: str
    after: str = ""


def stale_keys(repo: Repository, settings: Settings, base: str, work: str, tip: str) -> set[str]:
    """Return the leases under which both the work and the tip have changed something since the base."""
    if not settings.locked:
        return set()
    keys = lease_keys(settings.locked, changes(repo.git, base, work))
    return keys & lease_keys(settings.locked, changes(repo.git, base, tip)) if keys else set()


def missing_paths(repo: Repository, tip: str, base: str, work: str) -> list[str]:
    """Return the paths in which the tip lacks a change by content, whatever its history says.

    Lines that were changed again since do not count: what stands there was made from the change.
    """
    merged = merge_commits(repo, tip, work, base)
    return [path for path in changes(repo.git, tip, merged.tree) if path not in merged.conflicts]


def combine(repo: Repository, settings: Settings, tip: str, entry: QueueEntry) -> Candidate | Refusal:
    """Find how an entry meets a tip, as far as no command or model is needed to tell."""
    bases = (repo.git.maybe("merge-base", "--all", tip, entry.commit) or "").split()
    shared = entry.base if entry.base in bases else next(iter(bases), None)
    if entry.pinned or not (shared and repo.contains(shared, entry.base)):
        # What it was built on is not in the tip: squashed, rebased or dropped. That must not come along.
        entry = entry.model_copy(update={"pinned": True})
    elif shared == entry.commit and missing_paths(repo, tip, entry.base, entry.commit):
        entry = entry.model_copy(update={"pinned": True})
    else:
        entry = entry.model_copy(update={"base": shared})
    if entry.base == entry.commit:
        return AlreadyMerged()
    if keys := stale_keys(repo, settings, entry.base, entry.commit, tip):
        return Stale(keys=sorted(keys))
    # From several bases git makes one of its own, and the change from that is not the reviewed diff.
    pinned = entry.pinned or len(bases) > 1
    merge = merge_with_rules(repo, settings, tip, entry.commit, entry.base, pinned=pinned, finer=entry.finer)
    if merge.conflicts:
        return Conflict(tip=tip, merge=merge, paths=merge.conflicts)
    if marked := marked_files(repo.git, tip, merge.tree):
        return HasMarkers(paths=marked)
    return Candidate(entry, merge, tip)


@dataclass(frozen=True)
class CandidateBuilder:
    """Makes the commits that would land. It runs `regenerate` commands, and never an agent."""

    repo: Repository
    settings: Settings
    pool: Pool

    async def build(self, tip: str, entry: QueueEntry) -> Candidate | Refusal | NeedsReview:
        candidate = await in_thread(combine, self.repo, self.settings, tip, entry)
        if not isinstance(candidate, Candidate):
            return candidate
        merge = candidate.merge
        if merge.finer and entry.review_merge:
            digest = await in_thread(self._digest, tip, merge)
            if digest != entry.approved_merge:
                return NeedsReview(tip=tip, merge=merge, digest=digest)
        try:
            tree = await self._regenerated(tip, merge)
        except RegenerationFailed as error:
            return Conflict(tip=tip, merge=merge, paths=merge.regenerate, objection=error.message)
        return replace(candidate, after=await in_thread(self._commit, candidate.entry, tip, tree))

    def _digest(self, tip: str, merge: MergeResult) -> str:
        """Stand for the lines that a finer merge adds and removes, with those around them."""
        options = ("-r", "-p", "-U3", "--text", "--no-ext-diff", "--no-textconv")
        diff = self.repo.git.run(
            "--literal-pathspecs", "diff-tree", *options, tip, merge.tree, "--", *merge.finer
        )
        lines = (line for line in diff.stdout.split(b"\n") if not line.startswith((b"index ", b"@@")))
        return hashlib.sha256(b"\n".join(lines)).hexdigest()

    async def _regenerated(self, tip: str, merge: MergeResult) -> str:
        if not merge.regenerate:
            return merge.tree
        tree = await regenerated(self.repo, self.settings, self.pool, merge.tree, tip, merge.regenerate)
        if marked := await in_thread(marked_files, self.repo.git, tip, tree):
            raise HarnessError(f"Regenerating left conflict markers in {', '.join(marked)}.")
        return tree

    def _commit(self, entry: QueueEntry, tip: str, tree: str) -> str:
        strategy = "rebase" if entry.pinned and entry.strategy == "merge" else entry.strategy
        return commit_onto(
            self.repo, strategy, entry.task, entry.run, tip=tip, base=entry.base, work=entry.commit, tree=tree
        )
