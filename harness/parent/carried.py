"""Tasks that could not land alone, and whose commits have landed with a branch on top of them."""

from harness.core.events import TaskEnded
from harness.core.tasks import State
from harness.core.threads import in_thread
from harness.journal.task_state import TaskState
from harness.parent.context import Run
from harness.parent.task_worktree import TaskWorktree


async def end_carried_tasks(run: Run) -> None:
    """Mark as `merged` each task that failed or had a conflict, if another of the run has landed its work."""
    tasks = list(run.state.tasks.values())
    left = [task for task in tasks if _is_left(run, task)]
    for carrier in tasks if left else ():
        if not (part := carrier.delivery.landed):
            continue
        if not await in_thread(run.repo.still_contains, await in_thread(run.tip), part.after):
            continue
        commits = (await in_thread(run.repo.git, "rev-list", f"{part.base}..{part.commit}", "--")).split()
        for task in left:
            if task is not carrier and task.change.commit in commits:
                await _end(run, task, f"it could not land alone, and has landed as a part of {carrier.id!r}")


async def _end(run: Run, task: TaskState, reason: str) -> None:
    # As after a landing by hand, only git can tell whether the target still has it.
    ended = TaskEnded(state=State.MERGED, reason=reason, by_hand=True).of(task.name)
    if run.recorder.emit(ended, provided=lambda: _is_left(run, task)):
        await TaskWorktree(run, task).close(None)


def _is_left(run: Run, task: TaskState) -> bool:
    is_ours = task.progress.run == run.state.id and not task.person.has_task
    return is_ours and bool(task.policy.move) and task.state in (State.FAILED, State.CONFLICT)
