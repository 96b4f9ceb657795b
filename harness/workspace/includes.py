"""`.worktreeinclude`: the ignored files of the user's checkout that every worktree gets a copy of."""

import fcntl
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from harness.repo.repository import Repository
from harness.workspace.products import Stamps, stamp

INCLUDE_FILE = ".worktreeinclude"
_FICLONE = 0x40049409  # ioctl_ficlone(2)


def read_includes(repo: Repository) -> Stamps:
    """The files that it names and that git ignores. Any other is someone's work, which travels by commit."""
    if not (repo.root / INCLUDE_FILE).is_file():
        return {}
    listing = ("ls-files", "-z", "--others", "--ignored")
    named = repo.git.fields(*listing, f"--exclude-from={INCLUDE_FILE}")
    not_ignored = set(repo.git.fields("ls-files", "-z", "--others", "--exclude-standard")) if named else set()
    return {path: stamp(repo.root / path) for path in named if path not in not_ignored and path[-1] != "/"}


def copy_includes(includes: Stamps, checkout: Path, worktree: Path) -> list[str]:
    """Gives the paths that were copied. Nothing is overwritten, and nothing is written through a link."""
    copied = []
    for path in includes:
        source, target = checkout / path, worktree / path
        if os.path.lexists(source) and not os.path.lexists(target) and target.resolve() == target:
            target.parent.mkdir(parents=True, exist_ok=True)
            _copy(source, target, checkout)
            copied.append(path)
    return copied


def _copy(source: Path, target: Path, checkout: Path) -> None:
    if source.is_symlink():
        # A link among the copies stays one. Any other must not let an agent write the user's file.
        inside = not source.readlink().is_absolute() and source.resolve().is_relative_to(checkout)
        if inside or not source.is_file():
            target.symlink_to(source.readlink() if inside else source.resolve())
            return
    if sys.platform == "linux":
        with suppress(OSError), source.open("rb") as original, target.open("wb") as clone:
            fcntl.ioctl(clone, _FICLONE, original.fileno())
            shutil.copystat(source, target)
            return
    shutil.copy2(source, target)
