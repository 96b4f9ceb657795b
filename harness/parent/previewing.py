"""`merge --dry-run`: what would land, and on which rung. No check, command or model is run."""

from harness.core.events import Combined, TaskEnded
from harness.core.landing import AlreadyMerged, Conflict, HasMarkers, Stale
from harness.core.tasks import State
from harness.core.threads import in_thread
from harness.core.wording import listed
from harness.journal.task_state import TaskState
from harness.landing.stacking import Candidate, combine
from harness.parent import feedback
from harness.parent.context import Run
from harness.parent.delivering import entry_of


async def preview(run: Run) -> None:
    tip = run.state.base
    for task in run.state.tasks.values():
        if task.state.ended:
            continue
        if lost := [run.state.label(name) for name in task.after if not run.task(name).state.succeeded]:
            run.record(task, TaskEnded(state=State.BLOCKED, reason=f"it builds on {listed(lost)}"))
        elif not task.files:
            run.record(task, TaskEnded(state=State.EMPTY, reason="it has no changes"))
        else:
            tip = await _try(run, task, tip)


async def _try(run: Run, task: TaskState, tip: str) -> str:
    """The tip as it would be afterwards."""
    match outcome := await in_thread(combine, run.repo, run.settings, tip, entry_of(run, task)):
        case Candidate(entry, result):
            run.record(task, Combined(rung=result.rung, paths=result.finer or result.by_rule))
            run.record(task, TaskEnded(state=State.READY))
            parents = [tip] if entry.pinned else [tip, entry.commit]
            return await in_thread(run.repo.scratch_commit, result.tree, parents)
        case AlreadyMerged():
            run.record(task, TaskEnded(state=State.READY))
            return tip
        case Conflict():
            run.record(task, Combined(rung="writer", paths=outcome.paths))
            setback = feedback.clashed(outcome, run.onto, "")
        case Stale():
            setback = feedback.stale(set(outcome.keys), "")
        case HasMarkers():
            setback = feedback.markers_left(outcome.paths)
    run.record(task, TaskEnded(state=setback.state, reason=setback.reason))
    return tip
