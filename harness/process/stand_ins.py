"""Substitutes for bind mounts: a file that is swapped while commands run, and a folder of symlinks."""

import filecmp
import hashlib
import itertools
import os
import shutil
import stat
import tempfile
import threading
import uuid
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from harness.core.process_spec import StateFolder

STAND_INS = "harness-agents"
"""Where in an agent's folder its stand-ins lie."""
_STEP_SECONDS = 0.5
_commands: Counter[Path] = Counter()
"""How many commands are using each swapped file and each stand-in."""


@contextmanager
def swapped(file: Path, other: Path, original: bytes) -> Iterator[None]:
    """Give `file` the contents of `other` until the last command using it ends, then write `original`.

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
    """Write a file without following a symlink. A folder at that path may hold work, and is moved."""
    file.parent.chmod(file.parent.stat().st_mode | 0o700)
    if file.is_dir() and not file.is_symlink():
        file.rename(Path(tempfile.mkdtemp(prefix="replaced-", dir=file.parent), file.name))
    file.unlink(missing_ok=True)
    with file.open("xb") as stream:
        stream.write(text)


@contextmanager
def linked(state: StateFolder, protected: Collection[Path], worktree: Path) -> Iterator[Path]:
    """Yield a folder of symlinks that substitutes for an agent's folder, and copy back what is new in it.

    Landlock lets nothing be created beside a protected file. In the stand-in a program can take locks and
    replace files, as it does when it renews its login. Nothing is copied to a protected path.
    """
    folder = state.path
    # It lies where the login is hidden. Its path is the same at each start, since a CLI records it.
    name = hashlib.sha256(os.fsencode(worktree)).hexdigest()[:16]
    candidates = (folder / STAND_INS / f"{name}-{number}" / folder.name for number in itertools.count())
    stand_in = next(candidate for candidate in candidates if not _commands[candidate])
    shutil.rmtree(stand_in.parent, ignore_errors=True)  # Of a run that was killed.
    stand_in.mkdir(0o700, parents=True)
    shared, ended = _SharedFiles(folder, stand_in, protected), threading.Event()
    shared.update()
    for target in (*state.others, *folder.iterdir()):
        if target.exists() and not _is_lock(target) and not stand_in.is_relative_to(target):
            with suppress(FileExistsError):
                (stand_in / target.name).symlink_to(target)

    def keep_in_step() -> None:
        while not ended.wait(_STEP_SECONDS):
            shared.update()

    thread = threading.Thread(target=keep_in_step, daemon=True)
    thread.start()
    _commands[stand_in] += 1
    try:
        yield stand_in
    finally:
        del _commands[stand_in]
        ended.set()
        thread.join()
        shared.update()
        with suppress(OSError):
            _copy_back(stand_in, folder, {*protected, *(folder / name for name in shared.known)})
        shutil.rmtree(stand_in.parent, ignore_errors=True)


@dataclass
class _SharedFiles:
    """The JSON files of a folder, as hard links in its stand-in. Logins are among them.

    A program puts its lock beside the target of a symbolic link. And a renewed login ends the old one, so the
    user's own sessions and the other agents need it at once.
    """

    folder: Path
    stand_in: Path
    protected: Collection[Path]
    known: dict[str, int] = field(default_factory=dict)
    """The inode that both had last."""

    def update(self) -> None:
        """Link each file that one side has made or replaced into the other."""
        for name in {file.name for side in (self.folder, self.stand_in) for file in side.glob("*.json")}:
            real, own = self.folder / name, self.stand_in / name
            if real in self.protected or (real.is_symlink() and not _inode(own)):
                continue
            for source, target in ((own, real), (real, own)):
                if (inode := _inode(source)) and inode != self.known.get(name):
                    with suppress(OSError):
                        draft = target.with_name(f"{name}-{uuid.uuid4().hex}.lock")
                        os.link(source, draft, follow_symlinks=False)
                        draft.replace(target)
                        draft.unlink(missing_ok=True)  # It stays where both were the same file.
                        self.known[name] = inode
                    break


def _inode(path: Path) -> int | None:
    """Return a plain file's inode."""
    try:
        status = path.lstat()
    except OSError:
        return None
    return status.st_ino if stat.S_ISREG(status.st_mode) else None


def _is_lock(path: Path) -> bool:
    return path.suffix == ".lock"


def _copy_back(source: Path, folder: Path, protected: Collection[Path]) -> None:
    """Copy plain files and folders. No symlink is followed on either side: a command may have made it."""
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
