"""The stored results of `install`, and the private copies that worktrees get of them. All calls block.

A result appears by one rename, and each copy is compared with it before it is moved into a worktree. So
nothing that a kill or a full disk left half made is ever used.
"""

import errno
import json
import mmap
import os
import secrets
import shutil
import stat
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from harness.core.text import decode
from harness.repo.worktrees import erase
from harness.worktrees.files import WorktreeFiles
from harness.worktrees.idle import cache_layer, drop_cache_layer, throw_away
from harness.worktrees.records import Records, digest, write_json
from harness.worktrees.setup_inputs import Inputs, Sources
from harness.worktrees.uv_stamps import renew_uv_stamps

INSTALLS = ".installs"
_DESCRIPTION = "install.json"
_CLONE = ["-pPRc"] if sys.platform == "darwin" else ["-a", "--reflink=auto"]


@dataclass
class Install:
    """What one run of `install` made.

    In its folder, `made/files` has the files, `made/git` the hooks and `made/caches` its cache layer.
    """

    name: str
    inputs: Inputs
    sources: Sources
    state: Inputs
    """That of its sources."""
    origin: str
    """The name of the tree in which it ran. All trees lie in one folder, under names of one length."""
    made: list[str]
    """The topmost paths. A folder's ends in a slash."""
    removed: list[str]
    to_rewrite: list[str] = field(default_factory=list)
    """The text files and symlinks that name the origin."""
    unmovable: str = ""
    """A file that names the origin and cannot be rewritten. Then nothing is stored."""
    checksum: str = ""
    size: int = 0
    private_caches: bool = False
    """Whether it ran on an unlanded change, and so could not fill the user's caches."""
    commit: str = ""
    ended: float = 0
    """The time at which it ended."""
    relies_on: list[str] = field(default_factory=list)
    """The outside paths that it may need: the folders in the user's caches, and what its symlinks name."""

    def lost(self) -> str:
        """Say which of the outside paths that it may need is gone. Empty if none is."""
        gone = next((path for path in self.relies_on if not os.path.exists(path)), None)
        return f"{gone} was removed" if gone else ""


class InstallStore:
    """One repository's stored installs."""

    def __init__(self, records: Records) -> None:
        self._records = records
        self.folder = records.trees / INSTALLS

    def installs(self, key: str = "") -> Iterator[Install]:
        """Yield the installs with this key, or all. The one that was used last comes first."""
        found = []
        for file in self.folder.glob(f"{key}*.install/{_DESCRIPTION}"):
            with suppress(OSError):
                found.append((file.stat().st_mtime_ns, file))
        for _, file in sorted(found, reverse=True):
            try:
                data = json.loads(file.read_bytes())
                install = Install(**data | {"sources": Sources(**data["sources"])})
            except (OSError, ValueError, TypeError, KeyError):
                self.remove(file.parent.name)
            else:
                yield install

    def new_name(self, key: str) -> str:
        return f"{key}-{secrets.token_hex(4)}.install"

    def add(self, install: Install, files: WorktreeFiles) -> None:
        """Move what an install made out of its tree, and into the store."""
        draft = self._draft(files)
        try:
            (draft / "made/files").mkdir(parents=True)
            for path in install.made:
                (draft / "made/files" / path).parent.mkdir(parents=True, exist_ok=True)
                _move(files.path / path, draft / "made/files" / path)
            if files.private.from_setup.is_dir():
                shutil.move(files.private.from_setup, draft / "made/git")
            if (layer := cache_layer(files.record)).is_dir():
                layer.rename(draft / "made/caches")
            _find_origin(install, draft / "made")
            if install.unmovable:
                erase(draft / "made")
            else:
                install.checksum, install.size = _measure(draft / "made")
            write_json(draft / _DESCRIPTION, asdict(install), durable=True)
            draft.rename(self.folder / install.name)
        finally:
            erase(draft)

    def mark_used(self, name: str) -> None:
        with suppress(OSError):
            os.utime(self.folder / name / _DESCRIPTION)

    def copy(self, install: Install, files: WorktreeFiles, replaced: list[str]) -> bool:
        """Give a worktree a copy, in place of the `replaced` paths. False if the stored one is damaged."""
        stored, draft = self.folder / install.name / "made", self._draft(files)
        try:
            failure = _copy_tree(stored, draft)
            if failure or _measure(draft)[0] != install.checksum:
                if _measure(stored)[0] == install.checksum:
                    raise OSError(errno.EIO, f"what `install` made could not be copied: {failure}")
                self.remove(install.name)
                return False
            for path in install.to_rewrite:
                _rewrite(draft / path, install.origin, files.record.name)
            for path in (*replaced, *install.removed, *install.made):
                erase(files.path / path)
            for path in install.made:
                (files.path / path).parent.mkdir(parents=True, exist_ok=True)
                _move(draft / "files" / path, files.path / path)
            renew_uv_stamps(files.path, (files.path / path.partition("/")[2] for path in install.to_rewrite))
            if (draft / "git").is_dir():
                files.private.from_setup.parent.mkdir(exist_ok=True)
                shutil.move(draft / "git", files.private.from_setup)
            drop_cache_layer(files.record)
            if (draft / "caches").is_dir():
                (layer := cache_layer(files.record)).parent.mkdir(exist_ok=True)
                os.utime((draft / "caches").rename(layer))
        finally:
            erase(draft)
        return True

    def remove(self, name: str) -> None:
        """Move an install or a draft to the trash."""
        throw_away(self.folder / name, self._records.trees)

    def remove_drafts(self) -> None:
        """Remove the half-made installs and copies of commands that have died."""
        for draft in self.folder.glob("*.draft"):
            if not self._records.file(draft.stem).exists():
                self.remove(draft.name)
            elif lock := self._records.lock(draft.stem):
                self.remove(draft.name)
                lock.release()

    def _draft(self, files: WorktreeFiles) -> Path:
        """Return a free path, which belongs to whoever holds the worktree's lock."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        erase(draft := self.folder / f"{files.record.name}.draft")
        return draft


def _move(source: Path, target: Path) -> None:
    """Rename a path. For a folder that takes the right to write it, which some tools remove."""
    mode = source.lstat().st_mode
    read_only = stat.S_ISDIR(mode) and not mode & stat.S_IWUSR
    if read_only:
        source.chmod(mode | stat.S_IWUSR)
    source.rename(target)
    if read_only:
        target.chmod(mode)


def _copy_tree(source: Path, target: Path) -> str:
    """Copy a folder, as a clone where the disk can. Return the reason if that failed."""
    for options in (_CLONE, ["-pPR"]):
        erase(target)
        done = subprocess.run(["cp", *options, source, target], stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode == 0:
            return ""
    return decode(done.stderr).strip().partition("\n")[0] or f"cp ended with status {done.returncode}"


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    """Yield the files and symlinks below a folder, and nothing for one that is gone."""
    waiting = [folder]
    while waiting:
        with suppress(FileNotFoundError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
                elif entry.is_symlink() or entry.is_file():
                    yield entry


def _measure(folder: Path) -> tuple[str, int]:
    """Return a hash of the names, sizes and times of a folder's files, and their bytes on disk."""
    rows, size, start = [], 0, len(str(folder))
    for entry in _entries(str(folder)):
        with suppress(FileNotFoundError):
            status = entry.stat(follow_symlinks=False)
            written = 0 if entry.is_symlink() else status.st_mtime_ns // 1000
            rows.append((entry.path[start:], status.st_size, written))
            size += status.st_blocks * 512
    return digest(sorted(rows)), size


def _find_origin(install: Install, folder: Path) -> None:
    """Note the files that name the tree in which the install ran, and the symlinks that lead outside."""
    origin = install.origin.encode()
    for entry in _entries(str(folder)):
        path = entry.path[len(str(folder)) + 1 :]
        if entry.is_symlink():
            if install.origin in (target := os.readlink(entry)):
                install.to_rewrite.append(path)
            elif path.startswith("files/") and os.path.isabs(target) and os.path.exists(target):
                install.relies_on.append(target)
        elif entry.stat().st_size >= len(origin):
            with open(entry, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                if content.find(origin) < 0:
                    continue
                # Python's bytecode has no checksum, and the new name is as long as the old.
                if content.find(b"\0") < 0 or path.endswith(".pyc"):
                    install.to_rewrite.append(path)
                else:
                    install.unmovable = path.partition("/")[2]
        if install.origin in path:
            install.unmovable = path.partition("/")[2]


def _rewrite(file: Path, old: str, new: str) -> None:
    """Replace a name in a symlink or a file. The file keeps its times, by which caches know it."""
    if file.is_symlink():
        target = os.readlink(file).replace(old, new)
        file.unlink()
        file.symlink_to(target)
        return
    status = file.stat()
    file.chmod(status.st_mode | stat.S_IWUSR)
    file.write_bytes(file.read_bytes().replace(old.encode(), new.encode()))
    file.chmod(status.st_mode)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
