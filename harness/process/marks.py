"""Finds all descendants of a child process, wherever they went, and ends them: SIGTERM, then SIGKILL.

Descendants inherit two marks. One is an environment variable, which lists the commands of nested runs too.
The other, on Linux, is a number in the limit on file locks, which the kernel has ignored since 2.4.25. That
one outlasts `env -i` and servers that write their title over their environment, and one system call reads it.
"""

import hashlib
import os
import resource
import secrets
import shutil
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

import psutil

from harness.core.clock import AwakeClock

VARIABLE = "HARNESS_MARKS"
_RLIMIT_LOCKS = 10
_COMMAND_BITS = 30
_MAX_ROUNDS = 20

GRACE = 2.0
"""Seconds between SIGTERM and SIGKILL."""
_KILL_SECONDS = 5.0
"""Seconds to go on killing. A process that is stuck in the kernel must not hang the run."""


@cache
def find_prlimit() -> str | None:
    """Find util-linux's `prlimit`, if it can set our number. Python could only do so after a slow fork."""
    if sys.platform == "linux" and resource.getrlimit(_RLIMIT_LOCKS)[1] == resource.RLIM_INFINITY:
        return shutil.which("prlimit", path=os.defpath) or shutil.which("prlimit")
    return None


@dataclass(frozen=True)
class Mark:
    """Identifies the processes of one command of a run or, where `command` is None, of all of them."""

    run: str
    command: int | None = field(default_factory=lambda: secrets.randbits(_COMMAND_BITS))

    @property
    def _run_number(self) -> int:
        return int.from_bytes(hashlib.sha256(self.run.encode()).digest()[:4]) | 1 << 32

    def variables(self) -> dict[str, str]:
        return {VARIABLE: f"{os.environ.get(VARIABLE, '')} {self._run_number}:{self.command}".strip()}

    def launcher(self) -> list[str]:
        """Return the arguments to put before a command."""
        number = self._run_number << _COMMAND_BITS | (self.command or 0)
        return [setter, f"--locks={number}:", "--"] if (setter := find_prlimit()) else []

    def find_processes(self, session: int | None = None) -> list[psutil.Process]:
        """Return the other live processes that have this mark or are in that session."""
        run, found, seen = self._run_number, [], {os.getpid()}
        # One that forks and exits while we look has left a process that was not in the list.
        for _ in range(_MAX_ROUNDS):
            if not (pids := set(psutil.pids()) - seen):
                break
            seen |= pids
            for pid in pids:
                try:
                    if os.getsid(pid) == session or self._is_on(pid, run):
                        found.append(psutil.Process(pid))
                except (OSError, psutil.Error):
                    continue  # It has just ended, or is another user's.
            if found := list(filter(is_alive, found)):
                break
        return found

    def _is_on(self, pid: int, run: int) -> bool:
        if sys.platform == "linux" and find_prlimit():
            number = resource.prlimit(pid, _RLIMIT_LOCKS)[0]
            if number == resource.RLIM_INFINITY:
                return False
            its_run, its_command = divmod(number, 1 << _COMMAND_BITS)
            if its_run == run:
                return self.command in (None, its_command)
        # Another run's number may have replaced ours, if that run was started by our command.
        marks = (mark.partition(":") for mark in psutil.Process(pid).environ().get(VARIABLE, "").split())
        return any(r == str(run) and (self.command is None or c == str(self.command)) for r, _, c in marks)


def in_session(session: int) -> list[psutil.Process]:
    """Return a session's live processes, from a single scan."""
    found = []
    for pid in psutil.pids():
        try:
            if os.getsid(pid) == session:
                found.append(psutil.Process(pid))
        except (OSError, psutil.Error):
            continue
    return list(filter(is_alive, found))


def is_alive(process: psutil.Process) -> bool:
    """Tell whether a process runs. A zombie does not, though without an init nobody may collect it."""
    try:
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.Error:
        return False


def end_gradually(find: Callable[[], list[psutil.Process]]) -> Iterator[float]:
    """Terminate, then kill, the processes that `find` returns. Yield the delays for the caller to sleep."""
    waited = AwakeClock().seconds

    def pause() -> float:
        return min(0.05, 0.001 + waited() / 4)

    while waited() < GRACE + _KILL_SECONDS and (processes := find()):
        if waited() >= GRACE:
            send_signal(signal.SIGKILL, processes)
            yield 0.005
            continue
        asked = [process for process in processes if not _is_bubblewrap(process)]
        send_signal(signal.SIGTERM, asked)
        send_signal(signal.SIGCONT, asked)  # A stopped process could not act on it.
        yield pause()
        # What they start while they clean up is left alone until they are gone.
        while waited() < GRACE and any(map(is_alive, asked)):
            yield pause()


def _is_bubblewrap(process: psutil.Process) -> bool:
    """Tell whether a process is bubblewrap, which at SIGTERM would kill everything inside it at once."""
    try:
        return process.name() == "bwrap"
    except psutil.Error:
        return False


def send_signal(number: signal.Signals, processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):  # psutil also refuses a pid that has passed to another process.
            process.send_signal(number)
