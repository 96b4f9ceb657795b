"""The machine's trouble. Each kind lasts while the first commands run, and none may cost a task."""

import errno
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from random import Random

import psutil

from chaos_lib.command import Command, Point
from chaos_lib.terminals import Call, Fault, Terminals
from chaos_lib.world import SHORT_TIMEOUT

DISK_BYTES = 2**28
"""Room for all the worktrees of any round."""


def on_a_small_disk(folder: Path, seed: int) -> object:
    """Play a round in a process that alone sees a small disk under the worktrees. Return its outcome."""
    disk = ["--dev-bind", "/", "/", "--size", str(DISK_BYTES), "--tmpfs", str(folder / "trees")]
    command = ["bwrap", *disk, sys.executable, sys.argv[0], "--seed", str(seed), "--inside", str(folder)]
    return pickle.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def move_the_repository(terminals: Terminals, commands: list[list[str]], point: Point) -> None:
    """Rename its folder under the running commands, and name it back when they have ended."""
    repo, moved = terminals.world.repo, terminals.world.folder / "moved"

    def move_repository(command: Command, dice: Random) -> None:
        repo.rename(moved)
        command.release()

    _run(terminals, commands, point, move_repository)
    if moved.exists():
        if repo.exists():  # A git that was at work makes the folders that it misses.
            terminals.tally["folders_remade"] += 1
            shutil.rmtree(repo)
        moved.rename(repo)


def fill_the_disk(terminals: Terminals, commands: list[list[str]], point: Point) -> None:
    """Leave no room under the worktrees until the commands have ended."""
    filler = terminals.world.folder / "trees/filler"
    assert shutil.disk_usage(filler.parent).total == DISK_BYTES, "this is not the round's own disk"

    def fill_disk(command: Command, dice: Random) -> None:
        try:
            with open("/dev/zero", "rb") as zeros, filler.open("wb", buffering=0) as file:
                shutil.copyfileobj(zeros, file)
        except OSError as error:
            assert error.errno == errno.ENOSPC, error
        command.release()

    _run(terminals, commands, point, fill_disk)
    filler.unlink(missing_ok=True)


def sleep_past_the_timeout(terminals: Terminals, commands: list[list[str]], point: Point) -> None:
    """Suspend a command while its next agent or check finishes. Sometimes `stop` is typed meanwhile."""
    stop = Call(["stop"])

    def oversleep(command: Command, dice: Random) -> None:
        command.release()
        if not _await_a_dawdler(psutil.Process(command.pid)):
            return
        os.kill(command.pid, signal.SIGSTOP)
        terminals.tally["slept_past_timeout"] += 1
        if len(commands) == 1 and dice.random() < 0.5:
            terminals.start(stop)
        time.sleep(SHORT_TIMEOUT + 0.5)
        os.kill(command.pid, signal.SIGCONT)

    _run(terminals, commands, point, oversleep)
    assert not stop.began or "is suspended" in stop.stderr, f"stop waited in silence: {stop.stderr}"


def _await_a_dawdler(command: psutil.Process) -> bool:
    """Return once a scripted agent or check is in its pause, or False if the command ends first."""
    deadline = time.monotonic() + 30
    while command.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
        with suppress(psutil.Error):
            if any(child.name() == "sleep" for child in command.children(recursive=True)):
                return True
        time.sleep(0.02)
    return False


def _run(terminals: Terminals, commands: list[list[str]], point: Point, fault: Fault) -> None:
    first, *others = commands
    terminals.run(Call(first, [(point, fault)]), *map(Call, others))
