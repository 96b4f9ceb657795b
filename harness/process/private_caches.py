"""Private copies of the user's cache and state folders, for a sandbox that cannot overlay them.

Environment variables lead the tools to a folder of the worktree's own. What the user's tools have installed
stays readable there through symlinks, and what they can fetch or build again starts empty.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from harness.core.paths import entries_in, is_inside
from harness.process import logins
from harness.process.cache_layer import is_plain
from harness.process.caches import movable_folders
from harness.process.rights import Rights

_MOST_ENTRIES = 64
"""Of one tool's folder. The folders beyond that are linked, and so are read-only."""
_CROWDED = 2000
_SMALL_FILE = 256 * 1024
# These tools run their packages from the cache, so a project of theirs needs all of it.
_PROJECT_FILES = {"CARGO_HOME": "Cargo.toml", "GOMODCACHE": "go.mod", "MAVEN_OPTS": "pom.xml"}
_PACKAGE_FOLDER = re.compile(r"(^|-|@v)\d+\.\d+")


def variables(
    own: Path, worktree: Path, given: Mapping[str, str], rights: Rights, below: Path | None = None
) -> dict[str, str]:
    """Fill the folder `own` unless it exists, and return the environment variables that lead there.

    It is filled from the real folders, or from the caches in `below`, an earlier command's own folder.
    """
    private = list(map(str, rights.private))
    writable = [str(path) for path, can_write in rights.paths.items() if can_write]
    folders = [
        folder
        for folder in movable_folders(given)
        if is_inside(real := os.path.realpath(folder.cache), private) and not is_inside(real, writable)
    ]
    if not own.exists():  # Once a command has had it, it may hold links that must not be followed.
        own.parent.mkdir(parents=True, exist_ok=True)
        draft = tempfile.mkdtemp(dir=own.parent, prefix=f"{own.name}.")
        mirror = _Mirror(rights)
        earlier = copies(below, given) if below else {}
        earlier = {root: copy for root, copy in earlier.items() if copy.name != "XDG_STATE_HOME"}
        for folder in folders:
            places = {os.path.realpath(folder.cache), _latest(folder.cache, earlier)}
            if _needs_packages(worktree, folder.variable):
                mirror.packages |= places
            elif folder.starts_empty:
                mirror.empty |= places
        for name, root in {folder.variable: folder.root for folder in folders}.items():
            mirror.make(_latest(root, earlier), f"{draft}/{name}")
        try:
            os.rename(draft, own)
        except OSError:  # Another process was first.
            shutil.rmtree(draft)
    found = {folder.variable: str(own / folder.variable) for folder in folders}
    if repository := found.get("MAVEN_OPTS"):
        found["MAVEN_OPTS"] = f"{given.get('MAVEN_OPTS', '')} -Dmaven.repo.local={repository}".strip()
    return found


def copies(own: Path, given: Mapping[str, str]) -> dict[Path, Path]:
    """Return each real folder that has a copy in the folder `own`, and that copy. Deep ones come first."""
    found = {Path(os.path.realpath(one.root)): own / one.variable for one in movable_folders(given)}
    return {root: found[root] for root in sorted(found, reverse=True) if is_plain(found[root])}


def _latest(folder: str, earlier: Mapping[Path, Path]) -> str:
    """Return an earlier command's copy of a folder, or else the real one."""
    real = Path(os.path.realpath(folder))
    found = (copy / real.relative_to(root) for root, copy in earlier.items() if real.is_relative_to(root))
    return str(next(filter(is_plain, found), real))


def _needs_packages(worktree: Path, variable: str) -> bool:
    name = _PROJECT_FILES.get(variable)
    return bool(name) and any(any(worktree.glob(f"{'*/' * depth}{name}")) for depth in range(3))


class _Mirror:
    """Makes a writable copy of a folder, as far as that is cheap."""

    def __init__(self, rights: Rights) -> None:
        self._hidden = list(map(str, rights.hidden))
        # A login that this command may use gets a link. Every other command could read a copy.
        self._as_they_are = {*map(str, rights.paths), *map(os.path.realpath, logins.all_paths())}
        self.empty: set[str] = set()
        self.packages: set[str] = set()
        """The folders that get a link to each package."""

    def make(self, source: str, target: str) -> None:
        """Mirror a folder that holds one for each tool, or a tool's own."""
        for inner in self._one_level(source, target):
            waiting, left = [inner], _MOST_ENTRIES
            for folder, place in waiting:
                needed = (folder, place) == inner or any(is_inside(one, [folder]) for one in self._listed())
                if is_inside(folder, self.packages):
                    as_link = bool(_PACKAGE_FOLDER.search(os.path.basename(folder)))
                else:
                    left -= len(entries_in(folder)) if left >= 0 else 0
                    as_link = left < 0 and not needed
                if as_link:
                    os.symlink(folder, place)
                else:
                    waiting += self._one_level(folder, place)

    def _listed(self) -> set[str]:
        return self.empty | self.packages

    def _one_level(self, source: str, target: str) -> list[tuple[str, str]]:
        """Make one folder with its files, and return the folders that belong in it."""
        os.mkdir(target)
        in_packages = is_inside(source, self.packages)
        entries = [] if source in self.empty or is_inside(source, self._hidden) else entries_in(source)
        if len(entries) > _CROWDED and not in_packages:
            return []
        folders = []
        for entry in entries:
            place = f"{target}/{entry.name}"
            with suppress(OSError):
                if entry.path in self._hidden:
                    continue
                if entry.is_symlink() and os.path.realpath(entry) in self._listed():
                    folders.append((os.path.realpath(entry), place))
                elif entry.is_symlink() or entry.path in self._as_they_are:
                    os.symlink(entry.path, place)
                elif entry.is_dir():
                    folders.append((entry.path, place))
                elif entry.is_file() and not in_packages and entry.stat().st_size <= _SMALL_FILE:
                    shutil.copy2(entry, place)
                else:
                    os.symlink(entry.path, place)
        return folders
