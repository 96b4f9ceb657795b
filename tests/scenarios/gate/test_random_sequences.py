"""Random sequences of commands and of a person's steps. scripts/gate-model searches for longer."""

import pytest

from tests.support.gate_model.sequences import Sequence, play, replay, shrink
from tests.support.gate_model.world import World


@pytest.mark.slow
@pytest.mark.parametrize("seed", [2, 8, 10, 15])
def test_no_sequence_of_steps_gets_the_wrong_thing_past_the_gate(seed):
    sequence = play(seed, length=20)
    assert not sequence.violations, (
        f"Save this as FILE, and run: scripts/gate-model --replay FILE --shrink\n{sequence.text()}"
    )


def tamper(monkeypatch, change):
    """Have the harness get other arguments than the model believes, which stands for a fault in it."""
    start = World.start
    monkeypatch.setattr(World, "start", lambda world, *args, **rest: start(world, *change(args), **rest))


@pytest.mark.parametrize(
    ("kind", "added", "rule"),
    [
        ("good", [], None),
        ("good", ["--no-review"], "no reviewer was shown"),
        ("broken", ["--check", "true"], "never passed the checks"),
        ("good", ["--no-merge"], "did not land"),
    ],
)
@pytest.mark.slow
def test_the_model_notices_a_command_that_does_other_than_it_was_told(monkeypatch, kind, added, rule):
    tamper(monkeypatch, lambda args: [*args, *added])
    sequence = replay([], [{"step": 1, "do": "run", "kinds": [kind]}])
    assert rule in sequence.cause.rule if rule else not sequence.violations


@pytest.mark.slow
def test_a_failing_sequence_is_replayed_from_its_text_and_shrunk_to_the_step_that_matters(monkeypatch):
    tamper(monkeypatch, lambda args: [word for word in args if word != "--no-merge"])
    culprit = {"step": 3, "do": "run", "kinds": ["good"], "no_merge": True}
    found = replay([], [{"step": 1, "do": "commit"}, {"step": 2, "do": "branch", "add": "good"}, culprit])
    printed = Sequence.parse(found.text())
    assert shrink(replay(printed.features, printed.steps)).steps == [culprit]
