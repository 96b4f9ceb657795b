"""Reading runs from the journal, and telling a live run from a dead one."""

from typing import TYPE_CHECKING

from harness.core.errors import HarnessError, nearest
from harness.core.events import Event
from harness.core.git_folder import make_folder
from harness.core.tasks import State
from harness.journal.lock_files import is_held
from harness.journal.run_state import RunState
from harness.journal.store import Journal
from harness.journal.task_state import TaskState

if TYPE_CHECKING:  # The commands that only read do not load it.
    from filelock import FileLock

_DELIVERY = "json_extract(body, '$.call.policy.delivery.kind')"


class RunIsLive(HarnessError):
    """Another process carries out the run."""


def run_ids(journal: Journal) -> list[str]:
    """Return the ids of all runs, the newest first."""
    return [
        run for (run,) in journal.query("SELECT run FROM events WHERE kind = 'RunStarted' ORDER BY seq DESC")
    ]


def latest_run_with_changes(journal: Journal) -> str | None:
    """Return the id of the newest run whose policy `prepares_landing`, such as a `run` or a `merge`."""
    rows = journal.query(
        f"SELECT run FROM events WHERE kind = 'RunStarted' AND {_DELIVERY} != 'report' "
        "AND json_extract(body, '$.call.policy.writer.kind') = 'implementer' ORDER BY seq DESC LIMIT 1"
    )
    return str(rows[0][0]) if rows else None


def read_run(journal: Journal, run: str | None = None) -> RunState:
    """Build a run's state from its events. The default is the latest run."""
    run = run or next(iter(run_ids(journal)), None)
    if run is None:
        raise HarnessError("There is no run in this repository yet.", 'Start one with: harness run "a task"')
    state = RunState(id=run)
    catch_up(journal, state)
    if not state.process.started:
        hint = nearest(run, run_ids(journal)) or 'There is no run yet. Start one with: harness run "a task"'
        raise HarnessError(f"There is no run {run!r}.", hint)
    return state


def catch_up(journal: Journal, state: RunState) -> list[Event]:
    """Apply the events that were written since the state was read, and return them."""
    if (latest := journal.latest()) == state.seq:
        return []
    news = _since(journal, state, latest) if state.seq else _from_the_start(journal, state, latest)
    for event in news:
        state.apply(event)
    state.seq = latest
    return news


def _from_the_start(journal: Journal, state: RunState, latest: int) -> list[Event]:
    """Return the run's events, and those that other runs added to its tasks before or since."""
    own = "run = ? AND transcript = 0 AND seq <= ?"
    found = journal.condensed(own, state.id, latest)
    tasks = "SELECT task_name FROM events WHERE run = ? AND transcript = 0 AND +kind = 'TaskAdded'"
    others = f"task_name IN ({tasks}) AND transcript = 0 AND seq <= ? AND run != ?"
    found += journal.condensed(others, state.id, latest, state.id)
    return [event for _, event in sorted(found, key=lambda one: one[0])]


def _since(journal: Journal, state: RunState, latest: int) -> list[Event]:
    rows = journal.query(
        "SELECT seq, run, task_name FROM events WHERE seq > ? AND seq <= ? AND +transcript = 0 ORDER BY seq",
        *(state.seq, latest),
    )
    wanted = (seq for seq, run, name in rows if run == state.id or name in state.tasks)
    return [event for seq in wanted for _, event in journal.select("seq = ?", seq)]


def observe_run(journal: Journal, run: str | None = None) -> RunState:
    """Return a run as it should be shown: a task that a dead run left unfinished is `stopped`."""
    state = read_run(journal, run)
    drivers = {task.progress.run for task in state.tasks.values() if not task.state.ended}
    if state.process.ended is None:
        drivers.add(state.id)
    if dead := {one for one in drivers if not is_live(journal, one)}:
        catch_up(journal, state)  # It may have ended just now.
        state.process.died = state.process.ended is None and state.id in dead
        for task in state.tasks.values():
            if task.progress.run in dead:
                show_as_stopped(task)
    return state


def show_as_stopped(task: TaskState) -> None:
    """Mark an unfinished task of a dead run as `stopped`, in memory only."""
    if not task.state.ended:
        task.state, task.reason, task.progress.leases = State.STOPPED, "its run died", {}


def hold_run(journal: Journal, run: str, timeout: float = 1) -> "FileLock | None":
    """Mark a run as live until the lock is released or the process ends, however that ends.

    A journal that is not kept needs no lock. Raises `RunIsLive`.
    """
    if journal.folder is None:
        return None
    from filelock import FileLock, Timeout

    make_folder(folder := journal.folder / "runs" / run)
    lock = FileLock(folder / "live", thread_local=False)
    try:
        lock.acquire(timeout=timeout, poll_interval=0.01)  # `is_live` holds it for an instant.
    except Timeout:
        raise RunIsLive(f"Run {run} is still running.", f"See it with: harness status {run}") from None
    return lock


def is_live(journal: Journal, run: str) -> bool:
    """Whether a process carries out the run."""
    return journal.folder is not None and is_held(journal.folder / "runs" / run / "live")


def has_died(journal: Journal, run: str) -> bool:
    """Return whether a run's process has exited without ending the run."""
    rows = journal.query(
        "SELECT kind FROM events WHERE run = ? AND transcript = 0 "
        "AND +kind IN ('RunStarted', 'RunResumed', 'RunEnded') ORDER BY seq DESC LIMIT 1",
        run,
    )
    return rows != [("RunEnded",)] and not is_live(journal, run)
