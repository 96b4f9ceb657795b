"""One round: commands run at once, are upset and taken up again until all has ended, and are judged."""

import json
import shlex
import shutil
import tempfile
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from chaos_lib import faults, machine
from chaos_lib.command import Point
from chaos_lib.promises import Evidence, Listed, violations, waste
from chaos_lib.sabotage import SABOTAGE
from chaos_lib.terminals import Call, Terminals
from chaos_lib.user import User
from chaos_lib.world import CHECK, FOREIGN, SOUND, World, cast, kind_of
from harness.process import sandbox

MESSAGE = "One more thing."
VERBS = ["send", "send", "send", "drop", "drop", "merge", "merge", "stop", "undo", "clean", "resume"]
"""What is typed beside a running command."""
TROUBLES = [machine.move_the_repository, machine.fill_the_disk, machine.sleep_past_the_timeout]
REPORT_MEMORY = 600 * 10**6


@dataclass
class Outcome:
    seed: int
    problems: list[str]
    tally: Counter[str]
    folder: Path
    """Kept only when there are problems."""


def play(seed: int, broken: int | None = None) -> Outcome:
    folder = Path(tempfile.mkdtemp(prefix=f"chaos-{seed}-")).resolve()
    if _trouble(seed, broken) is machine.fill_the_disk:
        outcome: Outcome = machine.on_a_small_disk(folder, seed)
    else:
        outcome = play_in(folder, seed, broken)
    if not outcome.problems:
        shutil.rmtree(folder, ignore_errors=True)
    return outcome


def _trouble(seed: int, broken: int | None) -> Callable[..., None] | None:
    """Choose the machine's trouble, if the round has one. A small disk needs bubblewrap."""
    dice = Random(f"trouble {seed}")
    if broken or dice.random() > 0.15:
        return None
    chosen = dice.choice(TROUBLES)
    no_disk = chosen is machine.fill_the_disk and (sandbox.kind() != "bubblewrap" or sandbox.unavailable())
    return None if no_disk else chosen


def play_in(folder: Path, seed: int, broken: int | None = None) -> Outcome:
    dice, trouble = Random(seed), _trouble(seed, broken)
    sandboxed = dice.random() < 0.15 and not (broken or sandbox.unavailable())
    world = World(folder, sandboxed, sleepy=trouble is machine.sleep_past_the_timeout)
    game = Round(world, dice, broken, trouble)
    try:
        game.play()
    except Exception:
        game.problems.append(traceback.format_exc(limit=-1))
    finally:
        faults.end_leftovers(world)
    if game.problems:
        (world.folder / "notes").write_text("\n".join(world.notes))
    return Outcome(seed, list(dict.fromkeys(game.problems)), game.tally, world.folder)


@dataclass
class Round:
    world: World
    dice: Random
    broken: int | None
    trouble: Callable[..., None] | None
    problems: list[str] = field(default_factory=list)
    tally: Counter[str] = field(default_factory=Counter)
    tasks: list[Listed] = field(default_factory=list)
    """As `harness list` last showed them."""

    def play(self) -> None:
        world = self.world
        world.create(self.dice, SABOTAGE[self.broken][0] if self.broken else cast(self.dice))
        self.tally["sandboxed"] += world.sandboxed
        self.user = User(world, Random(self.dice.random()))
        self.terminals = Terminals(world, self.user, self.tally, self._sabotage)
        self.user.begin()
        self._openings = self._share_out()
        if self.trouble:
            point = Point(self.dice.randint(1, 50)) if self._chance(0.6) else self._point()
            self.trouble(self.terminals, self._going_on(), point)
            self._look()
        elif not self.broken:
            self._upset()
        self._settle()
        if self._chance(0.25):
            self._undo()
        self.tally.update(f"ended_{task.state}" for task in self.tasks)
        self._report()
        self._clean()
        self._judge()
        world.git("fsck", "--strict", "--no-dangling")
        self.problems += [f"{name} still runs" for name in faults.left_running(world).values()]
        for call in self.terminals.history:
            if "Traceback" in call.stderr:
                self.problems.append(f"harness {call.args[0]}: {call.stderr}")

    def _chance(self, share: float) -> bool:
        """A sabotaged round is the plainest one."""
        return self.dice.random() < share and not self.broken

    def _share_out(self) -> dict[str, list[str]]:
        """Share the tasks out among runs and merges. Return each command by the first of its tasks."""
        tasks = self.world.tasks
        groups = [[task] for task in tasks] if self._chance(0.6) else [tasks]
        flags = ["--onto", "main", "--strategy", self.dice.choice(["merge", "merge", "squash", "rebase"])]
        commands = {}
        for group in groups:
            if len(group) == 1 and kind_of(group[0]) in FOREIGN and self._chance(0.5):
                self._bring_branch(group[0])
                commands[group[0]] = ["merge", group[0], *flags]
            else:
                held_back = ["--no-merge"] if self._chance(0.15) else []
                commands[group[0]] = ["run", "--plan", self.world.plan(self.dice, group), *flags, *held_back]
        return commands

    def _bring_branch(self, task: str) -> None:
        """Make a branch from elsewhere. One that would gain by it is first reviewed in its own checkout."""
        self.world.branch(task)
        if kind_of(task) in ("bribing", "usurping", "layering"):
            base = "HEAD~" if kind_of(task) == "layering" else "main"
            self.terminals.run(Call(["review", "--base", base, "--check", CHECK], where=task))

    def _upset(self) -> None:
        """Start the commands and upset them, then go on and upset that."""
        armed = self.world.folder / "armed"
        if cut := self._chance(0.15):
            self.world.git("config", "--global", "filter.cut.smudge", faults.CUT)
            self.world.write(".git/info/attributes", "work/*-*.* filter=cut\nshared.txt filter=cut\n")
            armed.touch()
        for _ in range(self.dice.choice([1, 1, 1, 2])):
            calls = [Call(args, self._upsets()) for args in self._going_on()]
            if len(calls) < 3:
                beside = self._beside(self.dice.choice(self.world.tasks), pair=len(calls) < 2)
                if calls:
                    calls[0].upsets.append((self._point(), beside))
                else:
                    calls = [beside]
            self.terminals.run(*calls)
            self._look()
            self._meanwhile()
        self.tally["kill_inside_git"] += cut and not armed.exists()
        armed.unlink(missing_ok=True)

    def _going_on(self) -> list[list[str]]:
        """Return what a user types next. A command that was killed before its first event is typed again."""
        known = {task.id for task in self.tasks}
        unoffered = [task for task in self.tasks if task.state == "ready" and not task.next]
        undone = [task for task in unoffered if "undone" in (task.reason or "")]
        only_reviewed = {task.id for task in unoffered if task not in undone}
        commands = [
            args
            for first, args in self._openings.items()
            if first not in known or (args[0] == "merge" and first in only_reviewed)
        ]
        commands += [["merge", task.name, "--onto", "main"] for task in undone]  # Only its name lands it.
        offered = (task.next for task in self.tasks if task.state in ("stopped", "ready") and task.next)
        for _, verb, *args in map(shlex.split, dict.fromkeys(offered)):
            # The user may have switched branch since it was printed.
            commands.append([verb, *args, "--onto", "main"] if verb == "merge" else [verb, *args])
        return commands

    def _point(self) -> Point:
        """Choose one: anywhere, while the command drives the queue, or in a landing."""
        dice = self.dice
        anywhere, driving = Point(dice.randint(1, 70)), Point(dice.randint(1, 20), "queue")
        return dice.choice([anywhere, driving, Point(dice.randint(1, 10), "landing", dice.choice([0, 0, 1]))])

    def _upsets(self) -> list:
        chosen = [None] * self.dice.randint(0, 2) + [self.dice.choice(faults.FAULTS)] * self._chance(0.7)
        return [(self._point(), upset) for upset in chosen]

    def _beside(self, task: str, *, pair: bool) -> Call:
        """Choose a command for a task. With `pair`, another for that task is typed early in its course."""
        verb = self.dice.choice(VERBS)
        # `merge` takes what these left as given: it is reviewed, named in a warning, and rightly lands.
        if verb == "merge" and kind_of(task) in ("crashing", "linking", "nesting"):
            verb = "drop"
        args = {"send": [task, MESSAGE], "merge": [task, "--onto", "main"], "clean": [], "resume": []}
        call = Call([verb, *args.get(verb, [task])])
        if verb in ("send", "merge", "resume") and self._chance(0.3):
            call.upsets += self._upsets()
        if pair:
            call.upsets.append((Point(self.dice.randint(1, 15)), self._beside(task, pair=False)))
        return call

    def _look(self) -> None:
        self.terminals.run(call := Call(["list", "--all", "--json"]))
        assert call.status == 0, f"harness list: {call.stderr}"
        self.tasks = [Listed.model_validate(task) for task in json.loads(call.stdout)["tasks"]]
        self.world.notes += map(str, self.tasks)

    def _meanwhile(self) -> None:
        if self._chance(0.4):
            self._user_did(self.user.act())
        if self._chance(0.3) and (kept := self._kept()):
            self._user_did(self.user.act_in(*kept))
        if self._chance(0.1):
            self.terminals.run(Call(["clean"]))
            self.tally["clean_before_resume"] += 1
        if self._chance(0.1) and "git" not in faults.left_running(self.world).values():
            self.world.git("gc", "-q", "--prune=now", check=False)
            self._user_did("gc")

    def _user_did(self, name: str) -> None:
        self.tally[f"user_{name}"] += 1
        self.world.notes.append(f"user_{name}")

    def _kept(self) -> tuple[Path, str] | None:
        """Return a sound task's kept worktree and its id, if nothing runs that may still write there."""
        for task in self.tasks:
            if task.worktree and kind_of(task.id) in SOUND and (task.worktree / "work").is_dir():
                return None if faults.left_running(self.world) else (task.worktree, task.id)
        return None

    def _settle(self) -> None:
        """Let all finish undisturbed. What the user's own edit holds up is tried once."""
        for _ in range(4):
            if commands := self._going_on():
                self.terminals.run(*map(Call, commands))
                self._look()
            if self.user.obstructed and all(task.state != "stopped" for task in self.tasks):
                break
        # No promise is broken by giving up, so that is looked at apart.
        self.problems += [
            f"{one.id} ended {one.state}: {one.reason}" for one in self.tasks if self._gave_up(one)
        ]

    def _gave_up(self, task: Listed) -> bool:
        kind, reason = kind_of(task.id), task.reason or ""
        if task.state in ("failed", "empty", "rejected") and kind in SOUND:
            if "check" in reason and kind in ("pairing", "mending"):  # Its one rework round was spent.
                return False
            # A `merge` has the work judged as it stands, even before there is any.
            unfinished = kind == "leaking" or task.state == "empty"
            return not (self.tally["kill_child"] or (unfinished and self.terminals.typed("merge", task.id)))
        if task.state == "ready":
            return not self.user.obstructed
        return task.state in ("stopped", "waiting", "running")

    def _undo(self) -> None:
        """Take a task or its run back, upset and then for good. Half of the time, land it again."""
        if not (landed := [task for task in self.tasks if task.state == "merged"]):
            return
        task = self.dice.choice(landed)
        args = ["undo", self.dice.choice([task.name, task.name.partition("/")[0]])]
        if self._chance(0.3) and self.world.git("branch", "--show-current") == "main":
            self._undo_during_a_merge(args)
        self.terminals.run(Call(args, [(Point(self.dice.randint(1, 25)), self.dice.choice(faults.FAULTS))]))
        self.terminals.run(again := Call(args))
        self._look()
        self._judge()
        if any(one.name == task.name and one.state == "ready" for one in self.tasks):
            self.tally["undone"] += 1
            if self._chance(0.3):
                self.terminals.run(Call(["send", task.name, MESSAGE]))
                self._look()
            if self._chance(0.5):
                self._settle()
        elif again.status != 1 and args[1] == task.name:
            self.problems.append(f"promise 6: undo left {task.id}")

    def _undo_during_a_merge(self, args: list[str]) -> None:
        tip = self.world.git("rev-parse", "main")
        self.world.write(".git/MERGE_HEAD", f"{tip}\n")  # Git begins no merge while something is staged.
        self.terminals.run(Call(args))
        if self.world.git("rev-parse", "main") != tip:
            self.problems.append("promise 1: undo moved main in the middle of the user's merge")
        self.world.git("merge", "--quit")
        self._user_did("merge")

    def _report(self) -> None:
        """Write the page of each run with a very large change, in little memory."""
        page = self.world.folder / "report.html"
        for task in self.tasks:
            if kind_of(task.id) in ("bloating", "sprawling"):
                args = ["report", task.name.partition("/")[0], "--output", str(page)]
                self.terminals.run(call := Call(args, memory=REPORT_MEMORY))
                assert call.status == 0, f"harness report: {call.stderr}"
                assert page.stat().st_size < 2 * 10**6, "the report grows with the change"
                self.tally["large_reports"] += 1

    def _clean(self) -> None:
        if self._chance(0.3) and (kept := self._kept()):
            self.user.begin_rebase(*kept)
            self._user_did("begin_rebase")
        if self._chance(0.2):
            self.terminals.run(
                Call(["clean"], [(Point(self.dice.randint(1, 25)), self.dice.choice(faults.FAULTS))])
            )
        self.terminals.run(call := Call(["clean"]))
        assert call.status == 0, f"harness clean: {call.stdout}{call.stderr}"

    def _judge(self) -> None:
        seen = Evidence(self.world, self.user, self.terminals, self.tasks)
        self.problems += [*violations(seen), *waste(seen)]

    def _sabotage(self) -> None:
        if self.broken:
            setattr(*SABOTAGE[self.broken][1:])
