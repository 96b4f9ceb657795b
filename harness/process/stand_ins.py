"""Doing without mounts: a file that is swapped while commands run, and a folder of links for another."""

import filecmp
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_commands: Counter[Path] = Counter()
"""How many commands are using each swapped file."""


@contextmanager
def swapped(file: Path, other: Path, original: bytes) -> Iterator[None]:
    """Give a file another's text until the last command that needs that has ended, and then `original`.

    Whatever a command has put in its place does not stay there.
    """
    if not other.is_file() or not (_commands[file] or file.is_file()):
        yield
        return
    if not _commands[file]:
        _replace(file, other.read_bytes())
    _commands[file] += 1
    try:
        yield
    finally:
        _commands[file] -= 1
        if not _commands[file]:
            del _commands[file]
            with suppress(FileNotFoundError):  # Its folder is gone.
                _replace(file, original)


def _replace(file: Path, text: bytes) -> None:
    """Write a file through no link. A folder in its place may hold work, and is moved."""
    file.parent.chmod(file.parent.stat().st_mode | 0o700)
    if file.is_dir() and not file.is_symlink():
        file.rename(Path(tempfile.mkdtemp(prefix="replaced-", dir=file.parent), file.name))
    file.unlink(missing_ok=True)
    with file.open("xb") as stream:
        stream.write(text)


@contextmanager
def linked(folder: Path, protected: Collection[Path], others: Collection[Path]) -> Iterator[Path]:
    """Yield a folder of links to this one's entries and to `others`. What is new in it is copied back.

    Landlock lets nothing be created beside a protected file. Here a program can, and can also replace a file,
    as an agent does when it renews its login. Nothing is copied to a protected path.
    """
    with tempfile.TemporaryDirectory(prefix="harness-", ignore_cleanup_errors=True) as name:
        stand_in = Path(name).resolve() / folder.name
        stand_in.mkdir()
        targets = {entry.name: entry for entry in (*folder.iterdir(), *others)}
        for entry, target in targets.items():
            if target.exists() and not _is_lock(target):
                (stand_in / entry).symlink_to(target)
        try:
            yield stand_in
        finally:
            if stand_in.is_dir() and not stand_in.is_symlink():
                _copy_back(stand_in, folder, protected)


def _is_lock(path: Path) -> bool:
    return path.suffix == ".lock"


def _copy_back(source: Path, folder: Path, protected: Collection[Path]) -> None:
    """Copy plain files and folders. No link is followed on either side, since a command may have made it."""
    for entry in source.iterdir():
        target = folder / entry.name
        if entry.is_symlink() or _is_lock(entry) or target in protected:
            continue
        with suppress(OSError):  # One entry must not cost the others.
            if entry.is_dir() and not target.is_symlink():
                target.mkdir(entry.stat().st_mode & 0o777, exist_ok=True)
                _copy_back(entry, target, protected)
            elif entry.is_file() and not (target.is_file() and filecmp.cmp(entry, target, shallow=False)):
                descriptor, draft = tempfile.mkstemp(prefix=f"{entry.name}-", dir=folder)
                os.close(descriptor)
                os.replace(shutil.copy2(entry, draft), target)
