"""The command line that takes a run's tasks further, and judges them as that run did."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from harness.journal.run_state import RunState
from harness.journal.task_state import TaskState
from harness.parent.inheriting import STAFF
from harness.repo.repository import Repository


@dataclass
class Commands:
    state: RunState
    repo: Repository | None = None
    """Without it, the run's target is taken to be checked out, and no branch to have a task's name."""

    def name(self, task: TaskState) -> str:
        """What the task is called on the command line."""
        return (task.id in self._branches and task.branch) or task.id

    def merge(self, *tasks: TaskState, names: Sequence[str] = ()) -> list[str]:
        options, onto = self.state.options, self.state.onto
        words = ["harness", "merge", *(names or map(self.name, tasks))]
        words += ["--onto", onto] if onto and onto != self._current else []
        words += ["--strategy", options.strategy] if options.strategy != "merge" else []
        words += ["--no-review"] * options.no_review + ["--pr"] * options.pr
        # A task of the harness's own brings its run's flags along. A branch from elsewhere does not.
        return words + self.flags(settings=not all(task.copied for task in tasks))

    def flags(self, *, settings: bool = True) -> list[str]:
        """The options that make another call judge as this run did."""
        options, values = self.state.options, self.state.settings
        pairs = [("reviewer", name) for name in options.reviewer]
        if settings:
            checks = values.get("checks") if "checks" in options.flags else None
            pairs += [("check", check) for check in checks] if isinstance(checks, list) else []
            pairs += [(name, str(values[name])) for name in STAFF if name in options.flags]
            pairs += [("intent", options.intent)] if options.intent else []
        return [word for name, value in pairs for word in (f"--{name.replace('_', '-')}", value)]

    @cached_property
    def _current(self) -> str | None:
        return self.repo.current_branch() if self.repo else self.state.onto

    @cached_property
    def _branches(self) -> dict[str, str]:
        return self.repo.branches() if self.repo else {}
