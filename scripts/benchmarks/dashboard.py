"""What it costs to watch a run in which nothing happens, on a real pseudo-terminal."""

import os
import pty
import subprocess
import termios
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from scripts.benchmarks.lab import HARNESS, WRITE, Lab, names, plan, verify
from scripts.benchmarks.table import Figure, Row
from tests.support.project import Project

PATIENCE = 120


def waiting(lab: Lab) -> Iterator[Row]:
    """The CPU that the dashboard, and the run with its live table, use while 64 tasks wait."""
    ids, settling, seconds = names(lab.size(64, 2)), lab.size(3, 0), lab.size(10, 0.3)
    (started := lab.folder / "started").mkdir()
    writer = f'{WRITE}; touch "{started}/$HARNESS_TASK"; exec sleep 600'
    project = lab.project(writer, jobs=len(ids), writable=[str(started)])
    with _terminal(project, "run", "--plan", plan(project, ids)) as (run, table):
        _until(lambda: len(os.listdir(started)) == len(ids), run, table)
        with _terminal(project, "status", "--watch") as (dashboard, screen):
            _until(lambda: ids[0].encode() in screen, dashboard, screen)
            time.sleep(settling)
            start, before = time.perf_counter(), (_cpu(dashboard), _cpu(run))
            time.sleep(seconds)
            verify(dashboard.poll() is None and run.poll() is None, "it ended while it was measured")
            watching, running = _cpu(dashboard) - before[0], _cpu(run) - before[1]
            elapsed = Figure(time.perf_counter() - start, "s")
    work = f"`harness status --watch` while {len(ids)} scripted tasks wait"
    target = ("under 5% of a core", watching / elapsed.value < 0.05)
    yield Row(work, Figure(watching, "s of CPU"), "the time that passed", elapsed, target)
    yield Row("Their `harness run`, with its live table", Figure(running, "s of CPU"), "the same", elapsed)


def _cpu(process: subprocess.Popen[bytes]) -> float:
    """With that of its children that have ended, such as git."""
    return sum(psutil.Process(process.pid).cpu_times()[:4])


def _until(condition: Callable[[], bool], process: subprocess.Popen[bytes], screen: bytearray) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        alive = process.poll() is None and time.monotonic() < deadline
        verify(alive, f"{process.args!r} did not get going: {bytes(screen[-1000:])!r}")
        time.sleep(0.1)


@contextmanager
def _terminal(project: Project, *args: str | Path) -> Iterator[tuple[subprocess.Popen[bytes], bytearray]]:
    """`harness ARGS` on a terminal of 160 by 50, and all that it has drawn there."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (50, 160))
    screen = bytearray()

    def read() -> None:
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:  # Linux reports its end as EIO.
            while data := terminal.read(65536):
                screen.extend(data)

    threading.Thread(target=read, daemon=True).start()
    variables = os.environ | {"TERM": "xterm-256color"}
    with subprocess.Popen(
        [HARNESS, *args], cwd=project.path, env=variables, stdin=theirs, stdout=theirs, stderr=theirs
    ) as process:
        os.close(theirs)
        try:
            yield process, screen
        finally:
            process.terminate()
