"""Git's side of a worktree of ours: its own git folder, as gitrepository-layout(5) describes it.

Nothing here prunes or writes config, and nothing reads the worktree's `.git` file.
"""

import os
import re
import shutil
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from harness.repo.git import Git
from harness.repo.repository import OBJECT_ID, Repository

# All else in a git folder is left over from its last user: a merge, a rebase, a lock, private refs.
_LASTING = re.compile(
    r"HEAD|commondir|gitdir|locked|index|sharedindex\..*|config\.worktree|git-crypt|info|modules|refs|reftable"
)
_ADDING = threading.Lock()  # Threads queue here, since waiting for a file lock means polling.


@dataclass(frozen=True)
class Head:
    commit: str | None
    """None on a branch that does not exist."""
    branch: str | None


def erase(path: Path) -> None:
    """Remove whatever is at a path, without following a link."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def point(path: Path, git_dir: Path) -> None:
    """Write a checkout's `.git` file."""
    erase(path / ".git")
    (path / ".git").write_bytes(b"gitdir: " + os.fsencode(git_dir) + b"\n")


@dataclass(frozen=True)
class GitDir:
    """A linked worktree's own git folder, which git names after the last part of `worktree`."""

    repo: Repository
    worktree: Path

    @property
    def path(self) -> Path:
        return self.repo.common / "worktrees" / self.worktree.name

    @property
    def git(self) -> Git:
        return Git(self.worktree, self.path)

    def add(self, commit: str) -> None:
        """Register it, without files. Unlocked, one add can trip over another's half-made entry."""
        with _ADDING, FileLock(self.repo.state / "worktrees.lock").acquire(poll_interval=0.005):
            self.repo.git(
                *("worktree", "add", "-q", "--no-checkout", "--detach"),
                *("--lock", "--reason", "worktree-harness: remove it with `harness clean`"),
                *(str(self.worktree), commit),
            )
        # git-crypt looks for its keys in the worktree's own git folder.
        if (keys := self.repo.common / "git-crypt").is_dir():
            (self.path / "git-crypt").symlink_to(keys)

    def unlist(self) -> None:
        """Git passes over an entry without `gitdir`, and does not prune it while it is locked."""
        (self.path / "gitdir").unlink(missing_ok=True)

    def relist(self) -> None:
        point(self.worktree, self.path)
        (self.path / "gitdir.new").write_bytes(os.fsencode(self.worktree / ".git") + b"\n")
        (self.path / "gitdir.new").replace(self.path / "gitdir")

    def moved(self) -> Path | None:
        """Where it is now, if someone ran `git worktree move` on it."""
        now = (self.path / _line(self.path / "gitdir")).parent
        return now if not self.worktree.exists() and (now / ".git").is_file() else None

    def forget(self) -> None:
        self.unlist()
        erase(self.path)

    def clear_state(self) -> None:
        for name in os.listdir(self.path):
            if not _LASTING.fullmatch(name):
                erase(self.path / name)
        for private in ("bisect", "rewritten", "worktree"):
            if (self.path / "refs" / private).is_dir():
                erase(self.path / "refs" / private)

    def clear_locks(self, branch: str | None) -> None:
        """Drop the locks of a git that was killed here. Only for the worktree's one user to call."""
        for lock in self.path.glob("*.lock"):
            lock.unlink(missing_ok=True)
        if branch and (lock := self.repo.common / "refs" / "heads" / f"{branch}.lock").is_file():
            lock.unlink(missing_ok=True)

    def head(self) -> Head:
        """Read from the files where they are plain, since this is asked at every step."""
        text = _line(self.path / "HEAD")
        if OBJECT_ID.fullmatch(text):
            return Head(text, None)
        ref: str | None = text.removeprefix("ref: ")
        if not OBJECT_ID.fullmatch(commit := _line(self.repo.common / str(ref))):
            git = Git(self.repo.common, self.path)
            ref = git.maybe("symbolic-ref", "-q", "HEAD")
            commit = git.maybe("rev-parse", "-q", "--verify", "HEAD") or ""
        return Head(commit or None, ref and ref.removeprefix("refs/heads/"))

    def detach(self, commit: str) -> None:
        Git(self.repo.common, self.path)("update-ref", "--no-deref", "HEAD", commit)

    def merging(self) -> list[str]:
        """The other parents of a merge in progress."""
        return OBJECT_ID.findall(_line(self.path / "MERGE_HEAD"))

    def start_merge(self, others: list[str]) -> None:
        (self.path / "MERGE_MSG").write_text(f"Merge commit '{others[-1][:12]}'\n")
        (self.path / "MERGE_HEAD").write_text("".join(f"{commit}\n" for commit in others))

    def checkout_config(self) -> list[str]:
        """What decides how a commit looks once it is checked out here: sparse patterns and settings."""
        own = _line(self.repo.root / ".git").removeprefix("gitdir: ")
        folders = (self.path, self.repo.root / own if own else self.repo.common)
        files = ("config.worktree", "info/sparse-checkout", "info/attributes")
        return [
            *(_line(folder / name) for folder in folders for name in files),
            *(f"{k}={v}" for k, v in self.repo.config.items() if k.startswith(("core.", "filter.", "lfs."))),
            os.environ.get("GIT_LFS_SKIP_SMUDGE", ""),
        ]


def _line(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes()).removesuffix("\n")
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return ""


class Listed(NamedTuple):
    path: Path
    commit: str | None
    """None for a bare repository, and on a branch that has no commit yet."""
    branch: str | None


def list_worktrees(repo: Repository) -> list[Listed]:
    found = []
    for block in repo.git("worktree", "list", "--porcelain", "-z").split("\0\0")[:-1]:
        fields = dict(field.partition(" ")[::2] for field in block.split("\0"))
        head, branch = fields.get("HEAD", ""), fields.get("branch", "").removeprefix("refs/heads/")
        found.append(Listed(Path(fields["worktree"]), head if head.strip("0") else None, branch or None))
    return found
