"""The repository of the current folder, and its journal."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from harness.journal.store import Journal
from harness.repo.repository import Repository

POLL_SECONDS = 0.1


@contextmanager
def look() -> Iterator[tuple[Repository, Journal]]:
    """Makes no journal where there is none."""
    repo = Repository.find(Path())
    with closing(Journal.existing(repo.state)) as journal:
        yield repo, journal
