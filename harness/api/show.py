"""Summaries of tasks and reviewed branches, for a person or an agent who has to decide on them."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from shlex import quote

from harness.api.by_hand import continued_by_people, show_as_git_has_them
from harness.api.listing import list_tasks
from harness.api.project import Project
from harness.api.reviewed import show_landed_reviews
from harness.api.secrets import checkout_secrets
from harness.core.errors import GitError, HarnessError
from harness.core.summary import Statement, TaskSummary, riskiest_first
from harness.journal.run_state import RunState
from harness.journal.task_state import TaskState
from harness.journal.tasks import ambiguous_id_note, find_task, name_of, task_ids
from harness.process.redaction import knowing
from harness.repo.repository import Repository
from harness.summaries.build import Summaries


@dataclass(frozen=True)
class Shown:
    """A task's summary, with the task and the run that has it."""

    run: RunState
    task: TaskState
    summary: TaskSummary


def show(names: str | Sequence[str] = (), *, repo: str | os.PathLike[str] = ".") -> list[TaskSummary]:
    """Summarise tasks or reviewed branches. Without names: all that waits for a decision, riskiest first."""
    folder = Path(repo)
    with knowing(checkout_secrets(folder)), Project(Repository.find(folder)) as project:
        return [one.summary for one in summaries_of(project, [names] if isinstance(names, str) else names)]


def summaries_of(project: Project, names: Sequence[str]) -> list[Shown]:
    """Summarise what is named, in that order. What a glob or no name selects comes riskiest first."""
    summaries = Summaries(project.repo)

    def summarised(found: list[tuple[RunState, TaskState]]) -> list[Shown]:
        shown = [
            Shown(run, task, _with_notes(project, task, summaries.full(task, run))) for run, task in found
        ]
        return sorted(shown, key=lambda one: riskiest_first(one.summary))

    if not names:
        return summarised(_waiting(project))
    shown = {one.summary.name: one for name in names for one in summarised(_named(project, name))}
    return list(shown.values())


def _waiting(project: Project) -> list[tuple[RunState, TaskState]]:
    return [(one.run, one.task) for one in list_tasks(project) if one.needs_person]


def _named(project: Project, name: str) -> list[tuple[RunState, TaskState]]:
    journal = project.journal
    if known := name_of(journal, name):
        ids = [name]
        if note := ambiguous_id_note(journal, name, known):
            project.say(note)
    else:
        ids = [one for one in task_ids(journal) if fnmatchcase(one, name)]
    if not ids and (
        project.repo.resolve(name) or any(fnmatchcase(one, name) for one in project.repo.branches())
    ):
        raise HarnessError(
            f"{name!r} has not been reviewed, so there is nothing to show yet.",
            f"Review it, and run its checks: harness review {quote(name)} --exec",
        )
    found = [find_task(journal, one) for one in ids or [name]]
    show_as_git_has_them(project, [task for _, task in found], continued_by_people(project))
    show_landed_reviews(project, [task for _, task in found])
    return found


def _with_notes(project: Project, task: TaskState, summary: TaskSummary) -> TaskSummary:
    """Add what a reviewer is told beside the diff, such as a change to CI."""
    from harness.reviewing.notes import notes_on

    if summary.files and summary.commit and not summary.outdated:
        with suppress(GitError):
            for note in notes_on(project.repo, task.change.base, summary.commit):
                text, _, names = note.text.partition(": ")
                summary.statements.append(Statement(topic="Note", tone="warning", text=text, items=[names]))
            summary.statements += _left_out_by_base(project.repo, task)
    return summary


def _left_out_by_base(repo: Repository, task: TaskState) -> list[Statement]:
    """Say if a review's base has commits that a `merge` into the current branch would bring along."""
    base, current = task.source and task.source.compared_with, repo.current_branch()
    if not (base and current and task.policy.only_reviews) or base == current or task.state.closed:
        return []
    if not (tip := repo.find_branch(current)) or repo.contains(tip, task.change.base):
        return []
    text = f"was compared with {base}, whose own commits are not shown here but would land on {current} too"
    return [Statement(topic="Note", tone="warning", text=text)]
