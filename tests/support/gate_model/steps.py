"""What a step is, and the scene in which steps are taken and judged."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.support.gate_model import questions
from tests.support.gate_model.model import Call, Landing, Model
from tests.support.gate_model.world import HANG_SECONDS, LOCAL_TARGETS, Command, World


class Impossible(Exception):
    """The step makes no sense here. It is raised before the step has done anything."""


def require(condition):
    if not condition:
        raise Impossible


@dataclass(frozen=True)
class Verb:
    take: Callable
    draw: Callable
    weight: float
    feature: str | None


VERBS = {}


def verb(weight, draw=lambda dice: {}, feature=None):
    """Register a step. `draw` makes its arguments, and it is drawn only in sequences that have `feature`."""

    def register(take):
        VERBS[take.__name__.rstrip("_")] = Verb(take, draw, weight, feature)
        return take

    return register


class Dice:
    """Random arguments for steps, which favour the work that was touched last."""

    def __init__(self, random, scene):
        self.random, self.scene = random, scene

    def has(self, feature):
        return feature in self.scene.world.features

    def chance(self, probability, feature=None):
        return (feature is None or self.has(feature)) and self.random.random() < probability

    def recent(self, choices):
        require(choices)
        return self.random.choices(choices, [1.6**age for age in range(len(choices))])[0]

    def work(self, suits=lambda work: True):
        return self.recent([name for name, work in self.scene.model.works.items() if suits(work)])

    def kind(self, *further):
        """Draw the kind of a new file, which is mostly `good`."""
        kinds = [kind for kind in ("sloppy", "broken", *further) if self.has(kind)]
        good = sorted((file for file in self.scene.model.owners if file.endswith(".good")), key=number_of)
        there = [file for file in good if file in self.scene.model.files("main")]
        waiting = [file for file in good if file not in there and file in self.scene.model.owners[file].adds]
        if self.has("needs") and there:
            kinds += [f"needs.f{number_of(self.recent(there))}"] * 2
        if self.has("against") and waiting:
            kinds += [f"against.f{number_of(self.recent(waiting))}"] * 2
        return self.random.choice(kinds) if kinds and self.chance(0.4) else "good"


def number_of(file):
    return int(file[1:].partition(".")[0])


@dataclass(frozen=True)
class Violation:
    step: int
    verb: str
    rule: str
    details: str


@dataclass
class Running:
    """A command that has been started, and what it is allowed."""

    command: Command
    calls: list
    named: tuple = ()
    sent_to: object = None


class Scene:
    def __init__(self, world: World):
        self.world, self.model = world, Model(world.targets())
        self.number, self.verb = 0, ""
        self.held: Running | None = None
        self.interrupted = []
        """The numbers of the steps whose commands were cut short."""
        self.violations = []
        self.output = ""
        """What the last command printed."""

    def take(self, step):
        """Take and judge a step, or raise `Impossible`."""
        arguments = dict(step)
        self.number, self.verb = arguments.pop("step"), arguments.pop("do")
        VERBS[self.verb].take(self, **arguments)

    def report(self, findings):
        self.violations += [Violation(self.number, self.verb, rule, details) for rule, details in findings]

    def work(self, name, even_if_held=False):
        """Look up a source of work, and count it as the one touched last."""
        works = self.model.works
        require(name in works and (even_if_held or not self.is_busy(works[name])))
        works[name] = works.pop(name)
        return works[name]

    def is_busy(self, work):
        """Whether a command for this work would meet the one that is held, so that either might land it."""
        held = {one for call in self.held.calls for one in call.works} if self.held else set()
        related = {work, *work.dependencies, *(work.own_run.works if work.own_run else ())}
        return bool(held & related)

    def call(self, *works, **options):
        self.model.calls[self.number] = call = Call(list(works), **options)
        return call

    def harness(self, *args, calls=(), hold=None, named=(), sent_to=None, **options):
        """Run a command and judge it. With `hold`, a role and a task, leave it running at that agent."""
        if hold:
            self.world.agents.hold(*hold)
        running = Running(self.world.start(*args, **options), list(calls), tuple(named), sent_to)
        if hold:
            for _ in range(HANG_SECONDS * 100):
                if running.command.ends_within(0.01):
                    break
                if self.world.agents.is_held:
                    self.held = running
                    return self._read_ledger(sent_to)
            self.world.agents.release()
        return self.finish(running)

    def finish(self, running):
        """Wait for a command, and judge what it did to every target."""
        outcome, model = self.wait(running.command, running.sent_to), self.model
        run = outcome.report.get("run")
        for call in running.calls:
            call.run = call.run or run
        for task in outcome.report["tasks"]:
            if work := model.works.get(task["id"]):
                work.branch = work.branch if work.external else task["branch"]
        merged = [work for work in running.named if outcome.states.get(work.name) == "merged"]
        tips = self.world.targets()
        for target, tip in tips.items():
            move = questions.Move(model, target, tip, running.calls, merged)
            if move.moved or merged:
                self.report(questions.judge_landing(move, running.named))
            if move.moved and target in LOCAL_TARGETS:
                model.landings.append(Landing(run, target, move.asked, move.gained, move.lost))
                for work in move.landed:
                    work.undone = False
        self.observe(tips)
        return outcome

    def wait(self, command, sent_to=None):
        outcome = command.outcome()
        self.output = outcome.text
        if outcome.status not in (0, 1, 2, 130) or "Traceback" in outcome.stderr:
            self.report([("the command crashed or hung", f"status {outcome.status}")])
        self._read_ledger(sent_to)
        return outcome

    def _read_ledger(self, sent_to):
        for entry in self.world.agents.news():
            self.report(questions.judge_briefing(self.model, entry, sent_to))
            self.model.learn(entry)

    def observe(self, tips=None):
        self.model.observe(tips or self.world.targets())
        self.report(questions.judge_worktrees(self.model, self.world, self.verb in ("drop", "clean")))
