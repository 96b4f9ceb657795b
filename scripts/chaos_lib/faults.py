"""What is done to a command at a point."""

import os
import signal
import time
from contextlib import suppress
from random import Random

import psutil

from chaos_lib.command import LOCKS, Command
from chaos_lib.world import World

# A smudge filter runs while git is writing the files of a landing. This one kills both git and the harness.
CUT = '[ -n "$WINDOWID" ] && [ -e ../armed ] && rm ../armed && kill -9 $WINDOWID $PPID; cat'


def kill(command: Command, dice: Random) -> None:
    os.kill(command.pid, signal.SIGKILL)


def kill_soon(command: Command, dice: Random) -> None:
    """So that a git command which has just started outlives the harness."""
    _go_on(command, dice)
    os.kill(command.pid, signal.SIGKILL)


def kill_all(command: Command, dice: Random) -> None:
    _go_on(command, dice)
    os.kill(command.pid, signal.SIGSTOP)
    _kill([psutil.Process(command.pid), *psutil.Process(command.pid).children(recursive=True)])


def kill_child(command: Command, dice: Random) -> None:
    """An agent, a check or git."""
    _go_on(command, dice)
    children = psutil.Process(command.pid).children()
    _kill(dice.sample(children, min(1, len(children))))


def interrupt(command: Command, dice: Random) -> None:
    os.kill(command.pid, dice.choice([signal.SIGINT, signal.SIGTERM]))
    command.release()


def interrupt_twice(command: Command, dice: Random) -> None:
    os.kill(command.pid, signal.SIGINT)
    _go_on(command, dice)
    os.kill(command.pid, signal.SIGTERM)


def suspend(command: Command, dice: Random) -> None:
    _go_on(command, dice)
    os.kill(command.pid, signal.SIGSTOP)
    time.sleep(dice.uniform(0, 0.5))
    os.kill(command.pid, signal.SIGCONT)


FAULTS = [*[kill] * 3, *[kill_soon] * 2, kill_all, kill_child, *[interrupt] * 3, interrupt_twice, suspend]


def drives_the_queue(command: Command) -> bool:
    with suppress(psutil.Error):
        return any(LOCKS["queue"] in file.path for file in psutil.Process(command.pid).open_files())
    return False


def left_running(world: World) -> dict[psutil.Process, str]:
    """What this round's commands started and did not end, with names. Trash is deleted in the background."""
    found = {}
    ledger = world.variables["LEDGER"]
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("LEDGER") == ledger and process.cwd() != "/":
                found[process] = process.name()
    return found


def end_leftovers(world: World) -> None:
    _kill(list(left_running(world)))


def _go_on(command: Command, dice: Random) -> None:
    command.release()
    time.sleep(dice.uniform(0, 0.005))


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
