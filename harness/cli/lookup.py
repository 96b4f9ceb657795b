"""The repository of the current folder, and its journal."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from harness.cli.output import print_note
from harness.journal.run_state import RunState
from harness.journal.store import Journal
from harness.journal.task_state import TaskState
from harness.journal.tasks import find_task, namesakes_note
from harness.repo.repository import Repository


def current_repository() -> Repository:
    """Return the repository of the current folder."""
    return Repository.find(Path())


@contextmanager
def open_journal() -> Iterator[tuple[Repository, Journal]]:
    """Yield the current folder's repository and its journal. No journal is made where there is none."""
    repo = current_repository()
    with closing(Journal.existing(repo.state)) as journal:
        yield repo, journal


def look_up(journal: Journal, given: str) -> tuple[RunState, TaskState]:
    """Return the task that a person means, and say so if its id is not its alone."""
    run, task = find_task(journal, given)
    if note := namesakes_note(journal, given, task.shown_name):
        print_note(note)
    return run, task
