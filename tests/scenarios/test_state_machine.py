"""Random sequences of commands, against a model of what main must hold and what `list` must show.

For a longer search:

    TEST_SEED=7 TEST_SEQUENCES=100 scripts/test -m slow --timeout 0 -k any_sequence
"""

import json
import os
from dataclasses import dataclass, field
from itertools import count

import pytest
from hypothesis import Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.support.crew import Crew
from tests.support.project import Project

WRITER = '. "$CREW/work-$HARNESS_TASK"'
REVIEWER = """if grep -q '^diff --git .*[.]sloppy$' "$PROMPT"; then reject Sloppy; else approve; fi"""
CLASH = "breaker.clash"
"""A file that passes review, and fails the check of the task `keeper`."""
OPEN = ("ready", "rejected", "failed", "stopped")
SEQUENCES = int(os.environ.get("TEST_SEQUENCES", 4))

WORK = st.sampled_from(["good", "sloppy", "stopped", "mending"])
STRATEGY = st.sampled_from(["merge", "squash", "rebase"])


@dataclass(eq=False)
class Task:
    id: str
    name: str = ""
    state: str = "new"
    run: str = field(default="", repr=False)
    """The run that has it, or that landed it."""
    files: set = field(default_factory=set, repr=False)
    lands: bool = field(default=True, repr=False)
    approved: bool = field(default=False, repr=False)
    undone: bool = field(default=False, repr=False)
    followed: bool = field(default=False, repr=False)


def task_rule(*states, **strategies):
    """A rule for any one task in one of these states. A follow-up takes the place of its landed task."""

    def choices(machine):
        tasks = (task for task in reversed(machine.tasks) if task.state in states)
        return [task for task in tasks if not (task.followed and task.state == "merged")]

    task = st.runner().flatmap(lambda machine: st.sampled_from(choices(machine)))
    return lambda method: precondition(choices)(rule(task=task, **strategies)(method))


class Commands(RuleBasedStateMachine):
    """Every start of a scripted writer adds a file of its own, so main's files tell whose work it holds."""

    def __init__(self, folder):
        super().__init__()
        self.project = Project.create(folder / "project")
        self.crew = Crew(self.project, folder / "crew")
        self.crew.hire(WRITER, REVIEWER, max_rework=0)
        self.tasks, self.users_files, self.numbers = [], {"a.txt", "b.txt"}, count(1)
        self.keeper = Task("keeper")

    @property
    def main(self):
        return self.users_files.union(*(task.files for task in self.tasks if task.state == "merged"))

    def judge(self, task):
        """End a task whose work is written, as review, checks and its policy must."""
        breaks_keeper = CLASH in task.files and self.keeper.state == "merged"
        if any(file.endswith(".sloppy") for file in task.files) and not task.approved:
            task.state = "rejected"
        elif not task.lands:
            task.state = "ready"
        elif breaks_keeper or (task.id == "keeper" and CLASH in self.main):
            task.state = "failed"
        else:
            task.state = "merged"
        task.undone = False

    def script(self, task, work):
        """Set what the task's writer does at its next start."""
        flaws = {file for file in task.files if work == "mending" and file.endswith((".sloppy", ".clash"))}
        file = f"{task.id}.{next(self.numbers)}.{work}"
        lines = [f"rm -f {' '.join(flaws)}", f"echo {file} > {file}"]
        if work == "stopped":
            lines += [f"signal {file}", "await never"]
        (self.crew.folder / f"work-{task.id}").write_text("\n".join(lines))
        task.files, task.approved = task.files - flaws | {file}, False
        return file

    def drive(self, *args, stop_at=None):
        """Carry out a command, or stop it when a writer opens this gate. Gives its run."""
        process = self.project.start(*args, "--json")
        if stop_at:
            try:
                self.crew.wait(stop_at)
            finally:
                self.project.harness("stop")
        stdout, stderr = process.communicate()
        assert stdout and "Traceback" not in stderr, stderr
        return json.loads(stdout)["run"]

    def write(self, task, work, *args):
        """Carry out a command that starts the task's writer."""
        gate = self.script(task, work)
        task.run = self.drive(*args, stop_at=gate if work == "stopped" else None)
        task.name = task.name or f"{task.run}/{task.id}"
        if work == "stopped":
            task.state = "stopped"
        else:
            self.judge(task)

    @initialize(strategy=STRATEGY)
    def run_two_that_clash(self, strategy):
        self.tasks = [self.keeper, Task("breaker", files={CLASH})]
        landed = self.project.path / self.script(self.keeper, "good")
        (self.crew.folder / "gate-landed").symlink_to(landed)
        (self.crew.folder / "work-breaker").write_text(f"await landed; echo clash > {CLASH}")
        plan = self.crew.plan({"id": "keeper", "checks": f"test ! -e {CLASH}"}, "breaker")
        run = self.drive("run", "--plan", plan, "--strategy", strategy)
        for task in self.tasks:
            task.run, task.name = run, f"{run}/{task.id}"
            self.judge(task)

    @rule(work=WORK, no_merge=st.booleans(), strategy=STRATEGY)
    def run(self, work, no_merge, strategy):
        self.tasks.append(task := Task(f"t{next(self.numbers)}", lands=not no_merge))
        self.write(task, work, "run", task.id, *(["--no-merge"] if no_merge else ["--strategy", strategy]))

    @task_rule(*OPEN, "merged", "dropped", work=WORK)
    def send(self, task, work):
        if task.id == "keeper":
            work = "good"  # Else a `resume` could race it against the breaker.
        if task.state == "merged":
            task.followed = True
            self.tasks.append(follow_up := Task(task.id))
            self.write(follow_up, work, "send", task.name, "Now this")
        else:
            self.write(task, work, "send", task.name, "Also this")

    @task_rule("rejected", "failed")
    def approve(self, task):
        self.project.harness("approve", task.name)
        task.approved = True
        if task.state == "rejected":
            task.state = "ready"

    @task_rule(*OPEN, strategy=STRATEGY)
    def merge(self, task, strategy):
        task.run, task.lands = self.drive("merge", task.name, "--strategy", strategy), True
        self.judge(task)

    @task_rule("merged", whole_run=st.booleans())
    def undo(self, task, whole_run):
        self.project.harness("undo", task.run if whole_run else task.name)
        for one in self.tasks if whole_run else [task]:
            if one.run == task.run and one.state == "merged":
                one.state, one.undone = "ready", True

    @task_rule(*OPEN)
    def drop(self, task):
        self.project.harness("drop", task.name)
        task.state = "dropped"

    @task_rule("stopped", "ready")
    def resume(self, task):
        own = [one for one in self.tasks if one.run == task.run]
        stopped = [one for one in own if one.state == "stopped"]
        for one in stopped:
            self.script(one, "good")
        self.drive("resume", task.run)
        for one in own:
            if one in stopped or (one.state == "ready" and not one.undone):
                self.judge(one)

    @rule()
    def clean(self):
        self.project.harness("clean")
        branches = self.project.git("branch", "--format=%(refname:short)").split()
        assert not [
            task for task in self.tasks if task.state == "merged" and f"harness/{task.name}" in branches
        ]

    @rule()
    def commit(self):
        self.users_files.add(file := f"mine.{next(self.numbers)}")
        self.project.commit({file: file})

    @invariant()
    def main_and_the_checkout_hold_the_landed_work_and_no_other(self):
        assert set(self.project.git("ls-tree", "--name-only", "main").split()) == self.main
        assert self.project.git("status", "--porcelain") == ""

    @invariant()
    def list_shows_the_open_tasks(self):
        listed = self.project.json("list")["tasks"]
        expected = {task.name: task.state for task in self.tasks if task.state in OPEN}
        assert {task["name"]: task["state"] for task in listed} == expected, [one["reason"] for one in listed]


@pytest.mark.parametrize("sequences", [2, pytest.param(SEQUENCES, marks=pytest.mark.slow)])
def test_any_sequence_of_commands_leaves_main_and_the_list_as_the_model_has_them(tmp_path_factory, sequences):
    @seed(int(os.environ.get("TEST_SEED", 1)))
    def machine():
        return Commands(tmp_path_factory.mktemp("sequence"))

    # No shrinking: each try of it would take seconds, and a sequence is short enough to read.
    chosen = settings(max_examples=sequences, stateful_step_count=16, phases=[Phase.generate])
    run_state_machine_as_test(machine, settings=chosen)
