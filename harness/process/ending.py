"""Ending processes: first asked, then killed."""

import signal
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import psutil

from harness.process.marks import is_alive

GRACE = 2.0
"""Seconds between SIGTERM and SIGKILL."""
_PATIENCE = 5.0
"""Seconds to go on killing. A process that is stuck in the kernel must not hang the run."""


def ending(find: Callable[[], list[psutil.Process]], spare: int | None = None) -> Iterator[float]:
    """Ends what `find` finds until it finds nothing, and yields the pauses for its caller to sleep.

    `spare` is a process that ends by itself after the others, and so gets no SIGTERM.
    """
    start = time.monotonic()

    def waited() -> float:
        return time.monotonic() - start

    while waited() < GRACE + _PATIENCE and (processes := find()):
        if waited() >= GRACE:
            send(signal.SIGKILL, processes)
            yield 0.005
            continue
        asked = [process for process in processes if process.pid != spare]
        send(signal.SIGTERM, asked)
        send(signal.SIGCONT, asked)  # A stopped process could not act on it.
        yield 0.001
        # What they start while they clean up is left alone until they are gone.
        while waited() < GRACE and any(map(is_alive, asked)):
            yield min(0.05, waited() / 2)


def send(number: signal.Signals, processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):  # psutil also refuses a pid that has passed to another process.
            process.send_signal(number)
