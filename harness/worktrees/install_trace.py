"""Finding out what an install did in its tree: what it made, and which of the project's files it used.

An install may build from the project's source, as a `prepare` script or `pip install .` does. No list of
tools can tell, but the file system notes when a file was last read. All calls block.
"""

import os
import posixpath
import re
import stat
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path

from harness.core.paths import folders_of
from harness.repo.snapshot import stamp
from harness.worktrees.setup_files import children
from harness.worktrees.setup_inputs import Inputs, Sources

_NEVER_READ = 10**18
"""An access time in nanoseconds. It is older than the file, so a `relatime` mount notes the next read."""
# Packaging tools copy these into a package's description, where no code depends on them.
_PROSE = re.compile(
    r"(README|LICEN[CS]E|COPYING|NOTICE|AUTHORS|CHANGE(S|LOG)|HISTORY)[\w-]*(\.(md|rst|txt))?|\.git\w+"
)
_DEPENDENCIES = re.compile(
    r"(.*/)?(node_modules|\.?venv|vendor|\.yarn|\.husky|[^/]+\.egg-info|__pycache__)/.*"
)
_SCRIPT = re.compile(r"(.*/)?(Makefile|justfile|.*\.(sh|bash|py|rb|[cm]?[jt]s))")
_PATH = r"(?<![\w.-])[\w.-]+(?:/[\w.-]+)*"
_SMALL_FILE = 1_000_000


class Trace:
    """The files of a tree before an install. Make it last, since any read afterwards counts."""

    def __init__(self, root: Path, tracked: Inputs) -> None:
        self._root = root
        self._files = [path for path in tracked if os.path.lexists(root / path)]
        self._folders = {"", *folders_of(self._files)}
        present = list(self._walk(""))
        self._notes_reads = _notes_reads(root)
        for path in (*self._files, *self._folders):
            written = os.lstat(root / path).st_mtime_ns
            os.utime(root / path, ns=(_NEVER_READ, written), follow_symlinks=False)
        self._before = {path: self._stamp(path) for path in present}

    def result(self, inputs: Container[str]) -> tuple[list[str], list[str], Sources]:
        """Return the topmost paths that were made or changed, those that were removed, and the sources."""
        listed = {folder for folder in self._folders if self._was_read(folder)}  # Before we list them.
        read = {path for path in self._files if self._was_read(path) and not _is_prose(path)}
        made = list(self._made(""))
        removed = [path for path in self._before if not self._stamp(path)]
        if not self._notes_reads and self._may_be_built(made, inputs):
            return made, removed, Sources(self._files, [".*"])
        changed = {path for path in self._files if self._stamp(path) != self._before.get(path, [])}
        used = sorted(path for path in read | changed if path not in inputs and path in self._before)
        found = {*used, *self._known_by_name(made, listed, inputs)}
        names = {pattern for path in found if (pattern := _siblings(path, listed))}
        names |= self._looked_for(read, inputs)
        return made, removed, Sources(used, sorted(names))

    def _known_by_name(self, made: list[str], listed: set[str], inputs: Container[str]) -> list[str]:
        """Return the files of listed folders whose names are in the output, as in an index of plugins."""
        below_root = listed - {""}
        if not (files := [path for path in self._files if posixpath.dirname(path) in below_root]):
            return []
        words: set[str] = set()
        for top in (path for path in made if path not in inputs and not _DEPENDENCIES.fullmatch(path)):
            for path in self._walk(top) if top.endswith("/") else [top]:
                words.update(re.findall(r"[\w-]+", f"{path} {self._text(path)}"))
        return [path for path in files if not words.isdisjoint(re.findall(r"[\w-]+", Path(path).name)[:1])]

    def _looked_for(self, read: set[str], inputs: Container[str]) -> set[str]:
        """Return patterns for the paths that the install's scripts name. Looking for one leaves no trace."""
        texts = ((path, self._text(path)) for path in read if path in inputs)
        scripts = (text for path, text in texts if text.startswith("#!") or _SCRIPT.fullmatch(path))
        named = {posixpath.normpath(path) for text in scripts for path in re.findall(_PATH, text)}
        return {f"{re.escape(path)}(?:/.*)?" for path in named - self._folders}

    def _text(self, path: str) -> str:
        """Return the text of a small regular file, and nothing for any other."""
        with suppress(OSError):
            status = os.lstat(self._root / path)
            if stat.S_ISREG(status.st_mode) and status.st_size <= _SMALL_FILE:
                return (self._root / path).read_text("utf-8", "replace")
        return ""

    def _may_be_built(self, made: list[str], inputs: Container[str]) -> bool:
        """Guess whether the source was used: there is more than dependencies, or a copy of a tracked file."""
        if any(path not in inputs and not _DEPENDENCIES.fullmatch(path) for path in made):
            return True
        sources = {
            (posixpath.basename(path), *self._stamp(path)[1:2])
            for path in self._files
            if path not in inputs and not _is_prose(path) and self._stamp(path)[1:2] != [0]
        }
        inner = (path for folder in made if folder.endswith("/") for path in self._walk(folder))
        return any((posixpath.basename(path), *self._stamp(path)[1:2]) in sources for path in inner)

    def _walk(self, folder: str) -> Iterator[str]:
        for path in self._children(folder):
            yield path
            if path.endswith("/"):
                yield from self._walk(path)

    def _made(self, folder: str) -> Iterator[str]:
        for path in self._children(folder):
            if path.endswith("/") and path in self._before:
                yield from self._made(path)
            elif self._stamp(path) != self._before.get(path):
                yield path

    def _children(self, folder: str) -> list[str]:
        return [path for path in children(self._root, folder) if path.rstrip("/") != f"{folder}.git"]

    def _stamp(self, path: str) -> list[int]:
        return stamp(self._root / path)

    def _was_read(self, path: str) -> bool:
        try:
            return os.lstat(self._root / path).st_atime_ns != _NEVER_READ
        except (FileNotFoundError, NotADirectoryError):
            return True


def _is_prose(path: str) -> bool:
    return bool(_PROSE.fullmatch(posixpath.basename(path)))


def _siblings(path: str, listed: set[str]) -> str | None:
    """Return a pattern for the files that would have been found with this one, if its folder was listed."""
    folder = posixpath.dirname(path)
    if folder not in listed:
        return None
    if not folder:  # Nearly every tool lists the root.
        suffix = posixpath.splitext(path)[1]
        return f"[^/]*{re.escape(suffix)}" if suffix else None
    while (above := posixpath.dirname(folder)) and above in listed:
        folder = above
    return f"{re.escape(folder)}/.*"


def _notes_reads(root: Path) -> bool:
    """Return whether this disk keeps access times. One that is mounted with `noatime` does not."""
    probe = root / ".git"
    os.utime(probe, ns=(_NEVER_READ, probe.stat().st_mtime_ns))
    probe.read_bytes()
    status = probe.stat()
    return stat.S_ISREG(status.st_mode) and status.st_atime_ns != _NEVER_READ
