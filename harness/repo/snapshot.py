"""What a worktree holds now, read through a copy of its index so that the real one stays as it is."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from harness.repo.git import Git

_FIELDS_BEFORE_PATH = {"1": 8, "u": 10, "?": 1}  # git-status(1), "Porcelain Format Version 2".


@dataclass(frozen=True)
class StatusEntry:
    path: str
    tracked: bool
    unstaged: bool = True
    """The file differs from the index, and not only from HEAD."""
    gone: bool = False

    @property
    def repository(self) -> bool:
        """A nested repository, whose files no tree of this one can hold."""
        return self.path.endswith("/")


def nul_ended(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


@dataclass(frozen=True)
class Index:
    git: Git
    file: Path

    def __call__(self, *args: str, stdin: bytes | None = None) -> str:
        # The first would refuse a file for its line endings, the second would stop looking at files.
        settings = ("-c", "core.safecrlf=false", "-c", "core.ignoreStat=false")
        return self.git(*settings, *args, stdin=stdin, env={"GIT_INDEX_FILE": str(self.file)})

    def changes(self) -> list[StatusEntry]:
        """All that differs from HEAD and is not ignored."""
        # Looking into a submodule would obey whatever repository an agent has put there.
        status = self(
            *("status", "--porcelain=v2", "-z", "--no-renames"),
            *("--untracked-files=all", "--ignore-submodules=dirty"),
        )
        return [_change(entry) for entry in status.split("\0") if entry[:1] in _FIELDS_BEFORE_PATH]

    def stage(self, changes: Iterable[StatusEntry]) -> None:
        wanted = [change for change in changes if change.unstaged and not change.repository]
        self.drop([change.path for change in wanted if change.gone])
        self._update([change.path for change in wanted if not change.gone], "--add", "--remove", "--replace")

    def drop(self, paths: list[str]) -> None:
        self._update(paths, "--force-remove")

    def unflag(self, sparse: bool) -> None:
        """Clear the flags that make git overlook an edit. A sparse checkout looks after its own."""
        entries = self("ls-files", "-v", "-z").split("\0")[:-1]
        self._update([entry[2:] for entry in entries if entry[0] in "hs"], "--no-assume-unchanged")
        if not sparse:
            self._update([entry[2:] for entry in entries if entry[0] in "Ss"], "--no-skip-worktree")

    def gitlinks(self) -> dict[str, str]:
        """The commit of each submodule."""
        entries = self("ls-files", "--stage", "-z").split("\0")
        links = (entry.split("\t", 1) for entry in entries if entry.startswith("160000"))
        return {path: facts.split()[1] for facts, path in links}

    def tree(self) -> str:
        return self("write-tree")

    def _update(self, paths: list[str], *options: str) -> None:
        if paths:
            self("update-index", *options, "-z", "--stdin", stdin=nul_ended(paths))


def _change(entry: str) -> StatusEntry:
    *fields, path = entry.split(" ", _FIELDS_BEFORE_PATH[entry[0]])
    if entry[0] == "?":
        return StatusEntry(path, tracked=False)
    unstaged = fields[1][1] != "."
    mode_on_disk = fields[6 if entry[0] == "u" else 5]
    return StatusEntry(path, tracked=True, unstaged=unstaged, gone=unstaged and mode_on_disk == "000000")


@contextmanager
def copied_index(git: Git) -> Iterator[Index]:
    git_dir = git.git_dir or Path(git("rev-parse", "--absolute-git-dir"))
    with tempfile.TemporaryDirectory(prefix="harness-index-") as folder:
        index = Index(git, Path(folder, "index"))
        with suppress(FileNotFoundError):
            # Its time must be kept: git tells by it which files may have changed within the same second.
            shutil.copy2(git_dir / "index", index.file)
        yield index


def snapshot_tree(git: Git, leave_out: Callable[[str], bool] = lambda path: False) -> str:
    """The tree of all that is not ignored, staged or not."""
    with copied_index(git) as index:
        index.stage(change for change in index.changes() if not leave_out(change.path))
        return index.tree()
