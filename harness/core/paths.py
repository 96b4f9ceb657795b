"""Paths as plain text, for the code that runs at each step of each task. Pathlib is slow there."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

_MOST_LINKS = 40
"""In one path. The kernel follows no more either."""


def is_inside(path: str, folders: Iterable[str]) -> bool:
    """Say whether a path is one of these folders or lies in one. All are absolute and normalised."""
    return any(folder in (path, "/") or path.startswith(f"{folder}/") for folder in folders)


def parents(path: str) -> Iterator[str]:
    """Yield the folders above an absolute, normalised path, the nearest first."""
    while path != "/":
        path = path.rpartition("/")[0] or "/"
        yield path


def read_text(file: str | Path) -> str:
    """Return a file's text without its last newline, or nothing where there is no plain file."""
    try:
        if not stat.S_ISREG(os.stat(file).st_mode):
            return ""
        with open(file, "rb", buffering=0) as stream:
            return os.fsdecode(stream.read()).removesuffix("\n")
    except ValueError:  # The name holds a NUL.
        return ""
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return ""
        raise


def folders_of(paths: Iterable[str]) -> set[str]:
    """Return all folders that these relative paths lie in, without the top one."""
    folders: set[str] = set()
    for folder in {path.rpartition("/")[0] for path in paths}:
        while folder and folder not in folders:
            folders.add(folder)
            folder = folder.rpartition("/")[0]
    return folders


class Resolver:
    """Follows links, and asks the disk once about each name. So make a new one for each decision."""

    def __init__(self) -> None:
        self._targets: dict[str, str | None] = {}

    def real(self, path: str | Path) -> str:
        """Return what `os.path.realpath` does."""
        return self._follow(path)[0]

    def existing(self, paths: Iterable[str | Path]) -> list[str]:
        """Return the real paths of those that exist."""
        return [self.real(path) for path in paths if os.path.exists(path)]

    def links(self, path: str | Path) -> list[str]:
        """Return every link that is followed on the way to a path, each at its real place."""
        return self._follow(path)[1]

    def _follow(self, path: str | Path) -> tuple[str, list[str]]:
        whole = str(path) if os.path.isabs(path) else f"{os.getcwd()}/{path}"
        here, ahead = "", whole.split("/")[::-1]
        links: list[str] = []
        while ahead:
            name = ahead.pop()
            if name in ("", "."):
                continue
            step = f"{here}/{name}"
            if name == "..":
                here = here.rpartition("/")[0]
            elif len(links) < _MOST_LINKS and (target := self._target(step)):
                links.append(step)
                ahead += target.split("/")[::-1]
                if target.startswith("/"):
                    here = ""
            else:
                here = step
        return here or "/", links

    def _target(self, path: str) -> str | None:
        if path not in self._targets:
            try:
                self._targets[path] = os.readlink(path)
            except (OSError, ValueError):
                self._targets[path] = None
        return self._targets[path]
