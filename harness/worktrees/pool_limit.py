"""Keeping what rests on disk between commands within `pool_gb`. All calls block."""

from collections.abc import Container
from contextlib import suppress
from dataclasses import replace

from harness.core.errors import HarnessError
from harness.settings.model import Settings
from harness.worktrees import idle
from harness.worktrees.files import WorktreeFiles
from harness.worktrees.install_store import InstallStore
from harness.worktrees.records import Records, size_of

_GB = 10**9
_SMALL_POOL = _GB // 2
_MOST_INSTALLS = 8


def shrink(records: Records, settings: Settings, store: InstallStore, used: Container[str]) -> list[str]:
    """Empty the idle worktrees and remove the installs that do not fit. Return the worktrees that do not.

    The latest install always stays. Next come the others that this command `used`, then idle worktrees, since
    a copy is cheaper than an install, and then older installs.
    """
    installs = list(store.installs())
    waiting = sorted(idle.idle_records(records, set()), key=lambda record: not record.ready)
    first = _size_at_rest(records, waiting[0].name, settings) if waiting else 0
    room = _limit(settings, max([first, *(install.size for install in installs[:1])]))
    room -= sum(install.size for install in installs[:1])

    def fits(size: int) -> bool:
        nonlocal room
        if size > room:
            return False
        room -= size
        return True

    others = installs[1:_MOST_INSTALLS]
    leaving = [one for one in others if one.name in used and not fits(one.size)]
    surplus: list[str] = []
    for record in waiting:
        if surplus or not fits(_size_at_rest(records, record.name, settings)):
            surplus.append(record.name)
    leaving += [one for one in others if one.name not in used and not fits(one.size)]
    for install in (*leaving, *installs[_MOST_INSTALLS:]):
        store.remove(install.name)
    return surplus


def _limit(settings: Settings, checkout: int) -> float:
    """Return the bytes that may stay. Unless `pool_gb` was raised, two checkouts of a large project."""
    if settings.pool_gb > Settings.model_fields["pool_gb"].default:
        return settings.pool_gb * _GB
    return min(settings.pool_gb * _GB, max(_SMALL_POOL, 2 * checkout))


def _size_at_rest(records: Records, name: str, settings: Settings) -> int:
    """Remove what an idle worktree's last task built, and return its size. Zero if it is in use again."""
    if not (claimed := idle.claim_if_idle(records, name)):
        return 0
    record, lock = claimed
    try:
        if not record.size:
            place = idle.idle_path(record)
            files = WorktreeFiles(records, replace(record, path=str(place)))
            with suppress(HarnessError, OSError, ValueError):  # It is measured as it is.
                if not record.teardown:
                    files.sweep(settings.keep)
            record.size = size_of(place) + size_of(idle.cache_layer(record))
            with suppress(HarnessError, OSError):
                records.write(record)
        return record.size
    finally:
        lock.release()
