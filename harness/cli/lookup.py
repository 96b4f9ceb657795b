"""The repository of the current folder, and its journal."""

from pathlib import Path

from harness.api.project import Project
from harness.cli.output import print_note
from harness.journal.run_state import RunState
from harness.journal.store import Journal
from harness.journal.task_state import TaskState
from harness.journal.tasks import ambiguous_id_note, find_task
from harness.repo.repository import Repository


def open_project() -> Project:
    """Open the repository of the current folder."""
    return Project(Repository.find(Path()), print_note)


def look_up(journal: Journal, given: str) -> tuple[RunState, TaskState]:
    """Return the task that a person means, and print a note if other open tasks have the same id."""
    run, task = find_task(journal, given)
    if note := ambiguous_id_note(journal, given, task.shown_name):
        print_note(note)
    return run, task
