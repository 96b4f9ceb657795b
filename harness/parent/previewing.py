"""`merge --dry-run`: what would land, and on which rung. No check, command or model is run."""

from harness.core.events import Combined, TaskEnded
from harness.core.tasks import State
from harness.core.threads import in_thread
from harness.core.wording import listed
from harness.journal.task_state import TaskState
from harness.landing.outcomes import Clash, Marked, Merged, Stale
from harness.landing.stacking import Layer, combine
from harness.parent import feedback
from harness.parent.context import Run
from harness.parent.delivering import entry_of


async def preview(run: Run) -> None:
    tip = run.state.base
    for task in run.state.tasks.values():
        if task.state.ended:
            continue
        if lost := [name for name in task.spec.after if not run.state.tasks[name].state.succeeded]:
            run.emit(TaskEnded(task=task.id, state=State.BLOCKED, reason=f"it builds on {listed(lost)}"))
        elif not task.files:
            run.emit(TaskEnded(task=task.id, state=State.EMPTY, reason="it has no changes"))
        else:
            tip = await _try(run, task, tip)


async def _try(run: Run, task: TaskState, tip: str) -> str:
    """The tip as it would be afterwards."""
    match outcome := await in_thread(combine, run.repo, run.settings, tip, entry_of(run, task)):
        case Layer(entry, result):
            run.emit(Combined(task=task.id, rung=result.rung, paths=result.finer or result.by_rule))
            run.emit(TaskEnded(task=task.id, state=State.READY))
            parents = [tip] if entry.pinned else [tip, entry.commit]
            return await in_thread(run.repo.scratch_commit, result.tree, parents)
        case Merged():
            run.emit(TaskEnded(task=task.id, state=State.READY))
            return tip
        case Clash():
            run.emit(Combined(task=task.id, rung="writer", paths=outcome.paths))
            setback = feedback.clashed(outcome.paths, run.onto, "", "")
        case Stale():
            setback = feedback.stale(outcome.keys, "")
        case Marked():
            setback = feedback.markers_left(outcome.paths)
    run.emit(TaskEnded(task=task.id, state=setback.state, reason=setback.reason))
    return tip
