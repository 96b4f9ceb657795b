"""The lock files beside the journal. Commands that only read get by without importing filelock."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def is_held(lock: Path) -> bool:
    """Return whether a lock file is held. It probes with a shared lock, so two probes do not collide."""
    try:
        with lock.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


@contextmanager
def locked(lock: Path) -> Iterator[None]:
    """Wait for a lock file, and hold it."""
    with lock.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # A child that was forked meanwhile shares the open file.
