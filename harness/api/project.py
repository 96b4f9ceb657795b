"""An open repository: what every verb works on."""

import os
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Self

from harness.journal.store import Journal
from harness.repo.repository import Repository

if TYPE_CHECKING:  # `list` and `status` need none of these.
    from harness.journal.recorder import Recorder
    from harness.settings.model import Settings
    from harness.worktrees.pool import Pool

Say = Callable[[str], None]
"""Gets a line for the person beside the result: how a name was read, or what the verb waits for."""


class Project:
    """A repository with its settings, journal and pool of worktrees. Each is opened on first use.

    It serves one call, in one thread at a time. A client that lives longer opens one for each call, and so
    sees the settings as they are then.
    """

    def __init__(self, repo: Repository, say: Say = lambda text: None) -> None:
        self.repo = repo
        self.say = say
        self._journal: Journal | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._close_journal()

    @property
    def journal(self) -> Journal:
        """The journal. Where there is none yet, an empty one that is not kept."""
        if self._journal is None:
            self._journal = Journal.existing(self.repo.state)
        return self._journal

    def create_journal(self) -> Journal:
        """Return the journal, for a verb that may be the first to write to it."""
        if self._journal is None or self._journal.folder is None:
            self._close_journal()
            self._journal = Journal(self.repo.state)
        return self._journal

    def recorder(self, run: str) -> "Recorder":
        """Return a recorder for a run that exists."""
        from harness.journal.recorder import Recorder
        from harness.journal.runs import read_run

        return Recorder(self.journal, read_run(self.journal, run))

    @cached_property
    def settings(self) -> "Settings":
        from harness.settings.reader import read_settings

        return read_settings(self.repo.inputs, {})

    @cached_property
    def pool(self) -> "Pool":
        from harness.worktrees.pool import Pool

        return Pool(self.repo, self.settings, self.mark, self.say)

    @property
    def mark(self) -> str:
        """What its worktrees and processes are marked with, in place of a run's id."""
        return f"call-{os.getpid()}"

    def _close_journal(self) -> None:
        if self._journal:
            self._journal.close()
            self._journal = None
