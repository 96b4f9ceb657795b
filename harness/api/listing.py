"""Listing a repository's tasks across all runs."""

import re
import time
from dataclasses import dataclass
from functools import cache

from harness.api.by_hand import continued_by_people, show_as_git_has_them
from harness.api.project import Project
from harness.api.reverted import reverted_by_hand
from harness.api.reviewed import reviewed_branches, show_landed_reviews
from harness.core.errors import HarnessError
from harness.core.tasks import State
from harness.journal.queries import names_active_since
from harness.journal.run_state import RunState
from harness.journal.runs import observe_run
from harness.journal.task_state import TaskState
from harness.journal.tasks import open_names, read_task

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


@dataclass(frozen=True)
class ListedTask:
    """A task, with the run that has it."""

    run: RunState
    task: TaskState
    can_start: bool = False
    """It was blocked behind tasks that have all succeeded since."""
    reviewed: bool = False
    """It is the latest review of a branch from elsewhere, which has neither landed nor been dropped."""

    @property
    def needs_person(self) -> bool:
        task = self.task
        if self.reviewed:
            return task.state.ended
        if task.blocked_behind_another:
            return self.can_start
        return task.held or (task.open and task.state.ended)


def list_tasks(project: Project, *, everything: bool = False, since: str | None = None) -> list[ListedTask]:
    """Return the open tasks and reviewed branches, those that need a person first, then the newest first.

    With `everything` or `since`, such as "2d", the ended ones follow. A task that was landed by hand has
    ended, and a landed one is open again once a person has reverted it or done more in its worktree.
    """
    journal = project.journal
    continued, reverted = continued_by_people(project), reverted_by_hand(project)
    ended = []
    if everything or since:
        ended = names_active_since(journal, (time.time() - _seconds(since)) if since else 0)
    reviewed = [one for one in reviewed_branches(project) if one.shown_name not in (*continued, *reverted)]
    as_reviews = {one.shown_name for one in reviewed}
    recent = set(ended) - as_reviews
    names = [*continued, *reverted, *(one for one in (*open_names(journal), *ended) if one not in as_reviews)]
    run_of = cache(lambda run: observe_run(journal, run))
    stored = {name: read_task(journal, name) for name in dict.fromkeys(names)}
    runs = {name: run_of(task.progress.run) for name, task in stored.items()}
    found = {name: runs[name].tasks[task.name] for name, task in stored.items()}
    show_as_git_has_them(project, list(found.values()), continued, reverted)
    show_landed_reviews(project, found.values())
    listed = [
        ListedTask(run := run_of(one.progress.run), run.tasks[one.name], reviewed=True) for one in reviewed
    ]
    for name, task in found.items():
        before = (found.get(one) or read_task(journal, one) for one in task.progress.after)
        can_start = task.blocked_behind_another and all(one.succeeded for one in before)
        if task.open or name in recent:
            listed.append(ListedTask(runs[name], task, can_start))
    return sorted(listed, key=_order)


def _order(one: ListedTask) -> tuple[bool, bool, bool, float, float]:
    task = one.task
    return (
        not one.needs_person,
        not (task.open or one.reviewed),
        task.state != State.RUNNING,
        -one.run.process.started,
        task.origin.time,
    )


def _seconds(span: str) -> float:
    if not (found := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", span.strip().lower())):
        raise HarnessError(
            f"{span!r} is not a span of time.",
            "Give a number and one of s, m, h, d or w, such as: --since 2d",
        )
    return float(found[1]) * SECONDS[found[2]]
