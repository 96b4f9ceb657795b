"""Writing in a folder that an agent can write too, without following any symlink that it has put there."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class UntrustedFolder:
    """All that lies below `root`, which itself only the harness can replace. Calls block."""

    root: Path

    def write(self, file: Path, text: str | None) -> None:
        """Replace a file with a text and a newline. With no text it is only removed."""
        if text:
            self.write_bytes(file, os.fsencode(text) + b"\n")
        else:
            self.remove(file)

    def write_bytes(self, file: Path, data: bytes) -> None:
        """Replace a file, unless it has this content, since an agent's git may be reading it."""
        with self._opened(file.parent) as folder:
            try:
                created = _create(folder, file.name)
            except FileExistsError:
                if _holds(folder, file.name, data):
                    return
                _remove(folder, file.name)
                created = _create(folder, file.name)
            with open(created, "wb") as stream:
                stream.write(data)

    def copy(self, source: Path, file: Path) -> None:
        """Copy a file with its mtime. Git needs that to detect edits made in the same second as the index."""
        with self._opened(file.parent) as folder:
            _remove(folder, file.name)
            with suppress(FileNotFoundError), source.open("rb") as original:
                with open(_create(folder, file.name), "wb") as stream:
                    shutil.copyfileobj(original, stream)
                time = os.fstat(original.fileno()).st_mtime_ns
                os.utime(file.name, ns=(time, time), dir_fd=folder, follow_symlinks=False)

    def remove(self, path: Path) -> None:
        if os.path.lexists(path):
            with self._opened(path.parent) as folder:
                _remove(folder, path.name)

    def link(self, link: Path, target: str | Path) -> None:
        """Make a symlink, unless something has its name."""
        with self._opened(link.parent) as folder, suppress(FileExistsError):
            os.symlink(target, link.name, dir_fd=folder)

    def make_folder(self, path: Path) -> None:
        with self._opened(path):
            pass

    def names(self, path: Path) -> list[str]:
        with self._opened(path) as folder:
            return os.listdir(folder)

    @contextmanager
    def _opened(self, path: Path) -> Iterator[int]:
        """Yield a descriptor of a folder in here, which is made if need be.

        A symlink in its way is removed.
        """
        folder = os.open(self.root, os.O_RDONLY)
        try:
            for name in path.parts[len(self.root.parts) :]:
                inner = _open_folder(folder, name)
                os.close(folder)
                folder = inner
            yield folder
        finally:
            os.close(folder)


def _open_folder(parent: int, name: str) -> int:
    flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
    try:
        return os.open(name, flags, dir_fd=parent)
    except FileNotFoundError:
        pass
    except OSError:  # A file or a symlink.
        with suppress(OSError):
            os.unlink(name, dir_fd=parent)
    with suppress(FileExistsError):
        os.mkdir(name, dir_fd=parent)
    return os.open(name, flags, dir_fd=parent)


def _holds(folder: int, name: str, wanted: bytes) -> bool:
    """Return whether a plain file has just this content."""
    try:
        file = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    except OSError:
        return False
    try:
        return stat.S_ISREG(os.fstat(file).st_mode) and os.read(file, len(wanted) + 1) == wanted
    finally:
        os.close(file)


def _create(folder: int, name: str) -> int:
    return os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)


def _remove(folder: int, name: str) -> None:
    try:
        os.unlink(name, dir_fd=folder)
    except FileNotFoundError:
        pass
    except (IsADirectoryError, PermissionError):  # macOS raises PermissionError for a folder.
        shutil.rmtree(name, dir_fd=folder)
