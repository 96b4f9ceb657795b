"""What a worktree holds now, read through a copy of its index so that the real one stays as it is."""

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from harness.repo.git import Git
from harness.repo.trees import Blob

# Left on, safecrlf refuses a file for its line endings, and the other two hide edits.
_EXACT = (
    *("-c", "core.safecrlf=false", "-c", "core.ignoreStat=false"),
    *("-c", "sparse.expectFilesOutsideOfPatterns=false"),
)
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10, "?": 1}  # git-status(1), "Porcelain Format Version 2".
# Git only warns of what it cannot look into, and goes on as if nothing were there.
_UNREADABLE = re.compile(
    r"^(?:warning: could not open directory '(.*)/'|(?!warning)(.*)): Permission denied$", re.M
)


@dataclass(frozen=True)
class StatusEntry:
    """A path that `git status` lists."""

    path: str
    tracked: bool
    unstaged: bool = True
    """The file differs from the index, and not only from HEAD."""
    gone: bool = False
    staged_only: Blob | None = None
    """What the index has, where that is neither HEAD's version nor the file's."""
    readable: bool = True

    @property
    def repository(self) -> bool:
        """Whether this is a nested repository, whose files no tree of this one can hold."""
        return self.path.endswith("/")


def nul_ended(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


@dataclass(frozen=True)
class Index:
    """An index file, and git commands that work on it."""

    git: Git
    file: Path

    def __call__(self, *args: str, stdin: bytes | None = None) -> str:
        return self.git(*_EXACT, *args, stdin=stdin, env={"GIT_INDEX_FILE": str(self.file)})

    def changes(self, untracked: bool = True) -> list[StatusEntry]:
        """List all that differs from HEAD and is not ignored."""
        return self.status(untracked)[0]

    def status(self, untracked: bool = True, ignored: bool = False) -> tuple[list[StatusEntry], list[str]]:
        """Return the changes since HEAD and, with `ignored`, the topmost ignored paths."""
        status = self.git.run(
            *(*_EXACT, "status", "--porcelain=v2", "-z", "--no-renames", "-uall" if untracked else "-uno"),
            # Looking into a submodule would obey whatever repository an agent has put there.
            "--ignore-submodules=dirty",
            "--ignored=matching" if ignored else "--ignored=no",
            env={"GIT_INDEX_FILE": str(self.file), "LC_ALL": "C"},
        )
        entries = os.fsdecode(status.stdout).split("\0")
        changes = [_status_entry(entry) for entry in entries if entry[:1] in _FIELDS_BEFORE_PATH]
        for folder, file in _UNREADABLE.findall(status.stderr):
            changes.append(StatusEntry(folder or file, tracked=False, unstaged=False, readable=False))
        return changes, [entry[2:] for entry in entries if entry.startswith("! ")]

    def stage(self, changes: Iterable[StatusEntry]) -> None:
        wanted = [change for change in changes if change.unstaged and not change.repository]
        self.drop([change.path for change in wanted if change.gone])
        self.update([change.path for change in wanted if not change.gone], "--add", "--remove", "--replace")

    def drop(self, paths: list[str]) -> None:
        self.update(paths, "--force-remove")

    def unflag(self, sparse: bool) -> None:
        """Clear the assume-unchanged and skip-worktree flags, except on files outside a sparse checkout."""
        entries = self("ls-files", "-v", "-z").split("\0")[:-1]
        self.update([entry[2:] for entry in entries if entry[0] in "hs"], "--no-assume-unchanged")
        skipped = [entry[2:] for entry in entries if entry[0] in "Ss"]
        if sparse:
            skipped = [path for path in skipped if os.path.lexists(f"{self.git.path}/{path}")]
        self.update(skipped, "--no-skip-worktree")

    def gitlinks(self) -> dict[str, str]:
        """Return the commit of each submodule."""
        entries = self("ls-files", "--stage", "-z").split("\0")
        gitlinks = (entry.split("\t", 1) for entry in entries if entry.startswith("160000"))
        return {path: facts.split()[1] for facts, path in gitlinks}

    def tree(self) -> str:
        return self("write-tree")

    def update(self, paths: list[str], *options: str) -> None:
        if paths:
            self("update-index", *options, "-z", "--stdin", stdin=nul_ended(paths))


def _status_entry(entry: str) -> StatusEntry:
    *fields, path = entry.split(" ", _FIELDS_BEFORE_PATH[entry[0]])
    if entry[0] == "?":
        return StatusEntry(path, tracked=False)
    staged, unstaged = fields[1][0] not in ".D", fields[1][1] != "."
    if entry[0] == "u":
        return StatusEntry(path, tracked=True, gone=fields[6] == "000000")
    return StatusEntry(
        path,
        tracked=True,
        unstaged=unstaged,
        gone=unstaged and fields[5] == "000000",
        staged_only=Blob(fields[4], fields[7]) if staged and unstaged else None,
    )


@contextmanager
def copied_index(git: Git, git_dir: Path | None = None) -> Iterator[Index]:
    """Yield a temporary copy of a checkout's index."""
    git_dir = git_dir or git.git_dir or Path(git("rev-parse", "--absolute-git-dir"))
    with tempfile.TemporaryDirectory(prefix="harness-index-") as folder:
        index = Index(git, Path(folder, "index"))
        with suppress(FileNotFoundError):
            # Keep the mtime. Git uses it to detect files that changed in the same second as the index.
            shutil.copy2(git_dir / "index", index.file)
        yield index


def snapshot_tree(git: Git, leave_out: Callable[[str], bool] = lambda path: False) -> str:
    """Write the tree of all that is not ignored, staged or not."""
    with copied_index(git) as index:
        index.stage(change for change in index.changes() if not leave_out(change.path))
        return index.tree()


def stamp(path: str | Path) -> list[int]:
    """Return the file status fields that show a change: only the mode for a folder, none if it is missing."""
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return []
    if stat.S_ISDIR(status.st_mode):
        return [status.st_mode]
    # No program can set the ctime back. But it also moves when uv or pnpm hard-links the file.
    ctime = status.st_ctime_ns if status.st_nlink == 1 else 0
    return [status.st_mode, status.st_size, status.st_mtime_ns, ctime]
