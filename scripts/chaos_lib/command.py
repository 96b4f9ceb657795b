"""The real command, forked from a process that has imported it, and paused at chosen points.

A point is the moment before the command starts a process or renames or removes a file. Python's audit hook
reports these, so the product needs no hook of its own.
"""

import os
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

from chaos_lib.world import World
from harness.cli.main import main

POINTS = ("subprocess.Popen", "os.rename", "os.remove")
LOCKS = {"landing": "/landing.lock", "queue": "/harness/queues/"}


@dataclass(frozen=True)
class Point:
    number: int
    after: str = "start"
    """What it is counted from: the command's start, or its reaching for one of `LOCKS`."""
    time: int = 0
    """Which time that it reaches for the lock, from 0."""


class Command:
    def __init__(
        self, world: World, where: str, args: list[str], points: list[Point], patch: Callable[[], None]
    ) -> None:
        self._folder = world.folder / where
        self._output = [tempfile.TemporaryFile("w+", dir=world.folder) for _ in range(2)]  # noqa: SIM115
        (self._hear, tell), (wait, self._answer) = os.pipe(), os.pipe()
        self.pid = os.fork()
        if not self.pid:
            self._be(world, args, patch, _Watch(points, tell, wait))
        os.close(tell)
        os.close(wait)

    def fileno(self) -> int:
        """Return what can be read once the command has reached a point, or has ended."""
        return self._hear

    def reached(self) -> int | None:
        """Return the index of the point at which it waits for `release`, or None at its end."""
        index = os.read(self._hear, 1)
        return index[0] if index else None

    def release(self) -> None:
        try:
            os.write(self._answer, b".")
        except BrokenPipeError:
            return

    def finish(self) -> tuple[int, str, str]:
        status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        os.close(self._hear)
        os.close(self._answer)
        with self._output[0] as stdout, self._output[1] as stderr:
            stdout.seek(0)
            stderr.seek(0)
            return status, stdout.read(), stderr.read()

    def _be(self, world: World, args: list[str], patch: Callable[[], None], watch: "_Watch") -> NoReturn:
        status = 0
        try:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            for number, file in enumerate(self._output, 1):
                os.dup2(file.fileno(), number)
            # Commands share a batch only if their variables are the same, apart from a terminal's.
            variables = world.variables | {"WINDOWID": str(os.getpid()), "TMPDIR": str(world.folder / "tmp")}
            os.environ.clear()
            os.environ.update(variables)
            tempfile.tempdir = None
            os.chdir(self._folder)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            sys.argv = ["harness", *args]
            patch()
            sys.addaudithook(watch)
            main()
        except SystemExit as end:
            status = int(end.code or 0)
        except BaseException:
            traceback.print_exc()
            status = 99
        finally:
            try:
                sys.stdout.flush()
            finally:
                os._exit(status)


class _Watch:
    def __init__(self, points: list[Point], tell: int, wait: int) -> None:
        self._points, self._tell, self._wait = points, tell, wait
        self._starts: dict[str, list[int]] = {"start": [0], **{name: [] for name in LOCKS}}
        """The count at the start of the command, and each time that it reached for a lock."""
        self._count = 0
        self._lock = threading.RLock()

    def __call__(self, event: str, args: tuple[object, ...]) -> None:
        if event == "open":
            for name, path in LOCKS.items():
                if path in str(args[0]):
                    self._starts[name].append(self._count)
        if event not in POINTS:
            return
        with self._lock:
            self._count += 1
            for index, point in enumerate(self._points):
                if self._starts[point.after][point.time : point.time + 1] == [self._count - point.number]:
                    os.write(self._tell, bytes([index]))
                    os.read(self._wait, 1)
