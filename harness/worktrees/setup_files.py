"""What setup and `.worktreeinclude` made or changed in a worktree.

The one list keeps those files out of commits while they are unchanged, spares them when the worktree is
used again, and shows whether its last user altered them.
"""

import fcntl
import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from harness.repo.repository import Repository
from harness.repo.snapshot import Index, stamp
from harness.repo.trees import changes, edit_tree
from harness.worktrees.records import write_json

Stamps = dict[str, list[int]]
INCLUDE_FILE = ".worktreeinclude"
COMMIT_HOOKS = ("pre-commit", "prepare-commit-msg", "commit-msg")
# A symlinked folder is copied for each worktree, up to these limits.
_MOST_BYTES = 500 * 10**6
_MOST_FILES = 20_000
_FICLONE = 0x40049409  # ioctl_ficlone(2)


def children(root: Path, path: str) -> list[str]:
    """List a folder. A folder's path ends in a slash; a symlink to one is not a folder."""
    with os.scandir(f"{root}/{path}") as entries:
        return [path + entry.name + ("/" if entry.is_dir(follow_symlinks=False) else "") for entry in entries]


def walk(root: Path, paths: Iterable[str]) -> Iterator[str]:
    for path in paths:
        yield path
        if path.endswith("/"):
            yield from walk(root, children(root, path))


@dataclass
class SetupFiles:
    """The files that setup made, edited or copied, each with its stamp."""

    root: Path
    made: Stamps = field(default_factory=dict)
    """Untracked files and folders."""
    edited: Stamps = field(default_factory=dict)
    """Tracked files."""
    copied: list[str] = field(default_factory=list)
    """The user's own ignored files. They hold secrets, so not even a changed one is committed."""

    @classmethod
    def read(cls, root: Path, file: Path) -> "SetupFiles":
        return cls(root, **json.loads(file.read_bytes())) if file.exists() else cls(root)

    def write(self, file: Path) -> None:
        write_json(file, {"made": self.made, "edited": self.edited, "copied": self.copied}, durable=True)

    def stamp(self, path: str) -> list[int]:
        return stamp(f"{self.root}/{path.removesuffix('/')}")

    def covers(self, path: str) -> bool:
        """Return whether setup made a file, or every file of a folder, and nobody has changed it since."""
        if path.endswith("/") and path in self.made:
            return all(self.covers(inner) for inner in children(self.root, path) if inner != f"{path}.git/")
        return self.made.get(path, self.edited.get(path)) == self.stamp(path) or path in self.copied

    def unstage(self, index: Index, commit: str) -> None:
        """Take setup's files out of an index that adds them to this commit, as `git add -A` does."""
        added = index("diff-index", "--cached", "--name-only", "-z", "--diff-filter=A", commit)
        index.drop([path for path in added.split("\0")[:-1] if self.covers(path)])

    def disown(self, paths: Iterable[str]) -> None:
        """Forget the files that git has begun to track."""
        tracked = set(paths)
        self.made = {path: was for path, was in self.made.items() if path not in tracked}
        self.copied = [path for path in self.copied if path not in tracked]

    def add(self, before: Stamps, untracked: Iterable[str], tracked: Iterable[str]) -> None:
        """Note what a setup has changed. A file that was a writer's work before it stays the writer's."""
        for known, paths in ((self.made, untracked), (self.edited, tracked)):
            for path in paths:
                if path not in before or before[path] == known.get(path):
                    known[path] = self.stamp(path)


def read_includes(repo: Repository) -> Stamps:
    """Return the files of the user's that each worktree gets a copy of.

    Those are their untracked hooks, and what `.worktreeinclude` names and git ignores. Any other file is
    someone's work, which travels by commit.
    """
    includes = {path: stamp(repo.root / path) for path in _untracked_hooks(repo)}
    file = repo.inputs.file(INCLUDE_FILE)
    if not file.is_file():
        return includes
    listing = ("ls-files", "-z", "--others", "--ignored")
    named = repo.git.fields(*listing, f"--exclude-from={file}")
    not_ignored = set(repo.git.fields("ls-files", "-z", "--others", "--exclude-standard")) if named else set()
    for path in named:
        if path not in not_ignored and not path.endswith("/"):
            includes |= _files_behind_symlink(repo.root, path) or {path: stamp(repo.root / path)}
    return includes


def without_includes(repo: Repository, includes: Iterable[str], earlier: list[str], tree: str) -> str:
    """Leave out the user's own files that a writer has committed by force, and no earlier commit has.

    A snapshot does so too, but not in a worktree that was recreated from those commits.
    """
    forced = set(includes)
    for commit in earlier if forced else []:
        forced &= {path for path, change in changes(repo.git, commit, tree).items() if not change.old}
    return edit_tree(repo.git, tree, dict.fromkeys(forced))


def _untracked_hooks(repo: Repository) -> list[str]:
    """List the untracked files in the checkout's folder of commit hooks, such as those that husky makes."""
    folder = os.path.normpath(repo.config.get("core.hookspath", "."))
    if Path(folder).parts[:1] in ((), ("/",), ("..",), (".git",)):
        return []
    if not any(os.access(repo.root / folder / name, os.X_OK) for name in COMMIT_HOOKS):
        return []
    listing = ("--literal-pathspecs", "ls-files", "-z", "--others")
    ignored = repo.git.fields(*listing, "--ignored", "--exclude-standard", "--", folder)
    hooks = repo.git.fields(*listing, "--", *(f"{folder}/{name}" for name in COMMIT_HOOKS))
    return [path for path in (*ignored, *hooks) if not path.endswith("/")]


def points_outside(checkout: Path, path: str) -> bool:
    """Return whether a path is a symlink whose copy would still point at the user's own files."""
    link = checkout / path
    if not link.is_symlink():
        return False
    target = Path(os.path.realpath(link))
    within = any(target.is_relative_to(os.path.realpath(checkout / folder)) for folder in Path(path).parents)
    return link.readlink().is_absolute() or not within


def _files_behind_symlink(checkout: Path, link: str) -> Stamps:
    """List the files behind a symlink that points outside, under its path. Empty if too much to copy."""
    if not points_outside(checkout, link):
        return {}
    found: Stamps = {}
    size, waiting = 0, [link]
    while waiting:
        source = checkout / (path := waiting.pop())
        if source.is_symlink() and not (points_outside(checkout, path) and source.exists()):
            found[path] = stamp(source)
        elif not os.access(source, os.R_OK):
            return {}
        elif source.is_dir():
            found[f"{path}/"] = []
            waiting += [f"{path}/{name}" for name in os.listdir(source)]
        elif source.is_file():
            found[path] = stamp(source.resolve())
            size += source.stat().st_size
        if len(found) > 1 and (size > _MOST_BYTES or len(found) > _MOST_FILES):
            return {}
    return found


def copy_includes(includes: Stamps, checkout: Path, worktree: Path) -> list[str]:
    """Copy the includes and return their paths. Nothing is overwritten, or written through a symlink."""
    copied = []
    for path in includes:
        source, target = checkout / path, worktree / path
        if os.path.lexists(source) and not os.path.lexists(target) and target.resolve() == target:
            target.parent.mkdir(parents=True, exist_ok=True)
            _copy(checkout, path, target)
            copied.append(path)
    return copied


def _copy(checkout: Path, path: str, target: Path) -> None:
    source = checkout / path
    if path.endswith("/"):
        target.mkdir()
        return
    if source.is_symlink() and not points_outside(checkout, path):
        target.symlink_to(source.readlink())
        return
    if not source.is_file():
        target.symlink_to(os.path.realpath(source))
        return
    if sys.platform == "linux":
        with suppress(OSError), source.open("rb") as original, target.open("wb") as clone:
            fcntl.ioctl(clone, _FICLONE, original.fileno())
            shutil.copystat(source, target)
            return
    shutil.copy2(source, target)
