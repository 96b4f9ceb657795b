"""Where a branch's own change starts.

Git takes a reverted landing for merged, and a squashed one for not merged. The journal knows better.
"""

from dataclasses import dataclass

from harness.core.errors import HarnessError
from harness.journal.landings import History
from harness.parent.sources import Work
from harness.repo.repository import Repository


@dataclass(frozen=True)
class Base:
    commit: str
    pinned: bool = False
    """Git would find another merge base."""
    on: str | None = None
    """The other work whose tip it is."""


def base_of(repo: Repository, history: History, tip: str, work: Work, ahead: list[Work]) -> Base:
    """`ahead` is the work that will land before this without keeping its commits."""
    if reverted := _reverted(repo, history, tip, work):
        return Base(reverted, pinned=True)
    shared = repo.merge_base(tip, work.commit)
    if shared is None:
        shallow = (repo.common / "shallow").exists()
        hint = "Fetch more of it: git fetch --unshallow" if shallow else "Name a branch of the same project."
        raise HarnessError(f"{work.name} has no history in common with the target.", hint)
    names = {other.commit: other.name for other in ahead}
    latest = {part.commit: (part, revert) for part, revert in reversed(history)}
    for commit in (
        repo.git("rev-list", "--topo-order", f"{shared}..{work.commit}").split() if names or latest else ()
    ):
        part, revert = latest.get(commit, (None, None))
        if part and not revert and _within(repo, tip, part.after):
            return Base(commit, pinned=True)
        if commit in names and commit != work.commit:
            return Base(commit, on=names[commit])
    own = work.earlier and work.earlier[1].base
    stacked = own and _within(repo, work.commit, own) and not repo.contains(shared, own)
    return Base(own if own and stacked else shared)


def _reverted(repo: Repository, history: History, tip: str, work: Work) -> str | None:
    """The base of this work's last landing, if that was reverted, by `undo` or by hand."""
    for part, revert in history:
        mine = part.commit == work.commit or part.task == work.name
        if mine and _within(repo, work.commit, part.commit) and _within(repo, tip, part.after):
            by_hand = (
                "log",
                "-1",
                "--format=%H",
                f"--grep=This reverts commit {part.after}",
                f"{part.after}..{tip}",
            )
            revert = revert or repo.git(*by_hand)
            # Work that was begun after the revert is new work, whatever its name.
            return part.base if revert and not _within(repo, work.commit, revert) else None
    return None


def _within(repo: Repository, tip: str, commit: str) -> bool:
    """Like `contains`, for a commit that `git gc` may have taken since the journal named it."""
    return repo.resolve(commit) is not None and repo.contains(tip, commit)
