"""Where idle worktrees wait, and how worktrees are removed. All calls block.

An idle worktree is moved aside and taken out of git's list, so to the user it is gone. It comes back under
its old path, which a virtualenv or a node_modules folder inside it has recorded.
"""

import os
import secrets
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from harness.core.errors import HarnessError
from harness.core.paths import folders_of
from harness.repo.worktrees import erase
from harness.worktrees.files import WorktreeFiles
from harness.worktrees.records import Record, Records

IDLE = ".idle"
TRASH = ".trash"
PRIVATE_CACHES = ".caches"
# Some caches, such as Go's, make their folders read-only.
_DELETE = 'rm -rf -- "$@" || { chmod -R u+rwX -- "$@"; rm -rf -- "$@"; }'


def idle_path(record: Record) -> Path:
    return Path(record.path).parent / IDLE / record.name


def cache_layer(record: Record) -> Path:
    """Return the folder with what a worktree's `install` and `setup` wrote to private caches."""
    return Path(record.path).parent / PRIVATE_CACHES / f"layer-{record.name}"


def drop_cache_layer(record: Record) -> None:
    throw_away(cache_layer(record), Path(record.path).parent)


def _idle_names(records: Records) -> set[str]:
    try:
        return set(os.listdir(records.trees / IDLE))
    except (FileNotFoundError, NotADirectoryError):
        return set()


def surplus(records: Records, size: int | None) -> list[str]:
    """List the worktrees to remove: those without work, except `size` idle ones, preferably set up."""
    spare = [record for name in records.names() if (record := records.read(name)) and not record.holds_work]
    usable = _idle_names(records)  # One under an earlier HARNESS_HOME is never reused.
    # A resource that needs a teardown, such as a database, must not outlast the command.
    idle = [record for record in spare if record.name in usable and not record.teardown]
    idle.sort(key=lambda record: not record.ready)
    return [record.name for record in spare if record not in idle[:size]]


def claim(records: Records, name: str) -> tuple[Record, FileLock] | None:
    """Lock a worktree of ours that no one is using, and read its record under that lock."""
    if not records.file(name).exists() or not (lock := records.lock(name)):
        return None
    if record := records.read(name):
        return record, lock
    lock.release()
    return None


def idle_records(records: Records, taken: set[str]) -> list[Record]:
    return [record for name in sorted(_idle_names(records) - taken) if (record := records.read(name))]


def claim_idle(
    records: Records, ready: bool | None, taken: set[str], commit: str
) -> tuple[Record, FileLock] | None:
    """Lock an idle worktree. `ready` says whether to prefer one that is set up, and None takes any.

    One that was last opened at this commit comes first, since the commit may need a setup of its own.
    """
    if ready is None:
        names = sorted(_idle_names(records) - taken)
    else:
        found = idle_records(records, taken)
        found.sort(key=lambda record: (bool(record.ready) != ready, record.base != commit))
        names = [record.name for record in found]
    return next(filter(None, (claim_if_idle(records, name) for name in names)), None)


def claim_if_idle(records: Records, name: str) -> tuple[Record, FileLock] | None:
    if claimed := claim(records, name):
        record, lock = claimed
        if not record.holds_work and idle_path(record).is_dir() and not idle_path(record).is_symlink():
            return claimed
        lock.release()
    return None


def park(files: WorktreeFiles) -> None:
    """Move a worktree aside and out of git's list. Its work must be saved."""
    record = files.record
    if (head := files.git_dir.head()).branch:
        files.git_dir.clear_locks(None)
        files.git_dir.leave_branch(head.commit or record.base)
    _drop_caches(files)
    # Move it first: a person may write there while it has its old path, even after a crash.
    idle_path(record).parent.mkdir(exist_ok=True)
    files.path.rename(idle_path(record))
    record.holds_work, record.branch, record.size = False, None, 0
    files.records.write(record)
    files.private.reset()
    files.git_dir.unlist()


def unpark(files: WorktreeFiles) -> None:
    """Bring an idle worktree back under its old path."""
    idle_path(files.record).rename(files.path)
    files.git_dir.relist()


def remove_traces(files: WorktreeFiles, *, sweep: bool) -> bool:
    """Remove the last user's changes that git does not see. Return False if the worktree cannot be reused.

    Each tracked file that it touched in any way is deleted, for the checkout to write again. That covers
    modes, hard links, extended attributes, times, and line endings that git takes for the same. With `sweep`,
    the same walk removes all that is untracked and that setup did not make.
    """
    tracked = set(files.listed("ls-files"))
    folders = folders_of(tracked)
    usual, walked = _properties(idle_path(files.record).parent), [""]
    for folder in walked:
        if _properties(files.path / folder) != usual:
            return False
        prefix = f"{folder}/" if folder else ""
        for entry in list(os.scandir(files.path / folder)):
            path = prefix + entry.name
            if entry.name == ".git":
                if folder and folder not in files.record.submodules:
                    erase(files.path / path)
            elif entry.is_dir(follow_symlinks=False):
                if path in folders:
                    walked.append(path)
                elif sweep:
                    files.remove_untracked(f"{path}/")
            elif path in tracked:
                if entry.stat(follow_symlinks=False).st_ctime_ns >= files.record.handed_out:
                    os.unlink(entry)
            elif not (entry.is_symlink() or entry.is_file()):  # A pipe or a socket.
                os.unlink(entry)
            elif sweep:
                files.remove_untracked(path)
    return True


def _properties(folder: Path) -> tuple[int, list[str]]:
    """Return a folder's mode and the names of its extended attributes, where Python can list them."""
    names = []
    if sys.platform == "linux":
        with suppress(OSError):  # The file system has none.
            names = sorted(os.listxattr(folder))
    return folder.stat().st_mode, names


def discard(files: WorktreeFiles) -> None:
    """Remove a worktree whose work is saved. That needs no free disk space."""
    _drop_caches(files)
    drop_cache_layer(files.record)
    for folder in (files.path, idle_path(files.record)):
        throw_away(folder, files.path.parent)
    files.record.holds_work = False
    with suppress(HarnessError, OSError):  # After a crash, a half-deleted git folder would look like work.
        files.records.write(files.record)
    files.git_dir.forget()
    files.records.delete(files.record.name)
    if files.path.parent != files.records.trees:  # No later command cleans an old HARNESS_HOME.
        empty_trash(files.path.parent, wait=False)


def _drop_caches(files: WorktreeFiles) -> None:
    """Remove the private caches of a worktree's last user, so that the next one runs nothing from them."""
    trees = files.path.parent
    for folder in (trees / PRIVATE_CACHES).glob(f"{files.record.name}*"):
        throw_away(folder, trees)


def throw_away(folder: Path, trees: Path) -> None:
    """Move a folder to the trash beside the worktrees, or delete it if the disk is too full for that."""
    if os.path.lexists(folder):
        try:
            (trees / TRASH).mkdir(exist_ok=True)
            folder.rename(trees / TRASH / f"{folder.name}-{secrets.token_hex(4)}")
        except OSError:
            _delete([folder], wait=True)


def empty_trash(trees: Path, wait: bool) -> None:
    with suppress(OSError):
        if folders := list((trees / TRASH).iterdir()):
            _delete(folders, wait)


def _delete(folders: list[Path], wait: bool) -> None:
    """Delete folders. A large tree takes seconds, so that may go on after the command has ended."""
    subprocess.run(
        ["/bin/sh", "-c", _DELETE if wait else f"({_DELETE}) &", "sh", *folders],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
    )
