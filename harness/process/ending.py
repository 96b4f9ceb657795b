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


def end_gradually(find: Callable[[], list[psutil.Process]]) -> Iterator[float]:
    """Ends what `find` finds until it finds nothing, and yields the pauses for its caller to sleep."""
    start = time.monotonic()

    def waited() -> float:
        return time.monotonic() - start

    def pause() -> float:
        return min(0.05, 0.001 + waited() / 4)

    while waited() < GRACE + _PATIENCE and (processes := find()):
        if waited() >= GRACE:
            send(signal.SIGKILL, processes)
            yield 0.005
            continue
        asked = [process for process in processes if not _is_bubblewrap(process)]
        send(signal.SIGTERM, asked)
        send(signal.SIGCONT, asked)  # A stopped process could not act on it.
        yield pause()
        # What they start while they clean up is left alone until they are gone.
        while waited() < GRACE and any(map(is_alive, asked)):
            yield pause()


def _is_bubblewrap(process: psutil.Process) -> bool:
    """It ends with its command. SIGTERM would make it kill all inside, with no time to clean up."""
    try:
        return process.name() == "bwrap"
    except psutil.Error:
        return False


def send(number: signal.Signals, processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):  # psutil also refuses a pid that has passed to another process.
            process.send_signal(number)
