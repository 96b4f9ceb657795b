"""The dashboard's tasks and their runs, kept up to date from the journal alone."""

from collections.abc import Iterable, Sequence

from harness.journal.queries import any_opening_since
from harness.journal.run_state import RunState
from harness.journal.runs import catch_up, is_live, observe_run
from harness.journal.store import Journal
from harness.journal.task_state import TaskState
from harness.journal.tasks import open_names, read_task


class Feed:
    """The tasks of one run, if there is one in focus, and then every open task. One that closes stays."""

    def __init__(self, journal: Journal, run: str | None, names: Sequence[str] = ()) -> None:
        self.journal = journal
        self._focus = run
        self._runs: dict[str, RunState] = {run: observe_run(journal, run)} if run else {}
        self._others: dict[str, str] = {}
        """The run that has each open task, by name."""
        self._seq = journal.latest()
        self._add(names)
        self._add(reversed(open_names(journal)))

    @property
    def focus(self) -> RunState | None:
        return self._runs[self._focus] if self._focus else None

    @property
    def live(self) -> bool:
        return any(run.live for run in self._runs.values())

    @property
    def rows(self) -> list[tuple[RunState, TaskState]]:
        own = self.focus.tasks if self.focus else {}
        runs = {name: self._runs[run] for name, run in self._others.items() if name not in own}
        others = [(run, run.tasks[name]) for name, run in runs.items()]
        return [(self.focus, task) for task in own.values() if self.focus] + others

    def label(self, task: TaskState) -> str:
        """Return what a task is called here: its name, or in the run in focus what that run calls it."""
        return self.focus.label(task.name) if self.focus else task.shown_name

    def read(self) -> bool:
        """Apply new events from the journal, and return whether there were any."""
        if (latest := self.journal.latest()) == self._seq:
            return False
        reopened = any_opening_since(self.journal, self._seq)
        self._seq, changed = latest, reopened
        for run in list(self._runs.values()):
            if catch_up(self.journal, run):
                changed = True
                if run.process.died:  # It was resumed, so its tasks are not `stopped` after all.
                    self._runs[run.id] = observe_run(self.journal, run.id)
        if reopened:
            self._add(reversed(open_names(self.journal)))
        return changed

    def notice_deaths(self) -> bool:
        """Return whether a run has just died. That writes no event, so its lock file is checked."""
        gone = [run.id for run in self._runs.values() if run.live and not is_live(self.journal, run.id)]
        self._runs |= {run: observe_run(self.journal, run) for run in gone}
        return bool(gone)

    def _add(self, names: Iterable[str]) -> None:
        for name in names:
            known = self._runs.get(self._others.get(name) or self._focus or "")
            task = (known and known.tasks.get(name)) or read_task(self.journal, name)
            self._others[name] = task.progress.run
            if task.progress.run not in self._runs or name not in self._runs[task.progress.run].tasks:
                self._runs[task.progress.run] = observe_run(self.journal, task.progress.run)
