"""Short descriptions of the state of a run and its tasks."""

import time
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import pairwise

from harness.core.events import Lease
from harness.core.results import Usage
from harness.core.tasks import State
from harness.core.wording import counted, duration
from harness.journal.run_state import RunState
from harness.journal.task_state import TaskState

STYLES = {
    State.WAITING: "dim",
    State.RUNNING: "cyan",
    State.MERGED: "green",
    State.READY: "green",
    State.ANSWERED: "green",
    State.REJECTED: "red",
    State.FAILED: "red",
    State.CONFLICT: "red",
    State.EMPTY: "yellow",
    State.BLOCKED: "yellow",
    State.STOPPED: "yellow",
    State.DROPPED: "dim",
}


def state_label(task: TaskState) -> tuple[str, str]:
    """Return a task's state or, while it runs, its step, with a style."""
    if task.person.has_task and task.state == State.STOPPED:
        return "open", "cyan"
    return task.progress.step if task.state == State.RUNNING else _state_word(task), STYLES[task.state]


def _state_word(task: TaskState) -> str:
    """Return a task's state. A dry run shows only that git can merge it, and not that it is `ready`."""
    return "mergeable" if task.policy.dry_run and task.state == State.READY else task.state.value


def activity(state: RunState, task: TaskState) -> str:
    """Say what an unfinished task is doing, or waits for."""
    if keys := [key for key, status in task.progress.leases.items() if status == "waiting"]:
        return lease_wait(state, keys[0])
    if task.state == State.WAITING and not task.progress.detail:
        unmet = (
            name for name in task.progress.after if name not in state.tasks or not state.tasks[name].succeeded
        )
        before = [state.label(name) for name in unmet]
        return f"for {', '.join(before)}" if before else "for its turn"
    return task.progress.detail or (f"attempt {task.attempts.count}" if task.attempts.count > 1 else "")


def status_note(state: RunState, task: TaskState) -> str:
    """Return the few words beside a task's state: its activity, its pull request or why it ended."""
    if task.state.ended:
        return task.delivery.pull_request or task.reason or ""
    return activity(state, task)


def lease_wait(state: RunState, lease: Lease) -> str:
    holder = next(
        (task.id for task in state.tasks.values() if task.progress.leases.get(lease) == "held"), None
    )
    if lease.for_conflict:
        return f"for {holder or 'another task'} to finish its conflict in {lease.path}"
    return f"for the lease on {lease.path}" + (f", which {holder} holds" if holder else "")


def tally(state: RunState) -> str:
    return _count_states(state.tasks.values())


def waiting_line(tasks: Iterable[TaskState]) -> str:
    """Return a line on the open tasks of other runs."""
    return f"In other runs: {_count_states(tasks)}"


def _count_states(tasks: Iterable[TaskState]) -> str:
    counts = Counter(map(_state_word, sorted(tasks, key=lambda task: list(State).index(task.state))))
    return ", ".join(f"{count} {kind}" for kind, count in counts.items())


def seconds(task: TaskState, without: Collection[str] = ()) -> float:
    """Return the time on a task's steps, without the pauses between its ends and its resumptions."""
    marks = [*task.progress.timeline, *([] if task.state.ended else [(time.time(), None)])]
    return sum(end - start for (start, step), (end, _) in pairwise(marks) if step and step not in without)


def time_taken(task: TaskState) -> str:
    """Format the time spent on a task's steps. Empty before its first."""
    return duration(seconds(task)) if task.progress.timeline else ""


def spending(usage: Usage) -> str:
    """Format the tokens and the cost. Empty when nothing was counted."""
    parts = [counted(usage.tokens, "token")] if usage.tokens else []
    if (cost := usage.cost_usd) is not None:
        parts.append(f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:.2f}")
    return ", ".join(parts)
