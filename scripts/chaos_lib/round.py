"""One round: a run, upset and resumed until it ends, then judged."""

import json
import shutil
import tempfile
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from chaos_lib import faults
from chaos_lib.command import Command, Point
from chaos_lib.promises import Evidence, violations
from chaos_lib.sabotage import SABOTAGE
from chaos_lib.user import User
from chaos_lib.world import SOUND, World, cast, kind_of
from harness.journal.runs import run_ids
from harness.journal.store import Journal

Fault = Callable[[Command, Random], None]


@dataclass
class Outcome:
    seed: int
    problems: list[str]
    tally: Counter[str]
    folder: Path
    """Kept only when there are problems."""


def play(seed: int, broken: int | None = None) -> Outcome:
    world = World(Path(tempfile.mkdtemp(prefix=f"chaos-{seed}-")).resolve())
    game = Round(world, Random(seed), broken)
    try:
        game.play()
    except Exception:
        game.problems.append(traceback.format_exc(limit=-1))
    finally:
        faults.end_leftovers(world)
    if game.problems:
        (world.folder / "notes").write_text("\n".join(world.notes))
    else:
        shutil.rmtree(world.folder, ignore_errors=True)
    return Outcome(seed, game.problems, game.tally, world.folder)


@dataclass
class Round:
    world: World
    dice: Random
    broken: int | None
    problems: list[str] = field(default_factory=list)
    tally: Counter[str] = field(default_factory=Counter)

    def play(self) -> None:
        world, dice = self.world, self.dice
        world.create(dice, SABOTAGE[self.broken][0] if self.broken else cast(dice))
        if cut := dice.random() < 0.15 and not self.broken:
            self._arm()
        self.user = User(world, Random(dice.random()))
        self.user.begin()
        self._strategy = dice.choice(["merge", "merge", "squash", "rebase"])
        for _ in range(0 if self.broken else dice.choice([1, 1, 2, 3])):
            self._harness(self._going_on(), upsets=self._upsets(reach=120))
            self._meanwhile()
        if cut and not (world.folder / "armed").exists():
            self.tally["kill_inside_git"] += 1
        (world.folder / "armed").unlink(missing_ok=True)
        tasks = json.loads(self._harness(self._going_on(), ends=(0, 1)))["tasks"]
        self._judge_ends(tasks)
        if dice.random() < 0.2 and not self.broken:
            self._harness(["clean"], upsets=self._upsets(reach=25))
        self._harness(["clean"], ends=(0,))
        states = {task["id"]: task["state"] for task in tasks}
        self.problems += violations(Evidence(world, self.user, states))
        if "merged" in states.values() and dice.random() < 0.25 and not self.broken:
            self._undo(states)
        world.git("fsck", "--strict", "--no-dangling")
        self.problems += [f"{name} still runs" for name in faults.left_running(world).values()]

    def _going_on(self) -> list[str]:
        """A run that was killed before its first event has to be started again."""
        with closing(Journal.existing(self.world.repo / ".git/harness")) as journal:
            if run_ids(journal):
                return ["resume", "--json"]
        return ["run", "--plan", "../plan.json", "--onto", "main", "--strategy", self._strategy, "--json"]

    def _upsets(self, reach: int) -> list[tuple[Point, Fault | None]]:
        """None is an act of the user's. Half of the points are in or just after a landing."""
        dice = self.dice
        chosen = [*[None] * dice.randint(0, 2), dice.choice(faults.FAULTS)]
        anywhere = [Point(dice.randint(1, reach)) for _ in chosen]
        landing = [Point(dice.randint(1, 10), dice.choice([1, 1, 2])) for _ in chosen]
        return list(zip(map(dice.choice, zip(anywhere, landing, strict=True)), chosen, strict=True))

    def _harness(
        self,
        args: list[str],
        upsets: list[tuple[Point, Fault | None]] | None = None,
        ends: tuple[int, ...] = (),
    ) -> str:
        upsets = upsets or []
        self.world.notes.append(f"$ harness {' '.join(args)}")
        command = Command(self.world, args, [point for point, _ in upsets], self._sabotage)
        for index in command.pauses():
            point, fault = upsets[index]
            if fault:
                fault(command, Random(point.number))
            name = fault.__name__ if fault else f"user_{self.user.act()}"
            if not fault:
                command.release()
            self.tally.update([name, *["near_a_landing"] * bool(point.landing)])
            self.world.notes.append(f"  {name} at {point}")
        status, stdout, stderr = command.finish()
        self.world.notes += [stderr, f"  exit {status}"]
        assert "Traceback" not in stderr and (not ends or status in ends), f"harness {args[0]}: {stderr}"
        return stdout

    def _meanwhile(self) -> None:
        if self.dice.random() < 0.4:
            self.tally[name := f"user_{self.user.act()}"] += 1
            self.world.notes.append(name)
        if self.dice.random() < 0.1:
            self._harness(["clean"])
            self.tally["clean_before_resume"] += 1
        if self.dice.random() < 0.1 and "git" not in faults.left_running(self.world).values():
            self.world.git("gc", "-q", "--prune=now", check=False)
            self.tally["user_gc"] += 1
            self.world.notes.append("user_gc")

    def _judge_ends(self, tasks: list[dict[str, str]]) -> None:
        """No promise is broken by giving up, so that is looked at apart. Only a killed child excuses it."""
        for task in tasks:
            self.tally[f"ended_{task['state']}"] += 1
            gave_up = task["state"] in ("failed", "empty", "rejected") and kind_of(task["id"]) in SOUND
            spent = "check" in (task["reason"] or "") and kind_of(task["id"]) in ("pairing", "mending")
            if task["state"] == "stopped" or (gave_up and not (spent or self.tally["kill_child"])):
                self.problems.append(f"{task['id']} ended {task['state']}: {task['reason']}")

    def _undo(self, states: dict[str, str]) -> None:
        self._harness(["undo"], upsets=self._upsets(reach=25)[-1:])
        self._harness(["undo"], ends=(0, 1, 2))
        seen = Evidence(self.world, self.user, states)
        self.problems += [f"after undo, {text}" for text in violations(seen, only=(1, 2))]
        if self.world.notes[-1] != "  exit 1":
            self.tally["undone"] += 1
            self.problems += [f"promise 6: undo left {task}" for task in seen.landed_of(*SOUND)]

    def _arm(self) -> None:
        self.world.git("config", "filter.cut.smudge", faults.CUT)
        self.world.write(".git/info/attributes", "work/*-*.* filter=cut\nshared.txt filter=cut\n")
        (self.world.folder / "armed").touch()

    def _sabotage(self) -> None:
        if self.broken:
            setattr(*SABOTAGE[self.broken][1:])
