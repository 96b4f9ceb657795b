"""What a command means, and which options stay with a task."""

import ast
import re
from pathlib import Path
from typing import get_args

import pytest

import harness
from harness.core.events import Source, TaskAdded
from harness.core.policy import BACKEND_FLAGS, CARRIED, SETTING_FLAGS, Command, Flags, Policy, call_for
from harness.core.tasks import Task
from harness.journal.task_state import TaskState

COMMANDS = set(get_args(Command))
AGENTS = {"reviewer": ["strict"], "intent": "why", **{name: f"a-{name}" for name in BACKEND_FLAGS}}
EVERYTHING = {**AGENTS, "checks": ["make"], "agent": "careful"}
UNREVIEWED_PUSH = {"no_review": True, "push": True, "confirm": True, "strategy": "squash"}


def policy(command, objects=(), onto="main", **options):
    """The policy of `harness COMMAND` with these options."""
    settings = {name: options.pop(name) for name in SETTING_FLAGS if name in options}
    return call_for(command, Flags(**options), settings, objects).policy.with_options(onto=onto, **settings)


def typed(one):
    return {name: one.option(name) for name in CARRIED if name in one.explicit}


def task_after(first, *later, external=False):
    """A task that one call made, and that the later ones took up."""
    spec, source = Task(id="t", prompt="Do t"), Source(commit="c", base="b", files=["t"])
    task = TaskState(
        TaskAdded(run="r", spec=spec, policy=first, source=source if external else None).of("r/t")
    )
    for one in later:
        task.apply(TaskAdded(run="later", spec=spec, policy=one, source=source).of("r/t"))
    return task


@pytest.mark.parametrize(
    ("earlier", "new", "expected"),
    [
        (policy("run", **EVERYTHING), policy("merge"), EVERYTHING),
        (policy("run", workflow="chain"), policy("merge"), {"workflow": "chain"}),
        (policy("run", **EVERYTHING), policy("merge", checks=["x"]), EVERYTHING | {"checks": ["x"]}),
        (policy("run", model="a", backend="b"), policy("merge", model="c"), {"model": "c", "backend": "b"}),
        # A role file and a workflow exclude each other.
        (policy("run", workflow="chain"), policy("merge", agent="x"), {"agent": "x"}),
        # A review runs no code unless it is itself told to, and its checks do not replace the project's.
        (policy("run", checks=["make"], **AGENTS), policy("review"), AGENTS),
        (policy("review", checks=["make"], **AGENTS), Policy(), AGENTS),
        # The role that answered a question is no writer.
        (policy("ask", agent="explainer", model="m"), policy("merge"), {"model": "m"}),
        (policy("run", objects=["backend"], backend="the backend object"), policy("merge"), {}),
    ],
)
def test_typed_options_carry_over_unless_the_later_call_has_its_own(earlier, new, expected):
    assert typed(earlier.overridden_by(new)) == expected


def test_a_merge_alone_says_whether_there_is_a_review_and_where_the_change_goes():
    merged = policy("run", onto="dev", **UNREVIEWED_PUSH).overridden_by(merge := policy("merge"))
    assert merged.review.required and merged.delivery == merge.delivery


@pytest.mark.parametrize(
    ("calls", "kind", "onto", "pushes", "reviewed"),
    [
        ([policy("run")], "land", "main", False, True),
        ([policy("run", **UNREVIEWED_PUSH)], "land", "main", True, False),
        (
            [policy("run", pr=True), policy("merge", pr=True, no_review=True)],
            "pull_request",
            "main",
            False,
            True,
        ),
        ([policy("run"), policy("merge", **UNREVIEWED_PUSH)], "land", "main", False, True),
        ([policy("run", no_merge=True), policy("merge", **UNREVIEWED_PUSH)], "keep", "main", False, True),
        ([policy("run", no_merge=True), policy("merge", pr=True)], "keep", "main", False, True),
        ([policy("run"), policy("merge", pr=True)], "keep", "main", False, True),
        ([policy("run", push=True), policy("merge", onto="dev")], "keep", "dev", False, True),
        ([policy("open"), policy("merge")], "keep", "main", False, True),
    ],
)
def test_a_message_delivers_only_as_the_tasks_own_run_asked(calls, kind, onto, pushes, reviewed):
    sent = task_after(*calls).policy_for_message("merge")
    assert (sent.delivery.kind, sent.onto, sent.delivery.push) == (kind, onto, pushes)
    assert sent.review.required == reviewed


@pytest.mark.parametrize("external", [False, True])
def test_no_option_of_a_merge_reaches_a_later_call(external):
    merge = policy("merge", **EVERYTHING, **UNREVIEWED_PUSH)
    task = task_after(merge, external=True) if external else task_after(policy("run", no_merge=True), merge)
    sent = task.own_policy.overridden_by(task.policy_for_message("merge"))
    assert not typed(sent) and sent.review.required and sent.delivery == policy("run", no_merge=True).delivery


def test_a_printed_merge_has_the_flags_that_would_not_carry_over():
    own = policy("run", model="m")
    merged = own.overridden_by(policy("merge", checks=["a", "b"]))
    assert merged.flag_words(own) == ["--check", "a", "--check", "b"]


def _compares_a_command(node):
    if not isinstance(node, ast.Compare | ast.Match):
        return False
    sides = [node.subject] if isinstance(node, ast.Match) else [node.left, *node.comparators]
    if any(ast.unparse(side).endswith("policy.command") for side in sides):
        return True
    words = {one.value for one in ast.walk(node) if isinstance(one, ast.Constant)}
    return any(ast.unparse(side).endswith("command") for side in sides) and bool(words & COMMANDS)


def test_only_the_function_that_makes_a_policy_asks_which_command_was_typed():
    root, found = Path(harness.__file__).parent, set()
    for file in root.rglob("*.py"):
        text = file.read_text()
        if "command" not in text or file.name.startswith("format_"):  # Migrations read what was stored.
            continue
        assert not re.search(r"'\$[\w.]*\.command'", text), f"SQL in {file} reads the command"
        for definition in ast.parse(text).body:
            if any(map(_compares_a_command, ast.walk(definition))):
                found.add((file.name, getattr(definition, "name", "")))
    assert found == {("policy.py", "call_for")}
