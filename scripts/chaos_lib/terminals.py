"""Several commands at once, each upset at its own points."""

import os
import resource
import select
import shlex
import signal
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from random import Random

from chaos_lib import faults
from chaos_lib.command import Command, Point
from chaos_lib.user import User
from chaos_lib.world import World

PATIENCE_SECONDS = 300

Fault = Callable[[Command, Random], None]


@dataclass(eq=False)
class Call:
    """A command to type, and what came of it."""

    args: list[str]
    upsets: list[tuple[Point, "Fault | Call | None"]] = field(default_factory=list)
    """What happens at each point: a fault, another command, or for None an act of the user's."""
    where: str = "repo"
    memory: int | None = None
    """The most bytes that it may allocate."""
    began: float = 0
    ended: float = 0
    status: int | None = None
    stdout: str = ""
    stderr: str = ""


@dataclass
class Terminals:
    world: World
    user: User
    tally: Counter[str]
    patch: Callable[[], None]
    history: list[Call] = field(default_factory=list)
    _running: dict[Command, Call] = field(default_factory=dict)
    _held: dict[Command, tuple[Call, float]] = field(default_factory=dict)
    """Those that stay at their point until another command has ended, or at most until a time."""

    def run(self, *calls: Call) -> None:
        """Start these at once, and wait for them and for all that are started meanwhile."""
        for call in calls:
            self.start(call)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._running:
            if time.monotonic() > deadline:
                self._give_up()
            for command in select.select(list(self._running), [], [], 0.05 if self._held else 1)[0]:
                if (index := command.reached()) is None:
                    self._finish(command)
                else:
                    self._upset(command, *self._running[command].upsets[index])
            for command, (other, until) in list(self._held.items()):
                if other.ended or time.monotonic() > until:
                    del self._held[command]
                    command.release()

    def typed(self, verb: str, task: str | None = None) -> list[Call]:
        """Return the commands of a verb so far, or those of them that name a task."""
        calls = [call for call in self.history if call.args[0] == verb]
        return [call for call in calls if not task or call.args[1].endswith(task)]

    def start(self, call: Call) -> None:
        call.began = time.monotonic()
        points = [point for point, _ in call.upsets]
        command = Command(self.world, call.where, call.args, points, partial(self._prepare, call))
        self.world.notes.append(f"[{command.pid}] $ harness {shlex.join(call.args)}")
        if self._running:
            self.tally[f"at_once_{call.args[0]}"] += 1
        self._running[command] = call
        self.history.append(call)

    def _prepare(self, call: Call) -> None:
        """This runs in the command's own process."""
        self.patch()
        if call.memory:
            resource.setrlimit(resource.RLIMIT_DATA, (call.memory, call.memory))

    def _upset(self, command: Command, point: Point, upset: "Fault | Call | None") -> None:
        dice = Random(point.number)
        if isinstance(upset, Call):
            self.world.notes.append(f"[{command.pid}] held at {point}")
            self.start(upset)
            self._held[command] = upset, time.monotonic() + dice.choice([0, 0.1, 0.3, 1])
            return
        if upset:
            name = upset.__name__
            if upset not in (faults.suspend, faults.kill_child) and faults.drives_the_queue(command):
                self.tally["driver_ended"] += 1
                self.tally["driver_ended_beside_others"] += len(self._running) > 1
            upset(command, dice)
        else:
            name = f"user_{self.user.act()}"
            command.release()
        self.tally[name] += 1
        self.world.notes.append(f"[{command.pid}] {name} at {point}")

    def _finish(self, command: Command) -> None:
        call = self._running.pop(command)
        self._held.pop(command, None)
        call.status, call.stdout, call.stderr = command.finish()
        call.ended = time.monotonic()
        shown = "" if "--json" in call.args else call.stdout
        self.world.notes.append(f"[{command.pid}] exit {call.status}\n{call.stderr}{shown}")

    def _give_up(self) -> None:
        hung = [shlex.join(call.args) for call in self._running.values()]
        for command in list(self._running):
            os.kill(command.pid, signal.SIGKILL)
            self._finish(command)
        raise AssertionError(f"these commands hung: {hung}")
