"""Asking whether a process holds one of the lock files beside the journal."""

import fcntl
from pathlib import Path


def is_held(lock: Path) -> bool:
    """Whether someone holds a lock file. Two who ask at once do not take each other for its holder."""
    try:
        with lock.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
