"""A clock that stands still while the process does, so that time asleep counts for no timeout."""

import asyncio
import subprocess
import time
from collections.abc import Coroutine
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
    """Do what `asyncio.run` does, on an `AwakeLoop`."""
    with asyncio.Runner(loop_factory=AwakeLoop) as runner:
        return runner.run(work)


def communicate(process: subprocess.Popen[Any], timeout: float) -> tuple[Any, Any]:
    """Do what `Popen.communicate` does, and count only time awake. Blocking."""
    clock = AwakeClock()
    while True:
        try:
            return process.communicate(timeout=TICK)
        except subprocess.TimeoutExpired:
            if clock.seconds() >= timeout:
                raise
