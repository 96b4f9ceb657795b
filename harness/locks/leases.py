"""Leases: one task at a time for a locked path, across runs.

A lease is a kernel lock, so a dead run frees it. Beside each lock, its holder notes which lease it waits
for. Following those notes finds a deadlock, in one run or between several.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock
from pydantic import ValidationError

from harness.core.events import LeaseChanged
from harness.core.model import Model
from harness.core.patterns import matches
from harness.core.protocols import Emit
from harness.locks.write_lock import lock_name, try_lock

POLL_SECONDS = 0.05


class _Note(Model):
    holder: str
    born: float
    wants: str | None


@dataclass(eq=False)
class Holder:
    """One task, as the leases know it."""

    task: str
    """Its RUN/ID."""
    born: float = field(default_factory=time.time)
    held: dict[str, FileLock] = field(default_factory=dict)
    turn: asyncio.Event = field(default_factory=asyncio.Event)


class Leases:
    def __init__(self, folder: Path, emit: Emit) -> None:
        self._folder = folder
        self._emit = emit
        self._waiters: defaultdict[str, list[Holder]] = defaultdict(list)
        self.arrival = asyncio.Lock()
        """Keeps tasks in their order while they work out which leases they want."""

    async def take(self, holder: Holder, keys: set[str]) -> bool:
        """Wait for these leases too. True when the task had to give way, and so let go for a time."""
        wanted = sorted(keys | set(holder.held))
        gave_way = False
        while missing := [key for key in wanted if key not in holder.held]:
            if not await self._acquire(holder, missing[0]):
                gave_way = True
                self.release(holder)
                await asyncio.sleep(3 * POLL_SECONDS)  # A waiter in another process has to notice.
        return gave_way

    def release(self, holder: Holder) -> None:
        while holder.held:
            key, lock = holder.held.popitem()
            self._note_file(key).unlink(missing_ok=True)
            lock.release()
            self._wake(key)
            self._emit(LeaseChanged(key=key, status="released").of(holder.task))

    async def _acquire(self, holder: Holder, key: str) -> bool:
        line = self._waiters[key]
        line.append(holder)
        try:
            if not self._try(holder, key):
                self._emit(LeaseChanged(key=key, status="waiting").of(holder.task))
                self._note(holder, wants=key)
            while key not in holder.held and not self._must_give_way(holder, key):
                # Only the first in line can get the lease, and only a holder can be in a deadlock.
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS if line[0] is holder or holder.held else None):
                        await holder.turn.wait()
                holder.turn.clear()
                self._try(holder, key)
        finally:
            line.remove(holder)
            self._wake(key)
            self._note(holder, wants=None)
            self._emit(
                LeaseChanged(key=key, status="held" if key in holder.held else "released").of(holder.task)
            )
        return key in holder.held

    def _try(self, holder: Holder, key: str) -> bool:
        if self._waiters[key][0] is holder and (lock := try_lock(self._folder / lock_name(key))):
            holder.held[key] = lock
        return key in holder.held

    def _wake(self, key: str) -> None:
        if line := self._waiters[key]:
            line[0].turn.set()

    def _must_give_way(self, holder: Holder, key: str) -> bool:
        """Whether waiting for this key closes a circle in which this task is the youngest."""
        circle: dict[str, float] = {}
        wanted: str | None = key
        while wanted and (note := self._read_note(wanted)) and note.holder not in circle:
            circle[note.holder] = note.born
            if wanted in holder.held:
                return max(circle, key=lambda name: (circle[name], name)) == note.holder
            wanted = note.wants
        return False

    def _note(self, holder: Holder, wants: str | None) -> None:
        note = _Note(holder=holder.task, born=holder.born, wants=wants)
        for key in holder.held:
            self._note_file(key).write_text(note.model_dump_json())

    def _read_note(self, key: str) -> _Note | None:
        try:
            return _Note.model_validate_json(self._note_file(key).read_bytes())
        except (FileNotFoundError, ValidationError):  # Free, or half written: the next look will tell.
            return None

    def _note_file(self, key: str) -> Path:
        return self._folder / f"{lock_name(key)}.json"


def lease_key(locked: Sequence[str], path: str) -> str | None:
    """The folder or file that a `lock` pattern matched, so `migrations/` gives each app one lease."""
    if not locked or not matches(locked, path):
        return None
    folders = (path[: index + 1] for index, letter in enumerate(path) if letter == "/")
    return next((folder for folder in folders if matches(locked, folder)), path)


def lease_keys(locked: Sequence[str], paths: Iterable[str]) -> set[str]:
    return {key for path in paths if (key := lease_key(locked, path))} if locked else set()


def declared_keys(locked: Sequence[str], writes: Sequence[str], tracked: Iterable[str]) -> set[str]:
    """The leases that a task's `writes` covers, whether or not their paths exist yet."""
    named = [pattern.removeprefix("./").lstrip("/") for pattern in (*writes, *locked) if pattern[:1] != "!"]
    # A pattern stands for a path that it would match. Without its slash, a name may still be a folder.
    examples = [name if lease_key(locked, name) else f"{name}/" for name in named]
    keys = lease_keys(locked, (path for path in (*tracked, *examples) if matches(writes, path)))
    return {key for key in keys if not set(key) & set("*?[")}
