"""What a person can type next, for a task that has not landed."""

import shlex
from collections.abc import Sequence
from functools import cached_property

from harness.core.tasks import State
from harness.journal.task_state import TaskState
from harness.parent.commands import Commands

Step = tuple[str, str | Sequence[str]]
"""What a command is for, and the command."""


class Advice(Commands):
    def steps(self, task: TaskState) -> list[Step]:
        """A stopped task has none of its own: the whole run is resumed."""
        if self.state.options.dry_run or task.pull_request:
            return []
        if self.state.options.goal and not self.state.planned:
            return [("Try again with a clearer goal", 'harness run --goal "..."')]
        match task.state:
            case State.READY:
                return self._ready(task)
            case State.REJECTED if self.state.options.command == "review" and not self._mergeable(task):
                return [self._mend(task)]
            case State.REJECTED:
                return [self._mend(task), ("Or overrule the review", ["harness", "approve", self.name(task)])]
            case State.FAILED:
                return self._failed(task)
            case State.CONFLICT:
                return self._conflict(task)
            case State.BLOCKED if task.attempts and not task.source:
                return [("Answer it", _send(task))]
            case State.BLOCKED | State.EMPTY if task.attempts or task.files:
                return [self._mend(task)]
            case State.BLOCKED:
                return [(f"It starts once {', '.join(task.spec.after)} has succeeded", "")]
        return []

    def _ready(self, task: TaskState) -> list[Step]:
        if task.reason:  # It names what is in the way, and the command.
            return []
        if self.state.options.command == "review" and not self._mergeable(task):
            return []
        waiting = [one for one in self.state.tasks.values() if task.id in one.spec.after]
        if self.state.options.lands and any(one.state == State.BLOCKED for one in waiting):
            return [("Land it, and start what comes after it", ["harness", "resume", self.state.id])]
        return [("Land it", self.merge(task))]

    def _failed(self, task: TaskState) -> list[Step]:
        look: Step = ("See what happened", ["harness", "log", task.id])
        if self._spent:  # A resumed run has the same budget, and a new one its own.
            anew: Step = ("Raise the budget, and start it anew", 'harness run "..."')
            return [look, ("Judge its work so far in a new run", self._again(task)) if task.files else anew]
        unjudged = any(review.status != "ok" for review in task.attempt.reviews or [])
        if unjudged or (task.step == "queued" and not task.attempt.setback):  # No fault of the writer's.
            return [look, ("Mend the cause, then try again", self._again(task))]
        return [look, self._mend(task)]

    def _conflict(self, task: TaskState) -> list[Step]:
        if not (task.worktree and task.branch):
            return [self._mend(task)]
        paths = task.conflict.paths if task.conflict else []
        mend = f"Resolve {', '.join(paths[:8])}" if paths else "Mend what the reason names"
        commit = "git commit -a" if paths else "git add -A && git commit"  # A redone file may be a new one.
        return [
            (f"1. {mend} in the kept worktree", [task.worktree]),
            ("2. Commit there", f"(cd {shlex.quote(task.worktree)} && {commit})"),
            ("3. Land it", self.merge(task, names=[task.branch])),
        ]

    def _mend(self, task: TaskState) -> Step:
        if task.source:
            return f"Change {task.branch or 'it'}, then try again", self._again(task)
        return "Tell its agent what to do", _send(task)

    def _again(self, task: TaskState) -> list[str]:
        if self.state.options.command != "review":
            return self.merge(task)
        here = task.branch == self._current and not task.copied
        base = [] if here else ["--base", self.state.base[:12]] * (self._head != self.state.base)
        return ["harness", "review", *([] if here else [self.name(task)]), *base, *self.flags()]

    def _mergeable(self, task: TaskState) -> bool:
        """What was reviewed is committed, on a branch other than the one that it would land on."""
        tip = self._branches.get(task.branch or "")
        return task.branch is not None and task.branch != self._current and tip in (None, task.commit)

    @cached_property
    def _spent(self) -> bool:
        usage = self.state.usage
        used = {"max_tokens": usage.tokens, "max_cost": usage.cost_usd or 0}
        limits = ((self.state.settings.get(name), amount) for name, amount in used.items())
        return any(isinstance(limit, int | float) and amount >= limit for limit, amount in limits)

    @cached_property
    def _head(self) -> str | None:
        return self.repo.resolve("HEAD") if self.repo else self.state.base


def _send(task: TaskState) -> str:
    return f'harness send {shlex.quote(task.id)} "..."'
