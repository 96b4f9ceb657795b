"""A worktree that `harness open` gave to a person. We only read it, and remove it when nothing is lost.

Calls block unless they are async.
"""

import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.core.errors import HarnessError
from harness.core.events import Reading
from harness.core.process_spec import ProcessSpec
from harness.core.threads import in_thread
from harness.core.wording import format_names
from harness.repo.git import Git
from harness.repo.repository import Repository
from harness.repo.snapshot import copied_index
from harness.repo.worktrees import GitDir, list_worktrees, operation_in
from harness.settings.reader import read_settings
from harness.worktrees import idle, inventory
from harness.worktrees.config import WorktreeConfig
from harness.worktrees.files import WorktreeFiles
from harness.worktrees.ignored import ignored_files, topmost
from harness.worktrees.install import Installer
from harness.worktrees.pool import Pool
from harness.worktrees.records import Record, Records, home
from harness.worktrees.saving import ReleaseResult
from harness.worktrees.setup_files import SetupFiles
from harness.worktrees.slots import Slots
from harness.worktrees.worktree import Worktree


def read_checkout(git: Git, git_dir: Path, setup: SetupFiles | None = None) -> Reading:
    """Read any checkout as `git add -A` would, leaving out what setup put there. Nothing is changed."""
    head = git("rev-parse", "--verify", "HEAD")
    with copied_index(git, git_dir) as index:
        index.stage(change for change in index.changes() if not (setup and setup.covers(change.path)))
        if setup and setup.made:  # The person's own `git add -A` stages what setup made and git shows.
            setup.unstage(index, head)
        tree = index.tree()
    merge_head = git_dir / "MERGE_HEAD"
    branch = git.maybe("symbolic-ref", "-q", "HEAD")
    return Reading(
        head=head,
        tree=tree,
        branch=branch and branch.removeprefix("refs/heads/"),
        merging=merge_head.read_text().split() if merge_head.exists() else [],
    )


def unfinished_operation(git: Git, git_dir: Path) -> HarnessError | None:
    """Return an error if a rebase, an unresolved conflict or the like is in progress in a checkout."""
    operation = operation_in(git, git_dir)
    if operation not in (None, "a merge"):
        return HarnessError(
            f"{git.path} is in the middle of {operation}, so it has only part of its work.",
            "Finish or abort that, as `git status` there explains. Then repeat this command.",
        )
    if unmerged := {entry.partition("\t")[2] for entry in git.fields("ls-files", "-z", "--unmerged")}:
        return HarnessError(
            f"{git.path} has an unresolved conflict in {format_names(unmerged)}.",
            "Resolve it and `git add` the files. Then repeat this command.",
        )
    return None


@dataclass(frozen=True)
class PersonalWorktree:
    """A person's worktree, wherever it is now."""

    files: WorktreeFiles

    @classmethod
    def find(
        cls, repo: Repository, path: str | None, seen_at: Path | None = None
    ) -> "PersonalWorktree | None":
        """Return the worktree that was handed out at this path, or None if it is gone.

        `seen_at` is where it was found, in case it was moved without git.
        """
        records = Records(repo)
        record = records.read(Path(path).name) if path else None
        if not (record and record.holds_work):
            return None
        files = WorktreeFiles(records, record)
        if moved := seen_at or files.git_dir.moved():
            files.path, files.git = moved, Git(moved, files.git_dir.path)
        if not (files.path.is_dir() and files.git_dir.path.is_dir()) or files.emptied():
            return None
        return cls(files)

    @classmethod
    def made_by_git(cls, repo: Repository, folder: Path, git_dir: Path) -> "PersonalWorktree":
        """Return a linked worktree that the person made without us, so that it has no record."""
        files = WorktreeFiles(Records(repo), Record(str(folder.with_name(git_dir.name)), str(repo.common)))
        files.path, files.git = folder, Git(folder, git_dir)
        return cls(files)

    @property
    def path(self) -> Path:
        return self.files.path

    @property
    def git_dir(self) -> GitDir:
        return self.files.git_dir

    def read(self) -> Reading:
        return read_checkout(self.files.git, self.git_dir.path, self.files.setup_files)

    def edited_in_submodules(self) -> list[str]:
        """List the tracked files of its submodules that have uncommitted edits."""
        if not (folders := tuple(f"{path}/" for path in self.files.record.submodules)):
            return []
        edited = self.files.listed("diff-index", "--cached", "--name-only", "HEAD")
        edited += self.files.listed("ls-files", "--modified")
        return sorted({path for path in edited if path.startswith(folders)})

    def nested_repositories(self) -> list[str]:
        """List the repositories inside it that git neither tracks nor ignores, apart from what setup made."""
        untracked = self.files.git.fields("ls-files", "-z", "--others", "--exclude-standard")
        nested = [
            path for path in untracked if path.endswith("/") and path not in self.files.setup_files.made
        ]
        # Another worktree of this repository has a branch of its own.
        linked = {one.path.resolve() for one in list_worktrees(self.files.repo)} if nested else set()
        return [path for path in nested if (self.path / path).resolve() not in linked]

    async def process_spec(self, config: WorktreeConfig, base: str, **env: str) -> ProcessSpec:
        """Return how to run a process there. Setup is not run again, since that could reset a database."""
        records, name = self.files.records, self.files.record.name
        if not (claimed := idle.claim(records, name)):
            raise HarnessError(f"Another command is using {self.path}.", "Try again in a moment.")
        slots = Slots(home())
        slot = slots.take(records.file(name), self.files.record.slot)
        try:
            worktree = Worktree(config, self.files, claimed[1], slot, Installer(config))
            await worktree.redirect_imports()
            return worktree.process_spec(base, **env)
        finally:
            slots.free(slot)
            claimed[1].release()


def would_lose(repo: Repository, path: str, task: str) -> str | None:
    """Say which ignored files would be lost with a person's worktree. The rest of it can be saved."""
    records = Records(repo)
    record = records.read(Path(path).name)
    files = WorktreeFiles(records, record) if record else None
    # Also in one whose tracked files have all gone, which counts as gone for everything else.
    if not (files and files.path.is_dir() and files.git_dir.path.is_dir()):
        return None
    tops = topmost(files)
    repositories = tuple(_own_repositories(files, tops))
    others = ignored_files(files, read_settings(repo.inputs, {}).keep, tops)
    if not (lost := [*repositories, *(one for one in others if not one.startswith(repositories))]):
        return None
    return (
        f"it holds {format_names(lost)}, which git ignores. "
        f"To remove it anyway: harness drop --force {shlex.quote(task)}"
    )


def _own_repositories(files: WorktreeFiles, tops: list[str]) -> Iterator[str]:
    """Yield the clones and worktrees in ignored folders that setup did not make.

    One may hold the only copy of some work, even in a cache or a folder that `keep` names.
    """
    for top in (top for top in tops if top.endswith("/")):
        for folder, inner, names in os.walk(files.path / top):
            # uv leaves an empty `.git` file in its cache.
            if ".git" in inner or (".git" in names and os.lstat(f"{folder}/.git").st_size):
                inner.clear()
                if (path := f"{os.path.relpath(folder, files.path)}/") not in files.setup_files.made:
                    yield path


async def remove_personal(pool: Pool, path: str, task: str, *, force: bool) -> ReleaseResult:
    """Save and remove a person's worktree. Only `force` gives up what cannot be saved."""
    if not (record := pool.records.read(Path(path).name)):
        return ReleaseResult()
    if not force and (loss := await in_thread(would_lose, pool.repo, path, task)):
        return ReleaseResult(kept=loss)
    entry = inventory.WorktreeInfo(Path(path), 0, "unknown")
    result = await inventory.remove(pool, entry)
    if not (force and result.unsavable):
        return result
    record.holds_work = False
    pool.records.write(record)
    return ReleaseResult(result.saved, (await inventory.remove(pool, entry)).kept)
