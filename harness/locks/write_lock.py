"""The write lock: one read-check-write on one file, across tasks, threads and processes.

It is a kernel lock, so a dead holder frees it. `harness lock` starts here, so imports stay light.
"""

import hashlib
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from harness.core.git_folder import make_folder
from harness.core.waiting import wait_until

POLL_SECONDS = 0.01


def lock_name(key: str) -> str:
    return hashlib.sha256(os.fsencode(key)).hexdigest()[:32]


def try_lock(file: Path) -> FileLock | None:
    """Take a lock if it is free. The caller keeps the result: a dropped lock is released."""
    make_folder(file.parent)
    lock = FileLock(file, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return None
    return lock


@asynccontextmanager
async def holding(file: Path) -> AsyncIterator[None]:
    """Hold a lock file without blocking the loop."""
    lock = await wait_until(lambda: try_lock(file), every=POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()


def lock_file(path: Path) -> Path:
    """Return the lock file for a path. Inside a repository it is the same for every worktree."""
    path = Path(os.path.realpath(path))
    for root in (path, *path.parents):
        if file := worktree_lock_file(root / ".git", path.relative_to(root).as_posix()):
            return file
    from platformdirs import user_state_path

    return user_state_path("worktree-harness") / "locks" / lock_name(str(path))


def worktree_lock_file(git_dir: Path, relative: str) -> Path | None:
    """Return the lock file for a path in a worktree, or None if `git_dir` is not a repository's."""
    common = _common_folder(git_dir)
    return common and common / "harness" / "locks" / lock_name(relative)


def _common_folder(git: Path) -> Path | None:
    """Find the common git folder by gitrepository-layout(5). Importing GitPython would double start-up."""
    if git.is_file():
        git = git.parent / os.fsdecode(git.read_bytes()).removeprefix("gitdir: ").rstrip("\r\n")
    if (pointer := git / "commondir").is_file():
        git = git / os.fsdecode(pointer.read_bytes()).rstrip("\r\n")
    return git.resolve() if (git / "HEAD").exists() else None
