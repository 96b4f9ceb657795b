"""A clock that pauses while the process is suspended, so that sleep does not trigger timeouts."""

import asyncio
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Coroutine, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE
from typing import Any, TypeVar

T = TypeVar("T")

TICK = 0.25
"""Seconds between two readings of a clock, at most."""


class AwakeClock:
    """Counts seconds from its creation. It must be read at every tick: a longer gap is taken for sleep.

    That covers SIGSTOP, a closed lid and a paused virtual machine alike.
    """

    def __init__(self) -> None:
        self._last = time.monotonic()
        self._seconds = 0.0

    def seconds(self) -> float:
        now = time.monotonic()
        self._seconds += min(now - self._last, 2 * TICK)
        self._last = now
        return self._seconds


class AwakeLoop(asyncio.SelectorEventLoop):
    """An event loop on that clock. Every timeout on it follows, those of libraries too."""

    def __init__(self) -> None:
        self._clock = AwakeClock()
        super().__init__()
        self._tick()

    def time(self) -> float:
        return self._clock.seconds()

    def _tick(self) -> None:
        self.call_later(TICK, self._tick)


def run_loop(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine as `asyncio.run` does, on an `AwakeLoop`."""
    with asyncio.Runner(loop_factory=AwakeLoop) as runner:
        return runner.run(work)


def run_timed(
    command: Sequence[str], *, timeout: float, stdin: bytes = b"", cwd: Path, env: Mapping[str, str]
) -> subprocess.CompletedProcess[bytes]:
    """Run a program for at most `timeout` seconds awake, and return its output. Blocking.

    After that, all of its process group is killed and `TimeoutExpired` is raised.
    """
    with tempfile.TemporaryFile() as source:
        source.write(stdin)
        source.seek(0)
        with subprocess.Popen(
            command, cwd=cwd, env=env, stdin=source, stdout=PIPE, stderr=PIPE, start_new_session=True
        ) as process:
            stdout, stderr = communicate_timed(process, timeout)
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def communicate_timed(process: subprocess.Popen[bytes], timeout: float) -> tuple[bytes, bytes]:
    """Return a process's output and errors, or kill its process group and raise `TimeoutExpired`."""
    clock = AwakeClock()
    try:
        while clock.seconds() < timeout:
            with suppress(subprocess.TimeoutExpired):
                return process.communicate(timeout=TICK)
    finally:
        if process.returncode is None:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
    raise subprocess.TimeoutExpired(process.args, timeout)
