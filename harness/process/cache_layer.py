"""What `install` and `setup` wrote to the user's caches, on code that has not landed.

That must stay out of the real caches, and yet the checks of that code must see it. So it is kept in a folder,
which later commands of the same worktree see on top of the real caches, and cannot change.
"""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from shutil import rmtree
from urllib.parse import quote, unquote

from harness.core.paths import entries_in
from harness.process import logins


@dataclass(frozen=True)
class CacheLayer:
    """The folder that holds it. It has either overlays or a mirror, as the sandbox allows."""

    folder: Path

    @property
    def mirror(self) -> Path:
        """The private caches of a sandbox that cannot overlay the real ones."""
        return self.folder / "mirror"

    def make_overlays(self, caches: Iterable[Path]) -> dict[Path, Path]:
        """Return the folder that takes the writes to each of these caches."""
        found = {cache: self.folder / "overlays" / quote(os.fsencode(cache), safe="") for cache in caches}
        for upper in found.values():
            upper.mkdir(parents=True, exist_ok=True)
        return found

    def overlays(self) -> dict[Path, Path]:
        """Return each cache that was written to, and the folder with those writes."""
        found = {
            Path(unquote(entry.name, errors="surrogateescape")): Path(entry.path)
            for entry in entries_in(str(self.folder / "overlays"))
            if entries_in(entry.path)
        }
        return {cache: upper for cache, upper in found.items() if cache.is_dir()}


def remove_logins(copies: Mapping[Path, Path]) -> None:
    """Remove the logins that a command wrote in its copy of each cache, where no sandbox would hide them."""
    for login in map(Path, map(os.path.realpath, logins.all_paths())):
        for cache, copy in copies.items():
            if login.is_relative_to(cache) and is_plain(written := copy / login.relative_to(cache)):
                with suppress(OSError):
                    (rmtree if written.is_dir() else os.unlink)(written)


def is_plain(path: Path) -> bool:
    """Return whether a path exists and passes through no symlink, which a command may have put there."""
    return os.path.lexists(path) and not path.is_symlink() and os.path.realpath(path) == str(path)
