"""A run's state, kept up to date from the journal alone."""

from harness.core.threads import in_thread
from harness.journal.runs import catch_up, is_live, observe_run
from harness.journal.store import Journal


class Feed:
    def __init__(self, journal: Journal, run: str | None) -> None:
        self.journal = journal
        self.state = observe_run(journal, run)

    def read(self) -> bool:
        """Fold in new events. True when there were any."""
        seen = self.state.seq
        if catch_up(self.journal, self.state).seq == seen:
            return False
        if self.state.died:  # It was resumed, so its tasks are not `stopped` after all.
            self.state = observe_run(self.journal, self.state.id)
        return True

    async def notice_death(self) -> bool:
        """A run that dies writes no event, so its lock is looked at. True when it has just gone."""
        if not self.state.live or await in_thread(is_live, self.journal, self.state.id):
            return False
        self.state = observe_run(self.journal, self.state.id)
        return True
