"""What setup and `.worktreeinclude` made or changed in a worktree.

The one list keeps those files out of commits while they are unchanged, spares them when the worktree is
used again, and shows whether its last user altered them.
"""

import json
import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness.workspace.records import write_json

Stamps = dict[str, list[int]]


def stamp(path: str | Path) -> list[int]:
    """Enough to tell that a file has changed. A folder has only its kind, and a missing file nothing."""
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return []
    if stat.S_ISDIR(status.st_mode):
        return [stat.S_IFDIR]
    # No program can set the ctime back. But it also moves when uv or pnpm links the same file elsewhere.
    ctime = status.st_ctime_ns if status.st_nlink == 1 else 0
    return [status.st_mode, status.st_size, status.st_mtime_ns, ctime]


def children(root: Path, path: str) -> list[str]:
    """What is in a folder. A folder's path ends in a slash; a link to one is not a folder."""
    with os.scandir(f"{root}/{path}") as entries:
        return [path + entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in entries]


def walk(root: Path, paths: Iterable[str]) -> Iterator[str]:
    for path in paths:
        yield path
        if path.endswith("/"):
            yield from walk(root, children(root, path))


@dataclass
class Products:
    root: Path
    made: Stamps = field(default_factory=dict)
    """Untracked files and folders."""
    edited: Stamps = field(default_factory=dict)
    """Tracked files."""
    copied: list[str] = field(default_factory=list)
    """The user's own ignored files. They hold secrets, so not even a changed one is committed."""

    @classmethod
    def read(cls, root: Path, file: Path) -> "Products":
        return cls(root, **json.loads(file.read_bytes())) if file.exists() else cls(root)

    def write(self, file: Path) -> None:
        write_json(file, {"made": self.made, "edited": self.edited, "copied": self.copied}, durable=True)

    def stamp(self, path: str) -> list[int]:
        return stamp(f"{self.root}/{path.removesuffix('/')}")

    def covers(self, path: str) -> bool:
        """Whether a file, or every file of a folder, is setup's and no part of anyone's work."""
        if path.endswith("/") and path in self.made:
            return all(self.covers(inner) for inner in children(self.root, path) if inner != f"{path}.git/")
        return self.made.get(path, self.edited.get(path)) == self.stamp(path) or path in self.copied

    def intact(self) -> bool:
        return all(self.stamp(path) == was for path, was in (self.made | self.edited).items())

    def disown(self, paths: Iterable[str]) -> None:
        """For files that git has begun to track."""
        tracked = set(paths)
        self.made = {path: was for path, was in self.made.items() if path not in tracked}
        self.copied = [path for path in self.copied if path not in tracked]

    def add(self, before: Stamps, untracked: Iterable[str], tracked: Iterable[str]) -> None:
        """Note what a setup has changed. A file that was a writer's work before it stays the writer's."""
        for known, paths in ((self.made, untracked), (self.edited, tracked)):
            for path in paths:
                if path not in before or before[path] == known.get(path):
                    known[path] = self.stamp(path)
