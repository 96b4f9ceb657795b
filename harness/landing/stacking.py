"""Putting one piece of approved work on top of a tip, in memory."""

from dataclasses import dataclass, replace

from harness.core.errors import HarnessError
from harness.core.tasks import Strategy
from harness.core.threads import in_thread
from harness.landing.ladder import MergeResult, merge_with_rules
from harness.landing.outcomes import Clash, Entry, Marked, Merged, Stale
from harness.landing.regeneration import RegenerationFailed, regenerated
from harness.landing.strategies import commit_onto
from harness.locks.keys import lease_keys
from harness.repo.diffs import marked_files
from harness.repo.repository import Repository
from harness.repo.trees import changes
from harness.settings.model import Settings
from harness.workspace.pool import Pool

Refusal = Merged | Clash | Marked | Stale


@dataclass(frozen=True)
class Layer:
    """An entry as it would land."""

    entry: Entry
    merge: MergeResult
    before: str
    after: str = ""


def stale_keys(repo: Repository, settings: Settings, base: str, work: str, tip: str) -> set[str]:
    """The leases under which both the work and the tip have changed something since the base."""
    if not settings.locked:
        return set()
    keys = lease_keys(settings.locked, changes(repo.git, base, work))
    return keys and keys & lease_keys(settings.locked, changes(repo.git, base, tip))


def combine(repo: Repository, settings: Settings, tip: str, entry: Entry) -> Layer | Refusal:
    """How an entry meets a tip, as far as no command or model is needed to tell."""
    bases = (repo.git.maybe("merge-base", "--all", tip, entry.commit) or "").split()
    shared = entry.base if entry.base in bases else next(iter(bases), None)
    if shared and not entry.pinned and repo.contains(shared, entry.base):
        entry = replace(entry, base=shared)
    else:
        # What it was built on is not in the tip: squashed, rebased or dropped. That must not come along.
        entry = replace(entry, pinned=True)
    if entry.base == entry.commit:
        return Merged()
    if keys := stale_keys(repo, settings, entry.base, entry.commit, tip):
        return Stale(keys)
    # From several bases git makes one of its own, and the change from that is not the reviewed diff.
    pinned = entry.pinned or len(bases) > 1
    result = merge_with_rules(repo, settings, tip, entry.commit, entry.base, pinned=pinned, finer=entry.finer)
    if result.conflicts:
        return Clash(result.conflicts)
    if marked := marked_files(repo.git, tip, result.tree):
        return Marked(marked)
    return Layer(entry, result, tip)


@dataclass(frozen=True)
class Stacker:
    repo: Repository
    settings: Settings
    pool: Pool
    strategy: Strategy
    run: str

    async def stack(self, tip: str, entry: Entry, *, may_review: bool) -> Layer | Refusal:
        """A finer merge that needs a review counts as a clash unless one may be asked for."""
        layer = await in_thread(combine, self.repo, self.settings, tip, entry)
        if not isinstance(layer, Layer):
            return layer
        result, confirm = layer.merge, entry.confirm if layer.merge.finer else None
        if confirm and not may_review:
            return Clash(result.finer)
        try:
            tree = await self._regenerated(layer)
        except RegenerationFailed as error:
            return Clash(result.regenerate, error.message)
        if confirm and (objection := await confirm(tip, tree, result.finer)):
            return Clash(result.finer, objection)
        return replace(layer, after=await in_thread(self._commit, layer.entry, tip, tree))

    async def _regenerated(self, layer: Layer) -> str:
        tree, paths = layer.merge.tree, layer.merge.regenerate
        if paths:
            tree = await regenerated(self.repo, self.settings, self.pool, tree, layer.before, paths)
            if marked := await in_thread(marked_files, self.repo.git, layer.before, tree):
                raise HarnessError(f"Regenerating left conflict markers in {', '.join(marked)}.")
        return tree

    def _commit(self, entry: Entry, tip: str, tree: str) -> str:
        strategy = "rebase" if entry.pinned and self.strategy == "merge" else self.strategy
        return commit_onto(
            self.repo, strategy, entry.task, self.run, tip=tip, base=entry.base, work=entry.commit, tree=tree
        )
