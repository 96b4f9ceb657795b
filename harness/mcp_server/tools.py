"""The tools. A model chooses their arguments, so none is a command, a backend, a right or a plan file."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated

from pydantic import Field

from harness.api.calls import prepare
from harness.api.detaching import detach
from harness.core.errors import HarnessError, nearest
from harness.core.model import Described, Texts, Written
from harness.core.options import Command
from harness.core.report import Report
from harness.core.tasks import Strategy, Task
from harness.core.threads import finish, in_thread
from harness.journal.runs import find_task, observe_run
from harness.journal.steering import ask_to_stop
from harness.journal.store import Journal
from harness.repo.repository import Repository

LONGEST_WAIT = 50
"""Seconds. Clients commonly give a call up after a minute."""
POLL_SECONDS = 0.25
OUTPUT_TAIL = 2000

Onto = Annotated[str | None, Field(description="The branch to land on. Default: the current one.")]
Intent = Annotated[str | None, Field(description="What the work is for. Default: its commit messages.")]
RunId = Annotated[str | None, Field(description="A run's id. Default: the latest run.")]


class Request(Written):
    """One piece of work for one agent."""

    prompt: str
    """All that the writer needs to know. It sees nothing of your conversation."""
    id: str = ""
    """A short name."""
    after: Texts = []
    """Ids of the tasks that must succeed first."""
    writes: Texts = []
    """Gitignore patterns of all that it may change. Default: anything."""
    accept: Texts = []
    """Acceptance criteria, for the writer and the reviewer."""


class Started(Described):
    run: str
    """The id to give to `status` and `stop`."""
    tasks: list[str]


class Status(Report, Described):
    running: bool
    """While this is true, the states and `ok` are not final."""


class Stopping(Described):
    run: str
    stopping: bool
    """False when it had ended already."""


class Tools:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    async def run(
        self,
        tasks: Sequence[Request | str] = (),
        goal: Annotated[str | None, Field(description="In place of tasks: a planner splits it up.")] = None,
        onto: Onto = None,
        no_merge: Annotated[bool, Field(description="Leave approved work on its branch.")] = False,
    ) -> Started:
        """Have agents implement tasks in parallel, each in its own git worktree, from the last commit.
        Each change is checked, reviewed and merged. Returns a run id at once: follow it with `status`."""
        work = [task if isinstance(task, str) else Task(**task.model_dump()) for task in tasks]
        return await self._start("run", work, goal=goal, onto=onto, no_merge=no_merge)

    async def review(
        self,
        refs: Annotated[Sequence[str], Field(description="Branches, globs, task ids or worktrees.")] = (),
        base: Annotated[str | None, Field(description="The ref to compare with.")] = None,
        intent: Intent = None,
    ) -> Started:
        """Have a read-only agent review each ref against its merge base. The default is this checkout, with
        its uncommitted files. Returns a run id at once: `status` gives the verdicts and findings."""
        return await self._start("review", refs, onto=base, intent=intent)

    async def merge(
        self,
        refs: Annotated[Sequence[str], Field(description="Branches, globs or task ids.")] = (),
        onto: Onto = None,
        strategy: Strategy = "merge",
        intent: Intent = None,
    ) -> Started:
        """Review what has no approval yet, check the combined tree, and land it. The default is the latest
        run's `ready` tasks. Returns a run id at once: follow it with `status`."""
        return await self._start("merge", refs, onto=onto, strategy=strategy, intent=intent)

    async def status(
        self,
        run: RunId = None,
        wait: Annotated[float, Field(ge=0, description=f"Seconds, cut to {LONGEST_WAIT}.")] = 0,
    ) -> Status:
        """A run's tasks, with their states, reasons, reviews and checks. With `wait`, it returns when the
        run has ended or that time is up."""
        deadline = time.monotonic() + min(wait, LONGEST_WAIT)
        while (status := await in_thread(self._status, run)).running and time.monotonic() < deadline:
            run = status.run
            await asyncio.sleep(POLL_SECONDS)
        return status

    async def stop(
        self, run: RunId = None, task: Annotated[str | None, Field(description="Stop only this.")] = None
    ) -> Stopping:
        """Stop a run, or one task. All work is saved, and the user can go on with `harness resume`."""
        return await in_thread(self._stop, run, task)

    async def _start(self, command: Command, names: Sequence[str | Task], **call: object) -> Started:
        job = await in_thread(prepare, command, names, {**call, "repo": self._folder})
        await finish(detach(job))  # A client that gives up must not leave a run half started.
        return Started(run=job.order.run, tasks=list(job.state.tasks))

    def _status(self, run: str | None) -> Status:
        with self._journal() as journal:
            state = observe_run(journal, run)
        status = Status(**dict(state.report()), running=state.live)
        for check in (check for task in status.tasks for check in task.checks):
            if len(check.output) > OUTPUT_TAIL:
                check.output = f"[only the end]\n{check.output[-OUTPUT_TAIL:]}"
        return status

    def _stop(self, run: str | None, task: str | None) -> Stopping:
        with self._journal() as journal:
            state = find_task(journal, task)[0] if task and not run else observe_run(journal, run)
            if task and task not in state.tasks:
                raise HarnessError(f"Run {state.id} has no task {task!r}.", nearest(task, state.tasks))
            asked = ask_to_stop(journal, state, state.tasks[task] if task else None)
        return Stopping(run=state.id, stopping=asked)

    def _journal(self) -> closing[Journal]:
        return closing(Journal.existing(Repository.find(self._folder).state))
