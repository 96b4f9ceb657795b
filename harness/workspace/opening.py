"""From an idle worktree, or from nothing, to one that is ready."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from harness.core.errors import GitError
from harness.core.threads import in_thread
from harness.repo.repository import Repository
from harness.workspace import shelf
from harness.workspace.records import digest
from harness.workspace.worktree import Worktree


@dataclass
class Opening:
    commit: str
    branch: str | None
    new_branch: bool
    setup: bool
    work: bool
    """What is written there must be saved."""

    async def fill(self, worktree: Worktree, warm: bool, checked_out: Callable[[], None]) -> bool:
        """False when an idle worktree turns out to be unfit. It holds nothing, so a new one will do."""
        record = worktree.checkout.record
        record.run, record.base, record.branch = worktree.grounds.run, self.commit, self.branch
        worktree.branch, worktree.wants_setup = self.branch, self.setup
        if (fingerprint := await in_thread(self._reuse if warm else self._create, worktree)) is None:
            return False
        checked_out()
        if empty := [path for path, commit in record.submodules.items() if not commit]:
            worktree.grounds.warn(
                f"Worktrees get an empty submodule {', '.join(empty)}: your checkout lacks its commit. "
                "If they are needed, run: git submodule update --init --recursive"
            )
        if self.setup:
            await worktree.setup.run(fingerprint)
        if self.branch:
            await self._bring_back(worktree, self.branch)
        if self.work:
            await worktree.redirect_imports()
            record.holds_work = True
            await in_thread(worktree.checkout.records.write, record, durable=True)
        return True

    def undo(self, repo: Repository) -> None:
        """Delete the branch, if it was made for this and has not moved."""
        if self.branch and self.new_branch:
            with suppress(GitError):
                repo.git("update-ref", "-d", f"refs/heads/{self.branch}", self.commit)

    async def _bring_back(self, worktree: Worktree, branch: str) -> None:
        """Put in what the branch's last worktree had not committed when it was removed."""
        checkout, bookmark = worktree.checkout, worktree.checkout.records.bookmark(branch)
        saved = bookmark.exists() and json.loads(bookmark.read_bytes())
        if not (saved and await in_thread(checkout.repo.resolve, saved)):
            return
        found = await in_thread(checkout.repo.git, "rev-parse", f"{saved}^{{tree}}", f"{saved}^@")
        tree, head, *merging = found.split()
        if head != self.commit:
            worktree.grounds.warn(
                f"{branch} has moved since its uncommitted work was saved, so that was not put back. "
                f"See it with: git show {saved}"
            )
            return
        await worktree.restore(tree)
        if merging:
            checkout.linked.start_merge(merging)
        await worktree.refresh()

    def _create(self, worktree: Worktree) -> str:
        checkout, record = worktree.checkout, worktree.checkout.record
        checkout.records.write(record)  # First, so that a crash leaves nothing that is not known as ours.
        checkout.linked.add(self.commit)
        record.shape = digest(checkout.linked.shape())
        return self._switch(worktree)

    def _reuse(self, worktree: Worktree) -> str | None:
        checkout, record = worktree.checkout, worktree.checkout.record
        with suppress(GitError, OSError, ValueError):
            if record.shape == digest(checkout.linked.shape()):
                checkout.records.write(record)
                shelf.unshelve(checkout)
                fingerprint = self._switch(worktree)
                worktree.setup.reuse(fingerprint if self.setup else None)
                return fingerprint
        return None

    def _switch(self, worktree: Worktree) -> str:
        if not self.branch:
            worktree.checkout.switch("--detach", self.commit)
        elif self.new_branch:
            worktree.checkout.switch("--no-track", "-b", self.branch, self.commit)
        else:
            worktree.checkout.switch("--no-guess", self.branch)
        return worktree.setup.fingerprint() if self.setup else ""


async def resume(worktree: Worktree, setup: bool) -> None:
    """Take up a worktree that an earlier command kept or died in. Its files stay as they are."""
    checkout = worktree.checkout
    checkout.record.run, worktree.wants_setup = worktree.grounds.run, setup
    await in_thread(checkout.records.write, checkout.record, durable=True)
    checkout.linked.clear_locks(worktree.branch)
    if not (worktree.path / ".git").is_dir():
        checkout.linked.relist()
    await worktree.refresh()
    await worktree.redirect_imports()
