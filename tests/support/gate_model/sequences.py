"""Playing a sequence from its seed or from its text, and shrinking one that fails."""

import json
import os
import random
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from signal import SIGINT

from tests.support.gate_model import commands, person  # noqa: F401  (They register their steps.)
from tests.support.gate_model.steps import VERBS, Dice, Impossible, Scene
from tests.support.gate_model.world import World

LENGTH = 30
THEMES = [
    "branches delete by-hand",
    "branches undo needs unnamed",
    "open rebase delete hold",
    "run open branches review unnamed crashed tidy",
    "run after plan onto send against",
    "run hold try undo",
    "run plan goal send no-review review",
    "run approve review rework sloppy broken secret stray link half",
    "run open send push pr no-review",
]
"""A sequence has the features of one theme and a few others, so that the steps which it has meet often."""
FEATURES = sorted({feature for theme in THEMES for feature in theme.split()})
HARMLESS = "a person's worktree was changed or removed"
"""After any other violation the model no longer fits the repository, so the sequence ends."""


@dataclass
class Sequence:
    features: list
    steps: list = field(default_factory=list)
    violations: list = field(default_factory=list)
    output: str = ""

    def text(self):
        """Write it as JSON lines, which `parse` reads. All other lines are comments."""
        lines = [json.dumps(line) for line in [{"features": self.features}, *self.steps]]
        return "\n".join(
            [*lines, *(f"# step {one.step}: {one.rule}: {one.details}" for one in self.violations)]
        )

    @property
    def cause(self):
        """The violation that says most: the first of those that ended the sequence."""
        return next((one for one in self.violations if one.rule != HARMLESS), self.violations[0])

    @classmethod
    def parse(cls, text):
        first, *steps = (json.loads(line[line.index("{") :]) for line in text.splitlines() if is_step(line))
        return cls(first["features"], steps)


def is_step(line):
    """Whether a line is part of a sequence, with or without the margin that pytest gives it."""
    return '{"features": ' in line or '{"step": ' in line


def fast_folder():
    """Return a folder in memory whose scripts can be run, or None for the usual temporary one."""
    with suppress(OSError, AttributeError):
        status = os.statvfs("/dev/shm")
        if not status.f_flag & os.ST_NOEXEC and status.f_bavail * status.f_frsize > 2**28:
            return "/dev/shm"
    return None


@contextmanager
def staged(sequence):
    """Give a new scene for a sequence, and note in the sequence what went wrong there."""
    with (
        tempfile.TemporaryDirectory(prefix="gate-", dir=fast_folder(), ignore_cleanup_errors=True) as folder,
        World(Path(folder).resolve(), set(sequence.features)) as world,
    ):
        scene = Scene(world)
        try:
            yield scene
        finally:
            sequence.violations, sequence.output = list(dict.fromkeys(scene.violations)), scene.output
            if scene.held:
                scene.held.command.signal(SIGINT)
                scene.held.command.outcome()


def has_failed(scene):
    return any(violation.rule != HARMLESS for violation in scene.violations)


def take_random_step(scene, dice, sequence):
    verbs = {name: verb for name, verb in VERBS.items() if verb.feature is None or dice.has(verb.feature)}
    while True:
        (name,) = dice.random.choices(list(verbs), [verb.weight for verb in verbs.values()])
        with suppress(Impossible):
            arguments = {key: value for key, value in verbs[name].draw(dice).items() if value}
            sequence.steps.append({"step": len(sequence.steps) + 1, "do": name, **arguments})
            try:
                return scene.take(sequence.steps[-1])
            except Impossible:
                sequence.steps.pop()


def play(seed, length=LENGTH):
    """Draw and take steps until there are enough, or one breaks a rule."""
    chooser = random.Random(seed)
    theme = THEMES[seed % len(THEMES)].split()
    further = chooser.choice([0.03, 0.1, 0.3])
    sequence = Sequence([name for name in FEATURES if name in theme or chooser.random() < further])
    try:
        with staged(sequence) as scene:
            dice = Dice(chooser, scene)
            while len(sequence.steps) < length and not has_failed(scene):
                take_random_step(scene, dice, sequence)
    except Exception as error:
        error.add_note(f"The sequence of seed {seed}:\n{sequence.text()}")
        raise
    return sequence


def replay(features, steps, watch=lambda step, scene: None):
    """Take given steps, and skip those that have become impossible."""
    sequence = Sequence(features)
    with staged(sequence) as scene:
        for step in steps:
            scene.output = ""
            with suppress(Impossible):
                scene.take(step)
                sequence.steps.append(step)
                watch(step, scene)
            if has_failed(scene):
                break
    return sequence


def shrink(sequence):
    """Leave out ever smaller runs of steps, as long as the same rule is still broken."""
    rule, size = sequence.cause.rule, len(sequence.steps) // 2
    while size:
        start = 0
        while start < len(sequence.steps) - 1:
            end = min(start + size, len(sequence.steps) - 1)
            shorter = replay(sequence.features, sequence.steps[:start] + sequence.steps[end:])
            if any(violation.rule == rule for violation in shorter.violations):
                sequence = shorter
            else:
                start = end
        size //= 2
    return sequence
