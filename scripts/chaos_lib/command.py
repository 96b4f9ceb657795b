"""The real command, forked from a process that has imported it, and paused at chosen points.

A point is the moment before the command starts a process or renames or removes a file. Python's audit hook
reports these, so the product needs no hook of its own.
"""

import os
import select
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NoReturn

from chaos_lib.world import World
from harness.cli.main import main

POINTS = ("subprocess.Popen", "os.rename", "os.remove")
PATIENCE_SECONDS = 300


@dataclass(frozen=True)
class Point:
    number: int
    landing: int = 0
    """With 1 or more, it is counted from that taking of the landing lock."""


class Command:
    def __init__(self, world: World, args: list[str], points: list[Point], patch: Callable[[], None]) -> None:
        self._output = [world.folder / name for name in ("stdout", "stderr")]
        (self._hear, tell), (wait, self._answer) = os.pipe(), os.pipe()
        self.pid = os.fork()
        if not self.pid:
            self._be(world, args, patch, _Watch(points, tell, wait))
        os.close(tell)
        os.close(wait)

    def pauses(self) -> Iterator[int]:
        """The index of each point that is reached. The thread that reached it waits for `release`."""
        while select.select([self._hear], [], [], PATIENCE_SECONDS)[0]:
            if not (index := os.read(self._hear, 1)):
                return
            yield index[0]
        os.kill(self.pid, signal.SIGKILL)
        raise AssertionError("the command hung")

    def release(self) -> None:
        try:
            os.write(self._answer, b".")
        except BrokenPipeError:
            return

    def finish(self) -> tuple[int, str, str]:
        status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        os.close(self._hear)
        os.close(self._answer)
        stdout, stderr = (file.read_text() if file.exists() else "" for file in self._output)
        return status, stdout, stderr

    def _be(self, world: World, args: list[str], patch: Callable[[], None], watch: "_Watch") -> NoReturn:
        status = 0
        try:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            for number, file in enumerate(self._output, 1):
                os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), number)
            variables = world.variables | {"CHAOS_COMMAND": str(os.getpid()), "TMPDIR": str(world.folder)}
            os.environ.clear()
            os.environ.update(variables)
            tempfile.tempdir = None
            os.chdir(world.repo)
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
        self._starts = [0]
        """The count at the start of the command, and of each landing."""
        self._count = 0
        self._lock = threading.RLock()

    def __call__(self, event: str, args: tuple[object, ...]) -> None:
        if event == "open" and str(args[0]).endswith("landing.lock"):
            self._starts.append(self._count)
        if event not in POINTS:
            return
        with self._lock:
            self._count += 1
            for index, point in enumerate(self._points):
                if self._starts[point.landing : point.landing + 1] == [self._count - point.number]:
                    os.write(self._tell, bytes([index]))
                    os.read(self._wait, 1)
