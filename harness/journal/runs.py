"""Finding runs and tasks in the journal, and telling a live run from a dead one."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache

from filelock import FileLock, Timeout

from harness.core.errors import HarnessError, nearest
from harness.core.tasks import State
from harness.journal.run_state import RunState
from harness.journal.store import Journal
from harness.journal.task_state import TaskState


def run_ids(journal: Journal) -> list[str]:
    """Newest first."""
    return [
        run for (run,) in journal.query("SELECT run FROM events WHERE kind = 'RunStarted' ORDER BY seq DESC")
    ]


def task_ids(journal: Journal) -> list[str]:
    """Newest first."""
    rows = journal.query("SELECT task FROM events WHERE kind = 'TaskAdded' ORDER BY seq DESC")
    return list(dict.fromkeys(task for (task,) in rows))


def latest_landing_run(journal: Journal) -> str:
    """The latest `run` or `merge`, whether or not it landed anything."""
    for (run,) in journal.query(
        "SELECT run FROM events WHERE kind = 'RunStarted' "
        "AND json_extract(body, '$.options.command') IN ('run', 'merge') ORDER BY seq DESC LIMIT 1"
    ):
        return str(run)
    raise HarnessError("There is no run or merge in this repository yet.", "See: harness status")


def catch_up(journal: Journal, state: RunState) -> RunState:
    """Fold in what has been written since the state was read."""
    for seq, event in journal.condensed(state.id, after=state.seq):
        state.apply(event)
        state.seq = seq
    return state


def read_run(journal: Journal, run: str | None = None) -> RunState:
    """A run as its events have it. The default is the latest."""
    known = run_ids(journal)
    if not known:
        raise HarnessError("There is no run in this repository yet.", 'Start one with: harness run "a task"')
    if run is not None and run not in known:
        raise HarnessError(f"There is no run {run!r}.", nearest(run, known))
    return catch_up(journal, RunState(id=run or known[0]))


def observe_run(journal: Journal, run: str | None = None) -> RunState:
    """A run as it should be shown: the unfinished tasks of a dead one are `stopped`."""
    state = read_run(journal, run)
    if state.ended is None and not is_live(journal, state.id) and catch_up(journal, state).ended is None:
        state.died = True
        for task in state.tasks.values():
            if not task.state.ended:
                task.state, task.reason, task.leases = State.STOPPED, "its run died", {}
    return state


def find_task(journal: Journal, task: str) -> tuple[RunState, TaskState]:
    """A task, in the latest run that has it."""
    rows = journal.query(
        "SELECT run FROM events WHERE kind = 'TaskAdded' AND task = ? ORDER BY seq DESC", task
    )
    if not rows:
        raise HarnessError(
            f"There is no task {task!r}.", nearest(task, task_ids(journal)) or "See: harness status"
        )
    run = observe_run(journal, rows[0][0])
    return run, run.tasks[task]


def lineage(journal: Journal, task: TaskState) -> list[TaskState]:
    """The task, and then itself in each earlier run that `merge` or `review` took it from."""
    found = [task]
    while (source := found[-1].source) and source.run:
        found.append(read_run(journal, source.run).tasks[task.id])
    return found


def origins(journal: Journal, tasks: Iterable[TaskState]) -> Iterator[tuple[RunState, TaskState]]:
    """The same tasks in the earlier runs that `merge` or `review` took them from, unless those are live."""
    at_rest = cache(lambda run: None if is_live(journal, run) else read_run(journal, run))
    for task in tasks:
        while task.source and task.source.run and (run := at_rest(task.source.run)):
            task = run.tasks[task.id]
            yield run, task


def task_of_branch(journal: Journal, branch: str) -> tuple[RunState, TaskState] | None:
    """The task for which the harness made a branch."""
    rows = journal.query(
        "SELECT run, task FROM events WHERE kind = 'WorktreeOpened' AND json_extract(body, '$.branch') = ?",
        branch,
    )
    for run_id, task in rows[-1:]:
        run = observe_run(journal, run_id)
        return run, run.tasks[task]
    return None


@contextmanager
def running(journal: Journal, run: str, patience: float = 1) -> Iterator[None]:
    """Mark a run as live. The mark is a kernel lock, so it ends with the process, however that ends."""
    if journal.folder is None:
        yield
        return
    lock = FileLock(journal.folder / "runs" / run / "live", thread_local=False)
    try:
        lock.acquire(timeout=patience)  # An onlooker holds it for an instant to see whether it is free.
    except Timeout:
        raise HarnessError(f"Run {run} is still running.", f"See it with: harness status {run}") from None
    try:
        yield
    finally:
        lock.release()


def is_live(journal: Journal, run: str) -> bool:
    try:
        with running(journal, run, patience=0.06):
            return False
    except HarnessError:
        return True
