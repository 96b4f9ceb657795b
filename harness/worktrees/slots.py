"""A small number and ten ports for each worktree in use, across all of a user's processes."""

import errno
import os
import socket
from collections.abc import Container
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from filelock import FileLock

from harness.core.errors import HarnessError
from harness.locks.write_lock import try_lock
from harness.worktrees.records import digest

PORTS_PER_SLOT = 10
# Above the ports of common servers, and below those that Linux and macOS hand out by themselves.
FIRST_PORT = 20000
SLOTS = 1200


@dataclass(frozen=True)
class Slot:
    """A number and the first of its ports, held under a lock."""

    number: int
    port: int
    lock: FileLock
    reservation: Path

    def reserve(self, record: Path) -> None:
        """Reserve the slot after this process ends, since the worktree's database may be named after it."""
        self.unreserve()
        self.reservation.symlink_to(record)

    def unreserve(self) -> None:
        self.reservation.unlink(missing_ok=True)


class Slots:
    """Hands out the slots that no worktree of this user's has."""

    def __init__(self, home: Path) -> None:
        self._folder = home / "slots"
        # Two users of one machine share no locks, so they start at different ports.
        self._offset = int(digest(str(home)), 16)
        self._taken: set[int] = set()

    def take(self, record: Path, preferred: int, avoided: Container[int] = ()) -> Slot:
        others = (number for number in range(1, SLOTS + 1) if number not in avoided)
        for number in chain([preferred], others):
            if number and number not in self._taken and (slot := self._try(number, record)):
                self._taken.add(number)
                return slot
        raise HarnessError(
            f"No slot has {PORTS_PER_SLOT} free ports, from {FIRST_PORT} on.",
            "Lower --jobs, or remove old worktrees with: harness clean",
        )

    def free(self, slot: Slot) -> None:
        slot.lock.release()
        self._taken.discard(slot.number)

    def _try(self, number: int, record: Path) -> Slot | None:
        if not (lock := try_lock(self._folder / f"{number}.lock")):
            return None
        port = FIRST_PORT + (self._offset + number) % SLOTS * PORTS_PER_SLOT
        slot = Slot(number, port, lock, self._folder / f"{number}.reserved")
        if slot.reservation.exists():
            usable = os.readlink(slot.reservation) == str(record)
        else:
            usable = not any(map(_in_use, range(port, port + PORTS_PER_SLOT)))
        if usable:
            return slot
        lock.release()
        return None


def _in_use(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError as error:
            return error.errno == errno.EADDRINUSE
    return False
